import base64
import hashlib
import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.config.loader import load_config
from mewcode.project.project import project_at
from support.cli import configure
from support.repos import make_repo, write_files

VENV = {".venv/pyvenv.cfg": "", ".venv/bin/pytest": ""}
PYTHON = {
    "pyproject.toml": '[project]\nname = "a"\n[dependency-groups]\ntests = ["pytest"]\n',
    "tests/test_a.py": "",
}


def package(**scripts):
    return {
        "package.json": json.dumps(
            {"scripts": {name.replace("_", ":"): text for name, text in scripts.items()}}
        )
    }


@pytest.fixture
def detect(project, tmp_path, monkeypatch):
    """The commands, on a machine that has just these programs."""

    def commands(files, programs="", directory="."):
        write_files(tmp_path / "bin", dict.fromkeys(programs.split(), ""))
        write_files(project.path, files | {".git/HEAD": ""})
        for each in (*(tmp_path / "bin").glob("*"), *project.path.glob(".venv/bin/*")):
            each.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        return project_at(project.path / directory, load_config(project.path)).commands()

    return commands


@pytest.mark.parametrize(
    ("files", "programs", "test"),
    [
        (PYTHON | VENV | {"uv.lock": ""}, "uv pytest", "uv run --no-sync python -m pytest -q"),
        (PYTHON | VENV | {"uv.lock": ""}, "", "python -m pytest -q"),
        (PYTHON | {"poetry.lock": ""}, "poetry", "poetry run python -m pytest -q"),
        (PYTHON | {"uv.lock": ""}, "uv pytest", "pytest -q"),
        ({"deep/er/test_a.py": ""}, "pytest", "pytest -q"),
        (PYTHON | {"Makefile": "test:\n\tflake8 && pytest"} | package(test="jest"), "pytest", "pytest -q"),
        ({"setup.py": "", "tests/test_a.py": "unittest.TestCase"}, "", "python3 -m unittest discover -s tests"),
        ({"manage.py": "", "shop/tests.py": ""}, "", "python manage.py test"),
        (package(test="jest") | {"requirements-docs.txt": "sphinx"}, "pytest", "npm test"),
        (package(test="jest") | {"pnpm-lock.yaml": "", "package-lock.json": ""}, "", "pnpm test"),
        (package(test="jest") | {"requirements.txt": "mkdocs", "scripts/test_a.py": ""}, "pytest", "npm test"),
        ({"setup.py": "", "test_a.py": "", "Makefile": "test:\n\tnosetests"}, "pytest", "pytest -q"),
        (package(test="jest") | {"yarn.lock": ""}, "", "yarn test"),
        ({"package.json": '\ufeff{"packageManager": "pnpm@9.0.0",\r\n"scripts": {"test": "x"}}'}, "", "pnpm test"),
        (package(test="jest --watch", test_ci="jest"), "", "npm run test:ci"),
        (package(test="react-scripts test"), "", "CI=true npm test"),
        (package(test='echo "Error: no test specified"'), "", None),
        ({"Cargo.toml": "[workspace]"}, "", "cargo test --workspace"),
        ({"go.mod": "", "Makefile": "X := 1\r\ntest: build\r\n\tgo test -race\r\n"}, "", "make test"),
        ({"go.mod": "", "Makefile": "tools:\n\tgo install x\ntest: tools\n\tx"}, "", "go test ./..."),
        ({"Makefile": "test := 1\n.PHONY: test\n"}, "", None),
        ({"pom.xml": "", "mvnw": ""}, "", "./mvnw --batch-mode --quiet test"),
        ({"build.gradle.kts": ""}, "", "gradle --console=plain --offline test"),
        ({"package.json": "{broken", "pyproject.toml": "= broken"}, "", None),
    ],
)  # fmt: skip
def test_the_test_command(detect, files, programs, test):
    assert detect(files, programs)["test"] == test


@pytest.mark.parametrize(
    ("files", "programs", "lint", "format"),
    [
        ({"pyproject.toml": "[tool.ruff]\nfix = true"}, "ruff", "ruff check --no-fix .", "ruff format ."),
        ({"setup.cfg": "[flake8]", "pyproject.toml": "[tool.black]"}, "flake8 black", "flake8", "black ."),
        (package(lint="eslint", format="prettier --check .", fix_format="prettier -w ."), "", "npm run lint", "npm run fix:format"),
        ({"go.mod": "", "Makefile": "lint:\n\tx\nfmt:\n\ty"}, "", "make lint", "make fmt"),
        ({".pre-commit-config.yaml": ""}, "", None, None),
    ],
)  # fmt: skip
def test_lint_and_format(detect, files, programs, lint, format):
    found = detect(files, programs)
    assert (found["lint"], found["format"]) == (lint, format)


def test_pre_commit_comes_first_only_for_whoever_has_installed_its_hook(detect):
    files = {".pre-commit-config.yaml": "", "go.mod": ""}
    assert detect(files, "pre-commit")["lint"] == "go vet ./..."
    assert (
        "pre-commit run" in detect(files | {".git/hooks/pre-commit": "exec pre-commit"}, "pre-commit")["lint"]
    )


def test_a_package_of_a_monorepo_is_tested_alone_and_installed_from_the_top(detect):
    files = {
        "pnpm-lock.yaml": "",
        "package.json": "{}",
        "my app/package.json": package(test="x")["package.json"],
    }
    found = detect(files | {"my app/src/a.js": ""}, directory="my app/src")
    assert (found["test"], found["setup"]) == (
        "cd .. && pnpm test",
        "cd ../.. && pnpm install --frozen-lockfile",
    )


def test_the_set_up_brings_the_group_that_has_pytest(detect):
    assert detect(PYTHON | {"uv.lock": ""}, "uv")["setup"] == "uv sync --frozen --group=tests"


def test_poetrys_environment_is_found_in_its_cache(project, tmp_path, monkeypatch):
    project.write("pyproject.toml", "")
    mark = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(project.path.resolve())).digest())[:8].decode()
    write_files(
        tmp_path,
        {
            f"envs/{name}-py3.11/{file}": ""
            for name in (f"a-{mark}", "a-otherone")
            for file in ("pyvenv.cfg", "bin/python")
        },
    )
    monkeypatch.setenv("POETRY_VIRTUALENVS_PATH", str(tmp_path / "envs"))
    env = project_at(project.path, load_config(project.path)).activated({"PATH": "/bin"})
    assert env == {
        "PATH": f"{tmp_path}/envs/a-{mark}-py3.11/bin:/bin",
        "VIRTUAL_ENV": f"{tmp_path}/envs/a-{mark}-py3.11",
    }


def test_programs_that_came_with_a_clone_stay_off_the_path(project):
    make_repo(project.path, {"node_modules/.bin/git": ""})
    write_files(project.path, VENV)
    assert project_at(project.path, load_config(project.path)).programs() == [project.path / ".venv/bin"]


def test_config_shows_each_command_and_overrides_need_trust(project):
    make_repo(project.path, {"go.mod": "", ".mewcode/config.yaml": "project:\n  test: ./all.sh\n"})
    configure(project={"format": ""})
    shown = project.run("config", "--json").json
    assert (shown["settings"]["project"]["test"], shown["sources"]["project.test"]) == (
        "go test ./...",
        "detected from go.mod",
    )
    assert shown["settings"]["project"]["format"] is None
    project.run("trust", "--yes")
    assert ["project.test", "./all.sh"] in [
        line.split()[:2] for line in project.run("config").stdout.splitlines()
    ]


VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["test", "scripts", "a"]), inner)
    ),
    max_leaves=5,
)
NAMES = st.sampled_from(
    ["pyproject.toml", "Makefile", "Cargo.toml", "setup.cfg", "yarn.lock", "requirements.txt"]
)
TEXTS = st.binary(max_size=30) | st.sampled_from(
    [b"tool = 1", b"dependency-groups = {a = 'pytest'}", b"[project]\noptional-dependencies = []", b"test:"]
)


@given(
    st.dictionaries(NAMES, TEXTS),
    st.dictionaries(st.sampled_from(["scripts", "packageManager", "workspaces", "devDependencies"]), VALUES),
)
def test_no_manifest_breaks_detection(tmp_path_factory, files, manifest):
    folder = tmp_path_factory.getbasetemp() / "manifests"
    shutil.rmtree(folder, ignore_errors=True)
    write_files(folder, files | {"package.json": json.dumps(manifest)})
    assert project_at(folder, load_config(folder)).commands()["setup"]
