"""Reads from a project's files how it is set up, tested, linted and formatted."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from mewcode.config.project import Task
from mewcode.project.folders import Folders, files_below, read_data, read_file, table

_PYTHON_FILES = (
    "pyproject.toml setup.py setup.cfg tox.ini pytest.ini pytest.toml conftest.py Pipfile manage.py "
    "*requirements*.txt requirements/*.txt"
)
_NODE_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "pnpm-workspace.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_SCRIPTS: dict[Task, str] = {
    "test": "test test:ci test:run test:unit",
    "lint": "lint lint:check check:lint test:lint",
    "format": "format fmt format:write format:fix fix:format prettier prettier:fix prettier:write lint:fix",
}
# Without a lock file, and with one.
_INSTALL = {
    "npm": ("npm install --no-audit --no-fund --no-package-lock", "npm ci --no-audit --no-fund"),
    "pnpm": ("pnpm install --no-lockfile", "pnpm install --frozen-lockfile"),
    "yarn": ("yarn install --no-lockfile", "yarn install --frozen-lockfile"),
    "berry": ("yarn install", "yarn install --immutable"),
    "bun": ("bun install --no-save", "bun install --frozen-lockfile"),
}
_EACH_WORKSPACE = {
    "npm": "npm test --workspaces --if-present",
    "pnpm": "pnpm --recursive test",
    "yarn": "yarn workspaces run test",
    "berry": "yarn workspaces foreach --all run test",
    "bun": "bun run --filter '*' test",
}
_WATCHES = re.compile(r"no test specified|--watch(All)?(\s|$)|vitest (watch|dev)")
_ONLY_CHECKS = re.compile(r"\s(--check|-c|--list-different|-l)(\s|$)(?!.*(--write|-w\b))")
_TARGETS: dict[Task, str] = {"test": "test tests", "lint": "lint", "format": "format fmt"}
# A target that does this needs more than a sandbox has, while the toolchain's own command does not.
_FETCHES = re.compile(r"\b(docker|podman|compose|tox|nox|install|curl|wget|download)\b")


@dataclass(frozen=True)
class Toolchain:
    name: str
    file: Path
    """What it was recognised by. Dependencies are installed from this file's folder."""
    commands: dict[Task, str]
    """To be run in the workspace's directory."""
    installs_into: Path | None = None
    """The project's folder of dependencies, unless they are kept in a cache."""


def find_toolchains(folders: Folders) -> list[Toolchain]:
    """For each task, the first that has a command is the one to use."""
    found: list[Toolchain | None] = []
    for folder in folders.upward():
        python, make = _python(folder, folders), _make(folder, folders)
        others = [detect(folder, folders) for detect in (_node, _cargo, _go, _maven, _gradle)]
        has_tests = python and "test" in python.commands
        names_pytest = "pytest" in python_manifests(folder)
        # A helper script with a test does not make a Python project of another kind of project.
        is_helper = any(others) and not (
            names_pytest or _first(folder, "setup.py", "pyproject.toml", "manage.py")
        )
        if is_helper or not has_tests:
            found += [make, *others, python]
        elif names_pytest or _has_pytest(folders):
            found += [python, make, *others]
        else:
            found += [make, python, *others]
    if not any(each and "test" in each.commands for each in found) and (
        test := _python_test(folders.directory)
    ):
        found.append(Toolchain("python", test, {"test": _python_runner(folders.directory, folders, "")}))
    if hooks := _pre_commit(folders):
        # Whoever has installed its git hook goes by it. Others may never have fetched its hooks.
        is_used = "pre-commit" in read_file(folders.origin / ".git/hooks/pre-commit")
        found.insert(0 if is_used else len(found), hooks)
    return [each for each in found if each]


def _toolchain(
    name: str, file: Path, folders: Folders, commands: dict[Task, str], installs_into: Path | None = None
) -> Toolchain:
    """For commands that have to run in the folder of `file`."""
    return Toolchain(
        name,
        file,
        {task: run_in(file.parent, folders, each) for task, each in commands.items()},
        installs_into,
    )


def run_in(folder: Path, folders: Folders, command: str) -> str:
    way = os.path.relpath(folder, folders.directory.resolve())
    return command if way == "." else f"cd {shlex.quote(way)} && {command}"


def _first(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _make(folder: Path, folders: Folders) -> Toolchain | None:
    if not (file := _first(folder, "GNUmakefile", "makefile", "Makefile")):
        return None
    rules = re.findall(r"(?m)^([\w. -]+)::?(?![:=])(.*(?:\n(?:\t.*)?$)*)", read_file(file))
    bodies = {name: re.sub(r"#.*", "", body) for names, body in rules for name in names.split()}

    def fetches(target: str) -> bool:
        needs = bodies[target].partition("\n")[0].split()
        return any(_FETCHES.search(bodies.get(each, "")) for each in (target, *needs))

    commands = {
        task: f"make {target}"
        for task, names in _TARGETS.items()
        for target in reversed(names.split())
        if target in bodies and not (fetches(target) and _has_own_toolchain(folder))
    }
    return _toolchain("make", file, folders, commands)


def _has_own_toolchain(folder: Path) -> bool:
    return bool(_first(folder, "package.json", "Cargo.toml", "go.mod", "pom.xml") or _python_files(folder))


def _python_files(folder: Path) -> list[Path]:
    return [file for pattern in _PYTHON_FILES.split() for file in sorted(folder.glob(pattern))]


def python_manifests(folder: Path) -> str:
    return "\n".join(f"{file.name}\n{read_file(file)}" for file in _python_files(folder))


def _python_test(folder: Path) -> Path | None:
    patterns = ("test_*.py", "*_test.py", "tests.py")
    return next(
        (file for file in files_below(folder) if any(fnmatchcase(file.name, each) for each in patterns)), None
    )


def _python(folder: Path, folders: Folders) -> Toolchain | None:
    if not (files := _python_files(folder)):
        return None
    manifests, project = python_manifests(folder), read_data(folder / "pyproject.toml")
    lock = folders.nearest("uv.lock", "poetry.lock", start=folder)
    tool = lock.stem if lock else "poetry" if table(project, "tool", "poetry") else "pip"
    tool = tool if shutil.which(tool) else "pip"
    file = lock if lock and tool != "pip" else files[0]
    setup = {"uv": _uv_setup, "poetry": _poetry_setup, "pip": _pip_setup}[tool](folder, project)
    commands: dict[Task, str] = {"setup": run_in(folder, folders, setup)} if setup else {}
    if "pytest" in manifests or _python_test(folder):
        commands["test"] = _python_runner(folder, folders, tool)
    uses_ruff = table(project, "tool", "ruff") or _first(folder, "ruff.toml", ".ruff.toml")
    if uses_ruff and (folders.has_program("ruff") or not folders.virtual_environment()):
        commands |= {"lint": "ruff check --no-fix .", "format": "ruff format ."}
    elif (_first(folder, ".flake8") or "[flake8]" in manifests) and folders.has_program("flake8"):
        commands["lint"] = "flake8"
    if "black" in table(project, "tool") and folders.has_program("black"):
        commands["format"] = "black ."
    return Toolchain(tool, file, commands, folders.virtual_environment() or file.parent / ".venv")


def _has_pytest(folders: Folders) -> bool:
    environment = folders.virtual_environment()
    return (environment / "bin/pytest").exists() if environment else bool(shutil.which("pytest"))


def _python_runner(folder: Path, folders: Folders, tool: str) -> str:
    environment = folders.virtual_environment()
    is_installed = _has_pytest(folders)
    runner = "pytest -q"
    if not is_installed and "pytest" not in python_manifests(folder):
        if (folder / "manage.py").is_file():
            return run_in(folder, folders, "python manage.py test")
        if (test := _python_test(folder)) and "TestCase" in read_file(test):
            start = os.path.relpath(test.parent, folder)
            is_found = start == "." or (folder / Path(start).parts[0] / "__init__.py").exists()
            python = "python" if environment else "python3"
            return run_in(
                folder,
                folders,
                f"{python} -m unittest discover{'' if is_found else f' -s {shlex.quote(start)}'}",
            )
    if not (environment and is_installed) and shutil.which("pytest"):
        return runner  # that of an active environment, or the machine's own
    # Unlike `pytest`, this finds the code of a project that is not installed.
    runner = "python -m pytest -q" if is_installed or tool in ("uv", "poetry") else runner
    uv = "uv run --no-sync" if environment else "uv run --frozen"
    return {"uv": f"{uv} {runner}", "poetry": f"poetry run {runner}"}.get(tool, runner)


def _for_tests(groups: dict[str, Any]) -> list[str]:
    """The name of the extra or group that holds pytest, or none."""
    having = [name for name, each in groups.items() if re.search(r"pytest(?![\w-])", str(each))]
    return sorted(having, key=lambda name: (name not in ("test", "tests", "testing"), name != "dev"))[:1]


def _uv_setup(folder: Path, project: dict[str, Any]) -> str:
    words = [f"--group={name}" for name in _for_tests(table(project, "dependency-groups")) if name != "dev"]
    words += [f"--extra={name}" for name in _for_tests(table(project, "project", "optional-dependencies"))]
    return shlex.join(
        [
            "uv",
            "sync",
            "--frozen",
            *words,
            *(["--all-packages"] if table(project, "tool", "uv", "workspace") else []),
        ]
    )


def _poetry_setup(folder: Path, project: dict[str, Any]) -> str:
    optional = {
        name: each
        for name, each in table(project, "tool", "poetry", "group").items()
        if table(each).get("optional")
    }
    words = [f"--with={name}" for name in _for_tests(optional)]
    words += [f"--extras={name}" for name in _for_tests(table(project, "project", "optional-dependencies"))]
    return shlex.join(["poetry", "install", "--no-interaction", *words])


def _pip_setup(folder: Path, project: dict[str, Any]) -> str:
    listed = [file.relative_to(folder) for file in _python_files(folder) if file.suffix == ".txt"]
    words = [
        word
        for file in listed
        if not re.search(r"doc|build|packag|release", file.name)
        for word in ("-r", str(file))
    ]
    if _first(folder, "setup.py") or {"project", "build-system"} & project.keys():
        # pip passes over the extras that a project lacks.
        extras = _for_tests(table(project, "project", "optional-dependencies")) or ["dev", "test", "tests"]
        words += ["-e", f".[{','.join(extras)}]"]
    groups = table(project, "dependency-groups")
    words += [each for name in _for_tests(groups) for each in groups[name] if isinstance(each, str)]
    if not words:
        return ""
    words += ["-c", "constraints.txt"] if _first(folder, "constraints.txt") else []
    words += ["pytest"] if "pytest" not in " ".join(words) and _python_test(folder) else []
    return f"python3 -m venv .venv && .venv/bin/python -m pip install --quiet {shlex.join(words)}"


def _node(folder: Path, folders: Folders) -> Toolchain | None:
    if not (manifest := _first(folder, "package.json")):
        return None
    top = folders.nearest(*_NODE_LOCKS, start=folder) or manifest
    named = str(read_data(top.with_name("package.json")).get("packageManager")).partition("@")[0]
    tool = named if named in _NODE_LOCKS.values() else _NODE_LOCKS.get(top.name, "npm")
    is_berry = tool == "yarn" and ("__metadata" in read_file(top)[:1000] or _first(top.parent, ".yarnrc.yml"))
    package = read_data(manifest)
    scripts = {name: str(text) for name, text in table(package, "scripts").items()}
    commands: dict[Task, str] = {}
    for task, names in _SCRIPTS.items():
        unfit = _ONLY_CHECKS if task == "format" else _WATCHES
        if name := next(
            (each for each in names.split() if each in scripts and not unfit.search(scripts[each])), ""
        ):
            command = f"{tool} test" if name == "test" and tool != "bun" else f"{tool} run {name}"
            commands[task] = f"CI=true {command}" if "react-scripts test" in scripts[name] else command
    if "test" not in commands and (package.get("workspaces") or _first(folder, "pnpm-workspace.yaml")):
        commands["test"] = _EACH_WORKSPACE["berry" if is_berry else tool]
    if "format" not in commands and "prettier" in table(package, "devDependencies"):
        commands["format"] = "prettier --write ."
    commands = {task: run_in(folder, folders, each) for task, each in commands.items()}
    has_lock = any(
        _NODE_LOCKS[name] == tool and "lock" in name for name in _NODE_LOCKS if _first(top.parent, name)
    )
    setup = _INSTALL["berry" if is_berry else tool][has_lock]
    commands["setup"] = run_in(top.parent, folders, setup)
    installed = _first(top.parent, ".pnp.cjs") or top.with_name("node_modules")
    return Toolchain("berry" if is_berry else tool, top, commands, installed)


def _cargo(folder: Path, folders: Folders) -> Toolchain | None:
    if not (file := _first(folder, "Cargo.toml")):
        return None
    every = " --workspace" if "workspace" in read_data(file) else ""
    commands: dict[Task, str] = {
        "setup": "cargo fetch",
        "test": f"cargo test{every}",
        "lint": f"cargo clippy{every} --all-targets -- -D warnings",
        "format": "cargo fmt --all",
    }
    return _toolchain("cargo", file, folders, commands)


def _go(folder: Path, folders: Folders) -> Toolchain | None:
    if not (file := _first(folder, "go.mod")):
        return None
    has_linter = any(folder.glob(".golangci.*")) and folders.has_program("golangci-lint")
    commands: dict[Task, str] = {
        "setup": "go mod download",
        "test": "go test ./...",
        "lint": "golangci-lint run" if has_linter else "go vet ./...",
        "format": "go fmt ./...",
    }
    return _toolchain("go", file, folders, commands)


def _maven(folder: Path, folders: Folders) -> Toolchain | None:
    if not (file := _first(folder, "pom.xml")):
        return None
    maven = f"{'./mvnw' if _first(folder, 'mvnw') else 'mvn'} --batch-mode --quiet"
    # Maven fetches the part that runs tests only once it has some to run.
    commands: dict[Task, str] = {
        "setup": f"{maven} test -Dmaven.test.failure.ignore",
        "test": f"{maven} test",
    }
    if "spotless" in read_file(file):
        commands |= {"lint": f"{maven} spotless:check", "format": f"{maven} spotless:apply"}
    return _toolchain("maven", file, folders, commands)


def _gradle(folder: Path, folders: Folders) -> Toolchain | None:
    if not (
        file := _first(folder, "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
    ):
        return None
    wrapper = folders.nearest("gradlew", start=folder)
    gradle = f"{f'./{os.path.relpath(wrapper, folder)}' if wrapper else 'gradle'} --console=plain"
    commands: dict[Task, str] = {
        "setup": f"{gradle} test --continue || {gradle} testClasses",
        "test": f"{gradle} --offline test",
    }
    if "spotless" in read_file(file):
        commands |= {
            "lint": f"{gradle} --offline spotlessCheck",
            "format": f"{gradle} --offline spotlessApply",
        }
    return _toolchain("gradle", file, folders, commands)


def _pre_commit(folders: Folders) -> Toolchain | None:
    file = folders.nearest(".pre-commit-config.yaml")
    if not (file and (tool := next(filter(folders.has_program, ("pre-commit", "prek")), None))):
        return None
    # `--all-files` would leave out the files that are new.
    command = f"git ls-files -z --cached --others --exclude-standard | xargs -0 {tool} run --files"
    return Toolchain("pre-commit", file, {"lint": command, "format": command})
