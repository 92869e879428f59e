import pytest

from mewcode.sandbox.hints import likely_cause
from support.repos import git, make_repo, write_files


@pytest.mark.parametrize(
    ("output", "blamed"),
    [
        ("ModuleNotFoundError: dep", False),
        ("numberOfSteps", False),
        ("getaddrinfo ENOTFOUND x", True),
        ("EROFS: x", True),
    ],
)
def test_ordinary_failures_are_not_blamed_on_the_sandbox(output, blamed):
    assert bool(likely_cause(output, network=False)) == blamed


async def test_poetrys_environments_and_a_linked_venv_are_there(inside, engine, home, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    write_files(
        home, {".cache/pypoetry/virtualenvs/p/dep": "a", "venvs/x/pyvenv.cfg": "", "venvs/x/lib/dep": "b"}
    )
    (engine.project.path / ".venv").symlink_to(home / "venvs/x")
    assert (await inside("cat ~/.cache/pypoetry/virtualenvs/p/dep .venv/lib/dep"))["text"] == "ab"


async def test_git_works_in_a_shared_clone(inside, engine, home):
    git(
        home,
        "clone",
        "--quiet",
        "--shared",
        str(make_repo(home / "origin", {"a": "text"})),
        str(engine.project.path),
    )
    assert (await inside("git show HEAD:a"))["text"] == "text"
