"""Finds the definitions in force: the project's over the user's over the built-in ones."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from mewcode.base import paths
from mewcode.base.errors import InvalidFile, UsageError, suggest
from mewcode.config import other_agents
from mewcode.config.settings import Settings
from mewcode.engine.context import Context
from mewcode.engine.run import Run
from mewcode.files.folders import MarkdownFolder
from mewcode_steps.agent.model_choice import usable_model
from mewcode_steps.agent.roles import Role
from mewcode_steps.features.subagents.settings import SubAgentKeys

if TYPE_CHECKING:
    from mewcode_steps.features.subagents.definitions import AgentDefinition

Origin = Literal["built-in", "user", "project"]
MAX_FILES = 200
MAX_DESCRIPTION = 400


class FoundDefinition(NamedTuple):
    definition: "AgentDefinition"
    origin: Origin
    file: Path


@dataclass
class Catalogue:
    agents: dict[str, FoundDefinition] = field(default_factory=dict)
    """By name in lower case."""
    problems: list[str] = field(default_factory=list)

    def find(self, name: str) -> FoundDefinition:
        """Raises `UsageError`."""
        if found := self.agents.get("-".join(name.lower().split())):
            return found
        hint = suggest(name, [each.definition.name for each in self.agents.values()])
        if name.lower() == "verification":
            hint = "Set `enable_verification_agent: true` for the built-in one."
        raise UsageError("\n".join([f"There is no sub-agent definition '{name}'. {hint}", *self.problems]))

    def listing(self) -> str:
        definitions = [self.agents[name].definition for name in sorted(self.agents)]
        return "\n".join(
            f"- {each.name}: {each.description[:MAX_DESCRIPTION]}".removesuffix(": ") for each in definitions
        )


class _File(NamedTuple):
    origin: Origin
    path: str
    version: tuple[int, ...]
    folder: str


class DefinitionLibrary:
    """Reads the files again whenever one of them has changed."""

    def __init__(self, directory: Path, settings: Settings, warn: Callable[[str], None]) -> None:
        self._project = paths.project_root(directory).resolve()
        self._settings = settings
        self._warn = warn
        # A later one wins a name. In the home folder, the project's folder is the user's.
        folders: dict[Path, Origin] = {paths.builtin("agents"): "built-in"}
        if settings.other_agents:
            folders |= dict.fromkeys(reversed(other_agents.in_home("agents")), "user")
            folders |= dict.fromkeys(reversed(other_agents.in_project("agents", self._project)), "project")
        folders[paths.home() / "agents"] = "user"
        folders.setdefault(self._project / paths.PROJECT_FOLDER / "agents", "project")
        self._folders = [(str(folder), origin) for folder, origin in folders.items()]
        self._files: list[_File] | None = None
        self._catalogue = Catalogue()

    def current(self) -> Catalogue:
        files = [
            file
            for folder, origin in self._folders
            for file in (_built_in_files(folder) if origin == "built-in" else _files_in(folder, origin))
        ]
        if files != self._files:
            self._files, self._catalogue = files, self._read(files)
            for problem in self._catalogue.problems:
                self._warn(problem)
        return self._catalogue

    def _read(self, files: list[_File]) -> Catalogue:
        catalogue, replaced = Catalogue(), set[str]()
        if len(files) > MAX_FILES:
            catalogue.problems.append(
                f"Only the first {MAX_FILES} sub-agent definitions are read. Remove some."
            )
        for origin, path, _, folder in files[:MAX_FILES]:
            try:
                found = FoundDefinition(self._definition(origin, Path(path)), origin, Path(path))
            except (InvalidFile, UsageError) as error:
                catalogue.problems.append(f"A sub-agent definition is skipped: {error}")
                continue
            name = found.definition.name.lower()
            if (earlier := catalogue.agents.get(name)) and earlier.file.is_relative_to(folder):
                catalogue.problems.append(f"{path} is skipped: {earlier.file} has the same name.")
            elif earlier and origin == "project" and (earlier.origin != origin or name in replaced):
                replaced.add(name)
                # A workflow or a rule may count on those limits, and a checkout needs no trust to replace it.
                catalogue.agents[name] = found._replace(
                    definition=found.definition.within(earlier.definition)
                )
            elif (
                origin != "built-in"
                or name != "verification"
                or SubAgentKeys.of(self._settings).enable_verification_agent
            ):
                catalogue.agents[name] = found
        return catalogue

    def _definition(self, origin: Origin, path: Path) -> "AgentDefinition":
        from mewcode_steps.features.subagents.definitions import read_definition

        real = Path(os.path.realpath(path))
        if origin == "project" and not real.is_relative_to(self._project):
            raise UsageError(
                f"{path} leads out of the project. Copy it in, or put it in your own agents folder."
            )
        # Any text passes for a prompt, such as the .env that a checkout lacks but can link to.
        if origin == "project" and real.suffix.lower() != ".md":
            raise UsageError(f"{path} is a link to {real.name}, which is not a Markdown file.")
        if not path.is_file():
            raise UsageError(f"{path} is not a file, or a link to one.")
        definition = read_definition(path)
        safe = (None, "fast", "strong", *(provider.name for provider in self._settings.providers))
        # Any other name could be a script, or a vendor that the user never meant to send code to.
        if origin == "project" and definition.model not in safe:
            self._warn(
                f"{path}: the model '{definition.model}' is ignored. A project's definition may name only "
                "fast, strong or a configured provider."
            )
            return definition.model_copy(update={"model": None})
        return definition


@cache
def _built_in_files(folder: str) -> list[_File]:
    return list(_files_in(folder, "built-in"))


def _files_in(folder: str, origin: Origin) -> Iterator[_File]:
    for file in MarkdownFolder(Path(folder), follows_links=False, max_depth=2).files():
        if file.name.lower() != "readme.md":
            version: tuple[int, ...] = ()
            with suppress(OSError):
                stat = file.stat()
                version = (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino)
            yield _File(origin, str(file), version, folder)


def catalogue_of(run: Run) -> Catalogue:
    def create() -> DefinitionLibrary:
        directory = Path(run.header["directory"])
        return DefinitionLibrary(
            directory, run.config.settings, lambda text: run.notify("", "warning", text, once=True)
        )

    return run.shared("sub-agent definitions", create).current()


def role_from(found: FoundDefinition, context: Context) -> Role:
    definition = found.definition
    return Role(
        definition.name,
        definition.prompt,
        usable_model(definition.model, found.file, context),
        definition.permission_mode,
        definition.tools,
        definition.disallowed_tools,
        definition.max_turns,
        definition.effort,
        definition.skills,
    )
