"""Finds a workflow by its path or name, passing over what an untrusted project offers."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mewcode.base import paths
from mewcode.base.errors import Problem, UsageError, suggest
from mewcode.config.gates import SUFFIXES, Gated, gated_file
from mewcode.config.trust import Trust, trusted_by_environment
from mewcode.process.git import inside_repository


class Found(NamedTuple):
    path: Path
    passed_over: tuple[Problem, ...] = ()


def available_workflows(directory: Path, trust: Trust | None = None) -> dict[str, tuple[str, Path]]:
    """By name, each with the level that it comes from."""
    trust = trust or Trust(directory)
    levels = {
        "project": trust.folder / "workflows",
        "user": paths.home() / "workflows",
        "built-in": paths.builtin("workflows"),
    }
    found: dict[str, tuple[str, Path]] = {}
    for level, folder in levels.items():
        for suffix in SUFFIXES:
            for path in sorted(folder.glob(f"*{suffix}")):
                if not trust.ignores(path):
                    found.setdefault(path.stem, (level, path))
    return dict(sorted(found.items()))


def hidden_by(file: Path, others: Sequence[Path]) -> Path | None:
    """The user's or the built-in workflow of the same name, but none of the `others`."""
    folders = (paths.home() / "workflows", paths.builtin("workflows"))
    namesakes = (folder / f"{file.stem}{suffix}" for folder in folders for suffix in SUFFIXES)
    return next((each for each in namesakes if each.is_file() and each.resolve() not in others), None)


def find_workflow(name: str, directory: Path) -> Path:
    return look_up(name, directory).path


def look_up(name: str, directory: Path, caller: Path | None = None) -> Found:
    """A `caller` has the files beside it tried first."""
    beside = [caller.parent / f"{name}{suffix}" for suffix in ("", *SUFFIXES)] if caller else []
    files = [path.absolute() for path in (*beside, directory / os.path.expanduser(name))]
    files = list(dict.fromkeys(filter(os.path.isfile, files)))
    if "/" in name and files:
        return Found(files[0])
    trust, stem = Trust(directory), _stem(name)
    available = available_workflows(directory, trust)
    named = available[stem][1] if stem in available else None
    ignored = [
        each for suffix in SUFFIXES if trust.ignores(each := trust.folder / f"workflows/{stem}{suffix}")
    ]
    chosen = named
    for file in files:
        is_ignored = trust.ignores(file) or trust.ignores(_settled(file))
        if is_ignored or ((named or ignored) and _usurps(file, named, trust, caller)):
            ignored.append(file)
        else:
            chosen = file
            break
    if chosen is None and ignored:
        raise UsageError(
            f"The workflow '{name}' belongs to this project, which is not trusted as it is now. "
            f"Run `mewcode trust`, or give its path: {_as_path(ignored[0], directory)}"
        )
    if chosen is None:
        raise UsageError(
            f"There is no file or workflow named '{name}'. {_hint(name, directory, [*available])}"
        )
    notices = (
        Problem(
            os.path.relpath(file, directory),
            f"is not trusted, so the {available[stem][0]} workflow '{stem}' is used",
            hint=f"Run `mewcode trust`, or give its path: {_as_path(file, directory)}",
        )
        for file in (ignored if chosen == named else ())
    )
    return Found(chosen, tuple(dict.fromkeys(notices)))


def shadowing_files(directory: Path, trust: Trust) -> list[Gated]:
    """The tracked files in `directory` that a workflow's name would find."""
    names = {
        *available_workflows(directory, trust),
        *(item.file.stem for item in trust.gated if not item.key),
    }
    files = (directory.resolve() / f"{name}{suffix}" for name in sorted(names) for suffix in ("", *SUFFIXES))
    return [gated_file(file, trust.root) for file in files if os.path.isfile(file) and _is_tracked(file)]


def _usurps(file: Path, named: Path | None, trust: Trust, caller: Path | None) -> bool:
    """Trust in the project is not enough: a branch can add such a file and change nothing else."""
    if trusted_by_environment() or (named and _settled(file) == _settled(named)):
        return False
    # Whoever chose to run a tracked, a user's or a built-in workflow chose its neighbours too.
    if caller and caller.absolute().parent == file.parent and _keeps_company(caller, trust):
        return False
    return _is_tracked(file) and not trust.is_own(gated_file(_settled(file), trust.root))


def _keeps_company(caller: Path, trust: Trust) -> bool:
    folder = caller.parent.resolve()
    shared = (paths.home() / "workflows", paths.builtin("workflows").resolve())
    return folder in shared or not folder.is_relative_to(trust.root) or _is_tracked(caller)


def _is_tracked(file: Path) -> bool:
    """Also when git cannot tell. Case is ignored, as some file systems do."""
    if not inside_repository(file.parent):
        return False
    settings = ("-c", "core.fsmonitor=", "-c", "safe.bareRepository=explicit")
    own_repository = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_COMMON_DIR")
    try:
        listed = subprocess.run(
            ["git", *settings, "ls-files", "--", f":(icase,literal){file.name}"],
            cwd=file.parent,
            env={k: v for k, v in os.environ.items() if k not in own_repository and "_PATHSPECS" not in k},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except OSError:
        return True
    return bool(listed.returncode or listed.stdout)


def _settled(file: Path) -> Path:
    """A link is not its target: what it includes is looked for beside the link."""
    return file.parent.resolve() / file.name


def _stem(name: str) -> str:
    return name.removesuffix(".yaml").removesuffix(".yml")


def _as_path(file: Path, directory: Path) -> str:
    relative = os.path.relpath(file, directory)
    return relative if "/" in relative else f"./{relative}"


def _hint(name: str, directory: Path, names: list[str]) -> str:
    path = directory / os.path.expanduser(name)
    beside = (each for suffix in SUFFIXES for each in path.parent.glob(f"*{suffix}"))
    nearby = [
        str(Path(name).parent / each.name)
        for each in (beside if os.path.isdir(path.parent) else ())
        if each.name[0] == path.name[:1]
    ]
    return suggest(name, [*names, *nearby])
