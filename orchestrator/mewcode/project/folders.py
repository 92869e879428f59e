"""Where a project's manifests and installed dependencies are."""

import base64
import hashlib
import json
import os
import shutil
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MADE_BY_TOOLS = {
    "a lock file": r"\.lock(b|file)?$|[-.]lock\.(json|yaml)$"
    r"|(^|/)(go\.sum|npm-shrinkwrap\.json|pylock\.toml)$",
    "vendored": r"(^|/)(vendor|third_party|node_modules)/",
    "generated": r"(^|/)(dist|__generated__)/|\.min\.(js|css)$|\.(js|css)\.map$"
    r"|_pb2(_grpc)?\.pyi?$|\.pb\.go$",
}
"""Patterns for the paths of files that nobody writes by hand."""
VIRTUAL_ENVIRONMENTS = (".venv", "venv", "env", ".env")
MAX_MANIFEST_BYTES = 2_000_000


@dataclass(frozen=True)
class Folders:
    directory: Path
    """Where commands run."""
    root: Path
    """The top of the workspace."""
    origin: Path
    """The top of the user's checkout, which is `root` unless that is a worktree."""

    def upward(self, start: Path | None = None) -> list[Path]:
        start = (start or self.directory).resolve()
        return [each for each in (start, *start.parents) if each.is_relative_to(self.root.resolve())]

    def nearest(self, *names: str, start: Path | None = None) -> Path | None:
        """The first of these files that there is, from `start` up to the top."""
        files = (folder / name for folder in self.upward(start) for name in names)
        return next(filter(os.path.isfile, files), None)

    def in_checkout(self, path: Path) -> Path:
        return self.origin / path.relative_to(self.root.resolve())

    def virtual_environment(self) -> Path | None:
        if found := self.nearest(*(f"{name}/pyvenv.cfg" for name in VIRTUAL_ENVIRONMENTS)):
            return found.parent
        manifest = self.nearest("pyproject.toml")
        return manifest and _poetry_environment(self.in_checkout(manifest.parent))

    def programs(self) -> list[Path]:
        """The folders of the project's own programs, nearest first."""
        environment = self.virtual_environment()
        folders = [each / "node_modules" / ".bin" for each in self.upward()]
        return list(filter(os.path.isdir, [*([environment / "bin"] if environment else []), *folders]))

    def has_program(self, name: str) -> bool:
        return bool(
            shutil.which(name, path=os.pathsep.join([*map(str, self.programs()), *os.get_exec_path()]))
        )


def _poetry_environment(project: Path) -> Path | None:
    """Poetry keeps it in its cache, under a hash of the project's path."""
    usual = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    cache = os.environ.get("POETRY_CACHE_DIR") or Path(os.environ.get("XDG_CACHE_HOME") or usual, "pypoetry")
    folder = Path(os.environ.get("POETRY_VIRTUALENVS_PATH") or Path(cache, "virtualenvs"))
    mark = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(project.resolve())).digest())[:8].decode()
    chosen = [
        each.get("minor") for name, each in read_data(folder / "envs.toml").items() if name.endswith(mark)
    ]
    found = folder.glob(f"*-{mark}-py{chosen[0] if chosen else '*'}/pyvenv.cfg")
    return next((file.parent for file in sorted(found, key=os.path.getmtime, reverse=True)), None)


def read_file(file: Path) -> str:
    """Empty if there is none. Only names are looked for in it, so no encoding is an error."""
    with suppress(OSError):
        if file.is_file():
            with file.open(encoding="utf-8-sig", errors="replace") as opened:
                return opened.read(MAX_MANIFEST_BYTES)
    return ""


def read_data(file: Path) -> dict[str, Any]:
    """A TOML or JSON manifest. One that is broken is for its own tool to report."""
    with suppress(ValueError, RecursionError):
        data = (tomllib.loads if file.suffix == ".toml" else json.loads)(read_file(file))
        return data if isinstance(data, dict) else {}
    return {}


def table(data: Any, *keys: str) -> dict[str, Any]:
    """The mapping under these keys, or an empty one."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def files_below(folder: Path, most: int = 5000) -> Iterator[Path]:
    """The project's own, nearest the top first, at a bounded cost."""
    pending = [folder]
    for each in pending:
        with suppress(OSError):
            for entry in sorted(os.scandir(each), key=lambda entry: entry.name):
                if (most := most - 1) < 0:
                    return
                if not entry.is_dir(follow_symlinks=False):
                    yield Path(entry)
                elif entry.name[0] != "." and entry.name not in (
                    "node_modules",
                    "vendor",
                    *VIRTUAL_ENVIRONMENTS,
                ):
                    pending.append(Path(entry))
