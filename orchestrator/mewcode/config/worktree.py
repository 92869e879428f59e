"""The `worktree` key of the configuration."""

import posixpath
from typing import Annotated

from pydantic import AfterValidator, Field

from mewcode.base.units import Duration
from mewcode.files.model import FileModel, ListOf


def _inner_path(path: str) -> str:
    clean = posixpath.normpath(path)
    steps = clean.lower().split("/")
    if steps[0] in ("", ".", "..", "~") or ".git" in steps or not clean.isprintable():
        raise ValueError(f"'{path}' is not a folder inside the project. Write one like node_modules.")
    return clean


InnerPath = Annotated[str, AfterValidator(_inner_path)]


class WorktreeSettings(FileModel):
    symlink_directories: ListOf[InnerPath] = Field(default_factory=lambda: ["node_modules", ".venv"])
    copy_files: ListOf[InnerPath] = Field(default_factory=list)
    stale_cleanup_interval: Duration = 3600
    stale_cutoff_hours: float = Field(default=24, ge=0)
