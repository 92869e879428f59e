"""What `doctor` says of the files that people keep for other agents: what is used, and what is not."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import InvalidFile
from mewcode.config import other_agents
from mewcode.config.loader import Config
from mewcode.files.folders import MarkdownFolder
from mewcode_cli.chat.commands.custom import read_folder
from mewcode_steps.features.instructions.loader import Loader
from mewcode_steps.features.instructions.places import Places
from mewcode_steps.features.mcp.settings import McpKeys, McpServerSettings
from mewcode_steps.features.skills.manager import list_skills
from mewcode_steps.features.subagents.catalogue import DefinitionLibrary

Fact = tuple[Path, bool | None, str]
"""A file or folder; whether this of it is used, or None if it waits for trust; and the words."""
_NEVER_READ = {
    ".claude.json": "it also holds a login and histories. Copy its MCP servers to `mcp_servers`",
    ".claude/plugins": "plugins",
    ".claude/output-styles": "output styles",
    ".cursor/hooks.json": "hooks",
    ".codex/hooks.json": "hooks",
    ".codex/rules": "Codex's command rules",
    ".github/hooks": "hooks",
    ".github/prompts": "prompt files",
    ".gemini/commands": "commands in TOML",
    ".cursorignore": "use deny rules",
    ".windsurfrules": "include it from AGENTS.md",
    ".clinerules": "include it from AGENTS.md",
    "GEMINI.md": "include it from AGENTS.md",
}
MAX_NAMED = 12


def survey(directory: Path, config: Config) -> Iterator[tuple[bool, str, str]]:
    """For each place, a line of what is used and a line of what is not."""
    root = config.borrowed.root
    if not config.settings.other_agents:
        yield True, "other agents", "their files are not read, as `other_agents` is false"
        return
    grouped = defaultdict[tuple[Path, bool | None], Counter[str]](Counter)
    for source in (_skills, _agents, _commands, _instructions, _settings):
        for place, is_used, words in source(directory, config):
            grouped[place, is_used][words] += 1
    for folder in dict.fromkeys((root, other_agents.home_folder())):
        for name, what in _NEVER_READ.items():
            if os.path.lexists(folder / name):
                grouped[folder / name, False][what] += 1
    for (place, is_used), counts in grouped.items():
        items = [words if count == 1 else f"{words} ({count})" for words, count in counts.items()]
        if is_used and len(items) > MAX_NAMED:
            items[MAX_NAMED:] = [f"{len(items) - MAX_NAMED} more"]
        words = f"uses {', '.join(items)}" if is_used else f"not acted on: {'; '.join(items)}"
        if is_used is None:
            words = f"waits for `mewcode trust`: {', '.join(items)}"
        yield bool(is_used), other_agents.label(place, root), words


def _places(sort: other_agents.Sort, config: Config) -> list[Path]:
    return [*other_agents.in_project(sort, config.borrowed.root), *other_agents.in_home(sort)]


def _skills(directory: Path, config: Config) -> Iterator[Fact]:
    library = list_skills(directory, with_others=True)
    for place in _places("skills", config):
        for skill in (each for each in library.skills.values() if each.file.is_relative_to(place)):
            yield place, True, skill.name
            yield from ((place, False, f"in {skill.name}, {each}") for each in skill.warnings)
        if hidden := [each.name for each in library.overridden if each.file.is_relative_to(place)]:
            yield place, False, f"{', '.join(hidden)}, as skills of those names come first"
        yield from ((place, False, each.error) for each in library.broken if each.path.is_relative_to(place))


def _agents(directory: Path, config: Config) -> Iterator[Fact]:
    problems: list[str] = []
    found = DefinitionLibrary(directory, config.settings, problems.append).current().agents.values()
    for place in _places("agents", config):
        used = [each for each in found if each.file.is_relative_to(place)]
        for definition, _, _ in used:
            yield place, True, definition.name
            if definition.ignored:
                yield place, False, f"{', '.join(definition.ignored)} of {definition.name}"
        yield from ((place, False, each) for each in problems if str(place) in each)
        for file in MarkdownFolder(place, follows_links=False, max_depth=2).files():
            is_known = any(each.file == file for each in used) or any(str(file) in e for e in problems)
            if not is_known and file.stem.lower() != "readme":
                yield place, False, f"{file.name}, as another of its name wins"


def _commands(directory: Path, config: Config) -> Iterator[Fact]:
    root = config.borrowed.root
    for place in _places("commands", config):
        for found in read_folder(place, None if place in other_agents.in_home("commands") else root):
            if isinstance(found, InvalidFile):
                yield place, False, str(found)
                continue
            yield place, True, f"/{found.name}"
            yield from ((place, False, f"`{key}` in a command") for key in found.ignored)


def _instructions(directory: Path, config: Config) -> Iterator[Fact]:
    root, problems = config.borrowed.root, list[str]()
    loader = Loader(Places(paths.home(), root, directory.resolve(), with_others=True), problems.append)
    sources = {each.path: each for each in loader.starting_sources()}
    loader.at_start()
    usual = [root / name for name in ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")]
    for place in (
        *filter(os.path.lexists, usual),
        *_places("instructions", config),
        *_places("rules", config),
    ):
        own = [each for path, each in sources.items() if path.is_relative_to(place)]
        faults = [each for each in problems if loader.places.label(place) in each]
        for source in own:
            if source.is_conditional and source.rule and not source.rule.globs:
                yield place, False, f"{source.path.name}, which has no globs or description. Attach it with @"
            else:
                yield place, True, source.path.name if source.rule else "its instructions"
        yield from ((place, False, each) for each in faults)
        if not (own or faults or place.is_dir()):
            yield place, False, f"MewCode's own file stands in its place. Add `@{place.name}` to that"


def _settings(directory: Path, config: Config) -> Iterator[Fact]:
    servers = {each.name: each for each in McpKeys.of(config.settings).mcp_servers}
    for entry in config.borrowed.entries:
        file, found = Path(entry.document.name), entry.borrowed
        theirs = found.values[0] if found.location == ("mcp_servers",) else None
        used = servers.pop(theirs["name"], None) if theirs and entry.is_in_force else None
        if theirs and entry.is_in_force and not (used and used.enabled and _is_same(used, theirs)):
            yield file, False, f"the server {found.where[1]}, which is disabled or defined elsewhere too"
        elif found.location:
            what = (
                f"{found.where[1]} rules"
                if found.where[0] == "permissions"
                else f"the server {found.where[1]}"
            )
            yield file, entry.is_in_force or None, what
        if found.note or not found.location:
            yield file, False, found.note or ".".join(map(str, found.where))


def _is_same(used: McpServerSettings, theirs: dict[str, Any]) -> bool:
    other = McpServerSettings.model_validate(theirs)
    return (used.command, used.args, used.url) == (other.command, other.args, other.url)
