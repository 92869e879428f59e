"""The jobs with no inputs, on small projects that use the real toolchains, in the real sandbox."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.packages import serving, wheel
from support.repos import commit, git, make_repo, write_files

pytestmark = [pytest.mark.exhaustive, pytest.mark.real_home]
INSTALLED = Path(__file__).parents[2] / ".cache/toolchains"
APPROVED = {"phase": "review", "turns": [{"output": {"summary": "Sound.", "findings": []}}]}


def python(manifest):
    return {
        "pyproject.toml": manifest,
        ".gitignore": ".venv\n__pycache__\n",
        "src/app/__init__.py": "def add(a, b):\n    return a + b\n",
        "tests/test_app.py": "import left\n\nfrom app import add\n\n\ndef test_add():\n    assert left and add(1, 2) == 3\n",
    }


def node(link, **top):
    """A monorepo, in which one package's test needs the other's code."""
    test = "require('left'); require('assert').equal(require('@app/sum')(1, 2), 3)\n"
    needs = {"@app/sum": link, "left": "^1.0.0"}
    return {
        "package.json": json.dumps({"name": "app", "private": True, **top}),
        ".gitignore": "node_modules/\n",
        "packages/sum/package.json": json.dumps({"name": "@app/sum", "version": "1.0.0"}),
        "packages/sum/index.js": "module.exports = (a, b) => a + b\n",
        "packages/shop/package.json": json.dumps({"name": "shop", "version": "1.0.0", "dependencies": needs, "scripts": {"test": "node test.js"}}),
        "packages/shop/test.js": test,
    }  # fmt: skip


HEAD = (
    '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["left>=1.0.0,<2"]\n'
)
UV = (
    HEAD
    + '[dependency-groups]\ndev = ["pytest"]\n[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n[tool.ruff]\nline-length = 99\n'
)
POETRY = (
    HEAD
    + '[tool.poetry.group.dev.dependencies]\npytest = "*"\n[[tool.poetry.source]]\nname = "own"\nurl = "INDEX"\n'
)
# The files, how a person sets the project up, and the file that gets broken.
PROJECTS = {
    "uv": (python(UV), "uv sync", "src/app/__init__.py"),
    "poetry": (python(POETRY), "poetry install", "src/app/__init__.py"),
    "pip": (
        {
            "requirements.txt": "left==1.0.0\npytest\n",
            ".gitignore": "venv\n",
            "app.py": "def add(a, b):\n    return a + b\n",
            "tests/test_app.py": python("")["tests/test_app.py"],
        },
        "python3 -m venv venv && venv/bin/pip install -r requirements.txt",
        "app.py",
    ),
    "npm": (node("1.0.0", workspaces=["packages/*"]), "npm install", "packages/sum/index.js"),
    "yarn": (
        node("1.0.0", workspaces=["packages/*"], scripts={"test": "yarn workspace shop test"}),
        "yarn install",
        "packages/sum/index.js",
    ),
    "pnpm": (node("workspace:*") | {"pnpm-workspace.yaml": "packages: [packages/*]\n"}, "pnpm install", "packages/sum/index.js"),
    "cargo": (
        {
            "Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n',
            ".gitignore": "target\n",
            "src/lib.rs": "pub fn add(a: u8, b: u8) -> u8 {\n    a + b\n}\n\n#[test]\nfn adds() {\n    assert_eq!(add(2, 1), 3);\n}\n",
        },
        "cargo test",
        "src/lib.rs",
    ),
    "go": (
        {
            "go.mod": "module app\n\ngo 1.19\n",
            "add.go": "package app\n\nfunc Add(a, b int) int { return a + b }\n",
            "add_test.go": 'package app\n\nimport "testing"\n\nfunc TestAdd(t *testing.T) {\n\tif Add(1, 2) != 3 {\n\t\tt.Fail()\n\t}\n}\n',
        },
        "go test ./... && go vet ./...",
        "add.go",
    ),
}  # fmt: skip


@pytest.fixture
def registry(tmp_path, monkeypatch, bubblewrap):
    """A person's machine: an empty home, whose tools know of this registry alone."""
    home = tmp_path / "home"
    home.mkdir()
    if (rustup := Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")).is_dir():
        (home / ".rustup").symlink_to(rustup)
    for name in list(os.environ):
        if name.upper().startswith(
            ("PIP_", "UV_", "NPM_", "XDG_", "POETRY_", "PYTEST_", "YARN_", "CARGO_", "RUSTUP_", "VIRTUAL_")
        ):
            monkeypatch.delenv(name)
    # Not this environment's programs, or its pytest would stand in for the project's.
    path = [
        each
        for each in os.get_exec_path()
        if Path(each) != Path(sys.executable).parent and "pyenv" not in each
    ]
    (own := home / "bin").mkdir(parents=True)
    for name, program in {
        "python3": Path(sys.executable).resolve(),
        "ruff": Path(sys.executable).with_name("ruff"),
    }.items():
        (own / name).symlink_to(program)
    monkeypatch.setenv(
        "PATH", os.pathsep.join(map(str, [own, INSTALLED / "bin", INSTALLED / "conda/bin", *path]))
    )
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("MEWCODE_HOME", str(home / ".mewcode"))
    with serving(tmp_path / "registry") as registry:
        registry.add_pytest()
        registry.release("1.0.0")
        settings = {
            ".npmrc": f"registry={registry.url}\n//127.0.0.1/:_authToken=planted\n",
            ".yarnrc": f'registry "{registry.url}"\n',
            ".config/uv/uv.toml": f'index-url = "{registry.index}"\n',
            ".config/pip/pip.conf": f"[global]\nindex-url = {registry.index}\nextra-index-url =\n",
        }
        write_files(home, settings)
        yield registry


def require(tool):
    if not shutil.which(tool):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"No {tool}. Run scripts/toolchains/install.")


def shell(folder, command):
    done = subprocess.run(["bash", "-ec", command], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def cloned(project, registry, tmp_path):
    """A checkout that is set up, with a remote, and a colleague's clone of that."""

    def clone(tool):
        require("python3" if tool == "pip" else tool)
        files, setup, _ = PROJECTS[tool]
        repo = make_repo(
            project.path, {name: text.replace("INDEX", registry.index) for name, text in files.items()}
        )
        shell(repo, setup)
        commit(repo, {}, "Lock")
        git(tmp_path, "clone", "--quiet", "--bare", repo, "remote.git")
        git(tmp_path, "clone", "--quiet", "remote.git", "other")
        git(repo, "remote", "add", "origin", "../remote.git")
        return repo

    return clone


def model(tmp_path, *replies):
    (tmp_path / "script.json").write_text(json.dumps({"replies": [*replies, APPROVED]}))
    return "--model", f"script:{tmp_path / 'script.json'}"


def editing(phase, name, old, new, *commands):
    calls = [
        {"ReadFile": {"file_path": name}},
        {"EditFile": {"file_path": name, "old_string": old, "new_string": new}},
    ]
    return {
        "phase": phase,
        "turns": [{"calls": calls + [{"Bash": {"command": each}} for each in commands]}, "Done."],
    }


def published(tmp_path, job):
    return git(tmp_path / "remote.git", "diff", "--name-only", "main", f"mewcode/{job}").split()


def stamps(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*") if ".git" not in path.parts}


@pytest.mark.parametrize("tool", PROJECTS)
def test_fix_tests_as_a_night_and_by_hand(tool, cloned, project, tmp_path):
    repo, name = cloned(tool), PROJECTS[tool][2]
    good, test = project.read(name), project.run("config", "--json").json["settings"]["project"]["test"]
    commands = [f"{test} && echo passed-$((1 + 1))"]
    replies = [editing(phase, name, "a * b", "a + b", *commands) for phase in ("edit", "fix")]
    script = model(tmp_path, {"phase": "plan", "turns": ["Add."]}, *replies)
    added = project.run("schedule", "add", "fix-tests", *script, "--json").json
    assert added["rehearsal"]["status"] == "passed", added

    commit(tmp_path / "other", {name: good.replace("a + b", "a * b")})
    git(tmp_path / "other", "push", "--quiet")
    before = stamps(repo)
    run = project.run("schedule", "run", "fix-tests", "--json").json
    assert published(tmp_path, "fix-tests") == [name]
    assert git(tmp_path / "remote.git", "show", f"mewcode/fix-tests:{name}") == good.strip()
    assert "passed-2" in project.run("flow", "export", run["run_id"]).stdout
    assert stamps(repo) == before

    git(repo, "pull", "--quiet", "origin", "main")
    assert project.run("flow", "run", "fix-tests", *script, "--json").json["outputs"]["changed"] == [name]
    assert git(repo, "status", "--porcelain") == f"M {name}"


BACKEND = """import pathlib, shutil, zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    shutil.copy("sum.c", "sum.so")
    with zipfile.ZipFile(pathlib.Path(folder, name := "app-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1\\n")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return name
"""


@pytest.mark.parametrize(
    ("tool", "setup"),
    [("uv", "uv sync"), ("python3", "python3 -m venv .venv; .venv/bin/pip install -e . pytest")],
)
def test_an_edit_of_a_compiled_extension_is_what_gets_tested(tool, setup, registry, project, tmp_path):
    require(tool)
    manifest = UV.replace('["uv_build"]', "[]").replace('"uv_build"', '"backend"\nbackend-path = ["."]')
    test = 'def test_sum():\n    assert open("sum.so").read() == "a + b"\n'
    files = {"backend.py": BACKEND, "sum.c": "a * b", "test_sum.py": test, ".gitignore": "*.so\n.venv\n"}
    shell(make_repo(project.path, files | {"pyproject.toml": manifest}), setup)
    commit(project.path, {}, "Lock")
    script = model(tmp_path, editing("edit", "sum.c", "a * b", "a + b"))
    project.run("flow", "run", "fix-tests", "-i", "publish=true", *script)
    assert git(project.path, "show", "mewcode/fix-tests:sum.c") == "a + b"
    assert project.read("sum.so") == "a * b"


@pytest.mark.parametrize("tool", ["uv", "poetry", "npm", "pnpm"])
def test_a_clone_that_was_never_set_up_gets_its_dependencies_in_the_worktree(tool, cloned, project, tmp_path):
    cloned(tool)
    other, name = tmp_path / "other", PROJECTS[tool][2]
    commit(other, {name: project.read(name).replace("a + b", "a * b")})
    git(other, "push", "--quiet")
    script = model(tmp_path, editing("edit", name, "a * b", "a + b"))
    project.run("flow", "run", "fix-tests", "-i", "publish=true", *script, cwd=other)
    assert published(tmp_path, "fix-tests") == [name]
    assert git(other, "status", "--porcelain", "--ignored") == ""


@pytest.mark.parametrize(
    ("tool", "manifest", "lock"),
    [
        ("uv", "pyproject.toml", "uv.lock"),
        ("poetry", "pyproject.toml", "poetry.lock"),
        ("npm", "packages/shop/package.json", "package-lock.json"),
        ("pnpm", "packages/shop/package.json", "pnpm-lock.yaml"),
        ("yarn", "packages/shop/package.json", "yarn.lock"),
    ],
)
def test_update_deps_in_the_lock_file_alone_and_then_in_the_manifest(
    tool, manifest, lock, cloned, registry, project, tmp_path
):
    before = stamps(cloned(tool))
    assert project.run("flow", "run", "update-deps", *model(tmp_path)).stdout.startswith("Nothing to do")

    registry.release("1.1.0")
    allowed = {"phase": "edit", "when": "left 1.0.0 -> 1.1.0", "turns": ["The range allows it."]}
    project.run("flow", "run", "update-deps", *model(tmp_path, allowed))
    assert published(tmp_path, "update-deps") == [lock]
    assert "1.1.0" in git(tmp_path / "remote.git", "show", f"mewcode/update-deps:{lock}")

    registry.release("2.0.0")
    edit = ("^1.0.0", "^2.0.0") if "json" in manifest else (">=1.0.0,<2", ">=2.0.0,<3")
    project.run("flow", "run", "update-deps", *model(tmp_path, editing("edit", manifest, *edit)))
    assert sorted(published(tmp_path, "update-deps")) == sorted([lock, manifest])
    assert "2.0.0" in git(tmp_path / "remote.git", "show", f"mewcode/update-deps:{lock}")
    assert stamps(project.path) == before


def test_update_deps_with_pip_raises_a_pin(cloned, registry, project, tmp_path):
    cloned("pip")
    registry.release("2.0.0")
    check = """python -c 'import left; assert left.VERSION in open("requirements.txt").read()'"""
    edit = editing("edit", "requirements.txt", "1.0.0", "2.0.0") | {
        "when": "<items>\npip: left 1.0.0 -> 2.0.0\n</items>"
    }
    project.run("flow", "run", "update-deps", "-i", f"check={check}", *model(tmp_path, edit))
    assert published(tmp_path, "update-deps") == ["requirements.txt"]


@pytest.mark.parametrize("tool", ["uv", "poetry", "pip", "npm", "pnpm", "yarn"])
def test_a_registry_out_of_reach_is_never_nothing_to_do(tool, cloned, project, tmp_path, monkeypatch):
    """The caches are warm, so the install works, and an old listing would say that all is up to date."""
    cloned(tool)
    for name in ("UV_HTTP_RETRIES", "npm_config_fetch_retries"):
        monkeypatch.setenv(name, "0")
    done = project.run("flow", "run", "update-deps", "-i", "network=false", *model(tmp_path), expect=1)
    assert "could not be listed" in done.stderr or "could not be installed" in done.stderr


def test_a_night_formats_and_lints_its_own_change_alone(cloned, project, tmp_path):
    cloned("uv")
    commit(tmp_path / "other", {"src/app/old.py": "import os\nx=1\n"})
    git(tmp_path / "other", "push", "--quiet")
    new = {"file_path": "tests/test_new.py", "content": "import sys\ndef test_new():\n  assert 1+1==2\n"}
    first = {"phase": "1/edit", "turns": [{"calls": [{"WriteFile": new}]}, "Added."]}
    second = editing("2/edit", "tests/test_new.py", "import sys\n", "") | {"when": "tests/test_new.py:1:8"}
    project.run("flow", "run", "add-tests", *model(tmp_path, first, second))
    assert published(tmp_path, "add-tests") == ["tests/test_new.py"]
    assert (
        git(tmp_path / "remote.git", "show", "mewcode/add-tests:tests/test_new.py")
        == "def test_new():\n    assert 1 + 1 == 2"
    )


@pytest.mark.parametrize(
    ("tool", "command"),
    [
        ("uv", "touch pyproject.toml; rm -r .venv; uv run --frozen pytest -q"),
        ("pnpm", "rm -r node_modules; pnpm install; pnpm -r test"),
    ],
)
def test_what_a_warm_cache_allows_offline_passes_in_the_sandbox(tool, command, cloned, project):
    cloned(tool)
    project.write("../w.yaml", json.dumps({"phases": [{"id": "it", "run": command, "sandbox": True}]}))
    project.run("flow", "run", "../w.yaml")
    assert git(project.path, "status", "--porcelain") == ""


def test_pre_commit_finds_the_hooks_that_it_has_fetched(registry, project, tmp_path):
    require("pre-commit")
    hook = [{"id": "no-todo", "name": "No TODO", "entry": "TODO", "language": "pygrep", "files": "txt$"}]
    hooks = make_repo(tmp_path / "hooks", {".pre-commit-hooks.yaml": json.dumps(hook)})
    used = {"repo": str(hooks), "rev": git(hooks, "rev-parse", "HEAD"), "hooks": [{"id": "no-todo"}]}
    repo = make_repo(
        project.path, {".pre-commit-config.yaml": json.dumps({"repos": [used]}), "a.txt": "Done\n"}
    )
    shell(repo, "pre-commit run --all-files")
    project.write("../w.yaml", "{workspace: worktree, phases: [{id: it, check: lint}]}")
    project.run("flow", "run", "../w.yaml")
    project.write("new.txt", "TODO\n")
    assert "new.txt:1:TODO" in project.run("flow", "run", "../w.yaml", expect=1).stderr


@pytest.mark.parametrize("is_active", [True, False])
def test_an_install_into_the_checkouts_environment_is_never_half_done(
    is_active, cloned, project, monkeypatch
):
    repo = cloned("pip")
    write_files(
        repo,
        {
            "tool-1-py3-none-any.whl": wheel(
                "tool", "1", {"tool.py": "def main(): print('ran')"}, "tool = tool:main"
            )
        },
    )
    if is_active:
        monkeypatch.setenv("PATH", f"{repo}/venv/bin:{os.environ['PATH']}")
    calls = [{"Bash": {"command": each}} for each in ("pip install tool-1-py3-none-any.whl", "tool > said")]
    project.write("../w.yaml", "phases: [{id: it, execute: Install it.}]")
    project.run(
        "flow", "run", "../w.yaml", *model(repo.parent, {"phase": "it", "turns": [{"calls": calls}, "Done."]})
    )
    assert project.read("said") == "ran\n"
    halves = [(repo / "venv/bin/tool").exists(), any(repo.glob("venv/lib/*/site-packages/tool.py"))]
    assert halves == [not is_active] * 2
