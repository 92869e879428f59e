"""Where other coding agents keep what people have set up, and what MewCode takes from their settings.

Files that also hold credentials or histories, such as `~/.claude.json`, are never opened.
"""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mewcode.base.errors import InvalidFile, Problem
from mewcode.config.gates import Gated
from mewcode.config.settings import Borrowed, settings_parts
from mewcode.config.trust import Trust, trusted_by_environment
from mewcode.files.document import Document
from mewcode.files.model import plain_data
from mewcode.files.text import read_text
from mewcode.files.yaml_file import parse_document

Sort = Literal["skills", "agents", "commands", "rules", "instructions", "settings"]
# An earlier one wins a name.
IN_PROJECT: dict[Sort, tuple[str, ...]] = {
    "skills": (".agents/skills", ".claude/skills", ".cursor/skills", ".codex/skills", ".github/skills"),
    "agents": (".claude/agents", ".cursor/agents", ".github/agents"),
    "commands": (".claude/commands", ".cursor/commands"),
    "rules": (".claude/rules", ".cursor/rules", ".github/instructions"),
    "instructions": (".cursorrules", ".github/copilot-instructions.md"),
    "settings": (
        ".claude/settings.local.json",
        ".claude/settings.json",
        ".mcp.json",
        ".cursor/mcp.json",
        ".vscode/mcp.json",
        ".codex/config.toml",
        ".gemini/settings.json",
    ),
}
IN_HOME: dict[Sort, tuple[str, ...]] = {
    "skills": (".agents/skills", ".claude/skills", ".cursor/skills", ".codex/skills"),
    "agents": (".claude/agents", ".cursor/agents"),
    "commands": (".claude/commands", ".cursor/commands", ".codex/prompts"),
    "rules": (".claude/rules",),
    "instructions": (".claude/CLAUDE.md", ".codex/AGENTS.md", ".gemini/GEMINI.md"),
    "settings": (".claude/settings.json", ".cursor/mcp.json", ".codex/config.toml", ".gemini/settings.json"),
}
# Editors allow comments and tabs in these files.
_BESIDE_JSON = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/|\t', re.DOTALL)


def home_folder() -> Path:
    return Path(os.path.realpath(os.path.expanduser("~")))


def in_home(sort: Sort) -> list[Path]:
    return [home_folder() / name for name in IN_HOME[sort] if os.path.lexists(home_folder() / name)]


def in_project(sort: Sort, root: Path) -> list[Path]:
    names = () if root == home_folder() else IN_PROJECT[sort]
    return [root / name for name in names if os.path.lexists(root / name)]


def label(path: Path, root: Path) -> str:
    if path.is_relative_to(root) and root != home_folder():
        return str(path.relative_to(root))
    return f"~/{path.relative_to(home_folder())}" if path.is_relative_to(home_folder()) else str(path)


@dataclass(frozen=True)
class OtherSetting:
    document: Document
    borrowed: Borrowed
    is_users: bool
    is_in_force: bool

    @property
    def gated(self) -> Gated:
        """As written, so that trust does not depend on how it is translated."""
        value = self.document.data
        for step in self.borrowed.where:
            value = value[step]
        name = ".".join(each for each in self.borrowed.where if isinstance(each, str))
        return Gated(Path(self.document.name), name, value)


@dataclass
class OtherSettings:
    """Each entry is trusted by itself, since other agents add to these files all day."""

    root: Path
    entries: list[OtherSetting] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    @property
    def waiting(self) -> list[OtherSetting]:
        return [each for each in self.entries if each.borrowed.location and not each.is_in_force]

    @property
    def notice(self) -> str:
        files = dict.fromkeys(label(Path(each.document.name), self.root) for each in self.waiting)
        names = ", ".join(files)
        return names and f"Allow rules or MCP servers in {names} wait for you to run: mewcode trust"

    def vouch(self) -> None:
        """What lies in the home folder is accepted once for all projects."""
        for folder, is_users in ((self.root, False), (home_folder(), True)):
            if items := [each.gated for each in self.waiting if each.is_users == is_users]:
                Trust(folder).vouch(items)


def read_other_settings(trust: Trust) -> OtherSettings:
    """The project's first. No fault in another agent's file stops MewCode."""
    found = OtherSettings(trust.root)
    for files, is_users in ((in_project("settings", trust.root), False), (in_home("settings"), True)):
        record = Trust(home_folder()) if is_users and files else trust
        for file in files:
            try:
                document = _read(file, None if is_users else trust.root)
            except InvalidFile as error:
                # Without its text, which may be a key.
                line = error.problems[0].line
                message = "is not valid, or links out of the project, so none of its rules or servers is used"
                found.warnings.append(Problem(str(file), message, line))
                continue
            for borrowed in _translated(document, is_users):
                entry = OtherSetting(document, borrowed, is_users, not borrowed.needs_trust)
                if borrowed.location and not entry.is_in_force:
                    is_trusted = trusted_by_environment() or record.is_own(entry.gated)
                    entry = OtherSetting(document, borrowed, is_users, is_trusted)
                found.entries.append(entry)
                if borrowed.is_urgent:
                    found.warnings.append(
                        Problem(str(file), borrowed.note, document.place(borrowed.where).line)
                    )
    return found


def _read(file: Path, confined_to: Path | None) -> Document:
    unusable = InvalidFile([Problem(str(file), "cannot be used")])
    if not os.path.isfile(file) or (confined_to and not file.resolve().is_relative_to(confined_to)):
        raise unusable
    text = read_text(file, str(file))
    if file.suffix == ".toml":
        import tomllib

        try:
            return Document(str(file), "", json.loads(json.dumps(tomllib.loads(text), default=str)))
        except (ValueError, RecursionError):
            raise unusable from None
    text = _BESIDE_JSON.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
    document = parse_document(text, str(file))
    document.data = plain_data(document.data) or {}
    if not isinstance(document.data, dict):
        raise unusable
    return document


def _translated(document: Document, is_users: bool) -> Iterator[Borrowed]:
    for key, value in document.data.items():
        found = [each for part in settings_parts() for each in part.borrow(key, value, is_users=is_users)]
        if not found and value and not key.startswith("$"):
            found = [Borrowed((key,))]
        yield from found
