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
    assert bool(likely_cause(output, network=False, read_only=False)) == blamed


async def test_poetrys_environments_and_a_linked_venv_are_there(inside, engine, home, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    write_files(
        home, {".cache/pypoetry/virtualenvs/p/dep": "a", "venvs/x/pyvenv.cfg": "", "venvs/x/lib/dep": "b"}
    )
    (engine.project.path / ".venv").symlink_to(home / "venvs/x")
    assert (await inside('cat "$POETRY_VIRTUALENVS_PATH/p/dep" .venv/lib/dep'))["text"] == "ab"


async def test_a_worktree_can_cache_in_node_modules_but_not_change_it(inside, engine):
    repo = make_repo(engine.project.path, {".gitignore": "node_modules\n"})
    write_files(repo, {"node_modules/dep/index.js": ""})
    script = "touch node_modules/.vite-temp/config && echo cached; touch node_modules/dep/planted"
    result = await inside(script, {"workspace": "worktree"})
    assert (result["text"], result["ok"]) == ("cached", False)
    assert not (repo / "node_modules/.vite-temp/config").exists()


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
