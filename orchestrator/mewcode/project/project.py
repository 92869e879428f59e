"""A project's commands and variables: what was configured, and else what was detected."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mewcode.config.loader import Config
from mewcode.config.project import TASKS, Task
from mewcode.config.variables import expand
from mewcode.project.folders import Folders
from mewcode.project.toolchains import Toolchain, find_toolchains


class ProjectCommand(NamedTuple):
    text: str
    source: str
    """The file that it was detected from, or the configuration's file and line."""


@dataclass(frozen=True)
class Project:
    folders: Folders
    config: Config

    @cached_property
    def toolchains(self) -> list[Toolchain]:
        return find_toolchains(self.folders)

    def toolchain_for(self, task: Task) -> Toolchain | None:
        return next((each for each in self.toolchains if task in each.commands), None)

    def command(self, task: Task) -> ProjectCommand | None:
        if (configured := getattr(self.config.settings.project, task)) is not None:
            text = configured.strip()
            return ProjectCommand(text, self.config.source(("project", task))) if text else None
        if toolchain := self.toolchain_for(task):
            file = os.path.relpath(toolchain.file, self.folders.root.resolve())
            return ProjectCommand(toolchain.commands[task], f"detected from {file}")
        return None

    def commands(self) -> dict[str, str | None]:
        """`project` in an expression."""
        return {task: (command := self.command(task)) and command.text for task in TASKS}

    def programs(self) -> list[Path]:
        """What goes first on PATH. Never a folder that came with the clone, which could hold a `git`."""
        return [folder for folder in self.folders.programs() if not _is_tracked(folder.parent)]

    def activated(self, inherited: Mapping[str, str]) -> dict[str, str]:
        programs, env = self.programs(), dict(inherited)
        env["PATH"] = os.pathsep.join([*map(str, programs), *os.get_exec_path(inherited)])
        if programs and programs[0].name == "bin":
            env["VIRTUAL_ENV"] = str(programs[0].parent)
        return env

    def variables(self) -> dict[str, str]:
        """Those of `project.env`. Raises `UsageError` if one needs a variable that is not set."""
        return {
            name: expand(value, "project.env") for name, value in self.config.settings.project.env.items()
        }


def _is_tracked(folder: Path) -> bool:
    argv = ["git", "-c", "core.fsmonitor=", "-c", "safe.bareRepository=explicit", "ls-files", "--"]
    with suppress(OSError):
        return bool(
            subprocess.run(
                [*argv, f":(icase,literal){folder.name}"], cwd=folder.parent, capture_output=True
            ).stdout
        )
    return False


def project_at(directory: Path, config: Config) -> Project:
    """In the user's own folder, outside a run."""
    root = next((each for each in (directory, *directory.parents) if (each / ".git").exists()), directory)
    return Project(Folders(directory, root, root), config)
