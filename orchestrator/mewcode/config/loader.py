"""Merges the configuration files, and remembers where each value came from."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import ValidationError

from mewcode.base import paths, plugins
from mewcode.base.errors import InvalidFile, Problem, suggest
from mewcode.base.secrets import CREDENTIAL_VARIABLES, OTLP_HEADER_VARIABLES, Secrets
from mewcode.config.cluster import DATABASE_VARIABLE
from mewcode.config.gates import LEFT_OUT, without_empty
from mewcode.config.other_agents import OtherSettings, read_other_settings
from mewcode.config.rules import UNSANDBOXED, parse_rule
from mewcode.config.settings import Settings, all_settings, settings_parts
from mewcode.config.trust import CONFIG_FILES, Trust
from mewcode.config.variables import VARIABLE
from mewcode.files.document import Document, Location
from mewcode.files.redaction import sounds_secret
from mewcode.files.validation import Finding, explain
from mewcode.files.yaml_file import read_document

Origin = tuple[Document, Location]


@dataclass(frozen=True)
class Config:
    settings: Settings
    origins: dict[Location, Origin] = field(default_factory=dict)
    warnings: tuple[Problem, ...] = ()
    notice: str = ""
    """What is ignored because the project is not trusted."""
    guards_lapsed: bool = False
    """The user trusted hooks that guard tool calls, and a change since has turned them off."""
    borrowed: OtherSettings = field(default_factory=lambda: OtherSettings(Path()))
    found_secrets: dict[str, str] = field(default_factory=dict, repr=False, compare=False)
    """By name, those that a preflight got from another program. The run hides them from its start."""

    @cached_property
    def guarded_files(self) -> tuple[Path, ...]:
        """Other agents' files whose rules forbid something, which an agent must not edit away."""
        strict = (each for each in self.borrowed.entries if not each.borrowed.needs_trust)
        return tuple(dict.fromkeys(Path(each.document.name) for each in strict))

    def source(self, location: Location) -> str:
        """`file:line`, or `default`."""
        if location not in self.origins:
            return "default"
        document, where = self.origins[location]
        return f"{document.name}:{document.place(where).line}"

    def secrets(self) -> Secrets:
        variables, literal = set(CREDENTIAL_VARIABLES), dict(self.found_secrets)
        # The scheduler names the variables of its environment file here.
        variables.update(os.environ.get("MEWCODE_SECRETS", "").split())
        keys = {f"{provider.name}.api_key": provider.api_key for provider in self.settings.providers}
        for provider in self.settings.providers:
            for header, value in provider.headers.items():
                if sounds_secret(header) or VARIABLE.search(value):
                    keys[f"{provider.name}.{header}"] = value if "${" in value else value.rpartition(" ")[2]
        keys["cluster.temporal.api_key"] = self.settings.cluster.temporal.api_key
        for url in filter(None, (self.settings.cluster.database_url, os.environ.get(DATABASE_VARIABLE))):
            from mewcode.config.database import passwords_in

            variables.update([DATABASE_VARIABLE, "PGPASSWORD", *VARIABLE.findall(url)])
            for password in passwords_in(VARIABLE.sub(lambda named: os.environ.get(named[1], ""), url)):
                literal[f"database_password_{len(literal) + 1}"] = password
        for name, key in (keys | {"github.token": self.settings.github.token}).items():
            if named := VARIABLE.findall(key or ""):
                variables.update(named)
            elif key:
                literal[name] = key
        for part in settings_parts():
            variables.update(part.secret_variables(part.of(self.settings)))
            literal.update(part.written_secrets(part.of(self.settings)))
        for name in filter(os.environ.get, OTLP_HEADER_VARIABLES):
            variables.add(name)
            for header, _, value in (each.partition("=") for each in os.environ[name].split(",")):
                if sounds_secret(header):
                    literal[f"{name}.{header.strip()}"] = unquote(value).strip().rpartition(" ")[2]
        return Secrets(literal, variables)


def config_files(directory: Path) -> list[Path]:
    project = paths.project_root(directory.resolve()) / paths.PROJECT_FOLDER
    return list(dict.fromkeys([paths.home() / "config.yaml", *(project / name for name in CONFIG_FILES)]))


def load_config(directory: Path, trust: Trust | None = None) -> Config:
    merger, all_read, trust = _Merger(), True, trust or Trust(directory)
    for path in filter(trust.has, config_files(directory)):
        is_users, earlier = path.parent == paths.home() or trust.is_users_folder, len(merger.problems)
        try:
            document = read_document(path) if is_users and path != trust.drafted else trust.read(path)
            document.data = without_empty(document.data)
            merger.add(document, document.data if is_users else trust.settings_in_force(path))
        except InvalidFile as error:
            merger.problems += error.problems
            all_read = False
        if merger.problems[earlier:] and not is_users and os.path.realpath(path) != str(path):
            # An error quotes its line, and a checkout can link to any file of the user's.
            message = f"links to {os.path.realpath(path)}, which does not hold valid settings"
            raise InvalidFile([Problem(str(path), message, hint="Correct that file, or remove the link.")])
    borrowed = OtherSettings(trust.root)
    if not merger.problems and all_settings().model_validate(merger.only("other_agents")).other_agents:
        merger.borrow(borrowed := read_other_settings(trust))
    try:
        settings = all_settings().model_validate(merger.data)
    except ValidationError as error:
        # What seems to be missing may stand in the file that could not be read.
        raise InvalidFile([*merger.problems, *(merger.locate(error) if all_read else ())]) from None
    warnings = (*merger.warnings, *borrowed.warnings, *map(merger.place, _idle_rules(settings)))
    config = Config(settings, merger.origins, warnings, trust.notice, trust.guards_lapsed, borrowed)
    for part in settings_parts() if all_read else ():
        merger.problems += map(merger.place, part.faults(part.of(settings), config.source))
    if merger.problems:
        raise InvalidFile(merger.problems)
    return config


def _idle_rules(settings: Settings) -> Iterator[Finding]:
    for verdict in ("allow", "ask", "deny"):
        for index, text in enumerate(getattr(settings.permissions, verdict)):
            tool, known = parse_rule(text).tool, plugins.names("mewcode.tools")
            if tool not in (*known, UNSANDBOXED, "ExitPlanMode") and not re.search(r"^mcp__|\*", tool):
                hint = close if (close := suggest(tool, known)).startswith("Did") else ""
                yield Finding(("permissions", verdict, index), f"no installed tool is called {tool}", hint)


class _Merger:
    def __init__(self) -> None:
        self.data: dict[str, Any] = {}
        self.origins: dict[Location, Origin] = {}
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []
        self._by_name = {each for part in settings_parts() for each in part.merged_by_name}
        self._added_up = {each for part in settings_parts() for each in part.added_up}

    def add(self, document: Document, in_force: Any) -> None:
        """The whole document is checked, so that a misspelt deny rule is not just ignored."""
        self.problems += document.problems
        self.warnings += document.warnings
        if isinstance(document.data, dict):
            self._check_alone(document)
            self.data = self._merge(self.data, in_force, (), (document, ()))
        elif document.data is not None:
            self.problems.append(document.problem((), "the file must be a mapping of keys to values"))

    def only(self, key: str) -> dict[str, Any]:
        return {key: self.data[key]} if key in self.data else {}

    def borrow(self, other: OtherSettings) -> None:
        """After our own files. An entry of ours with the same name wins, or amends theirs."""
        for entry in sorted(other.entries, key=lambda each: not each.is_in_force):
            if not entry.borrowed.location:
                continue
            location, origin = entry.borrowed.location, (entry.document, entry.borrowed.where)
            holder: Any = self.data
            for step in location[:-1]:
                holder = holder.setdefault(step, {})
            items = holder.setdefault(location[-1], [])
            for value in entry.borrowed.values:
                slot = _slot_by_name(items, value)
                if slot < len(items):
                    for part in settings_parts():
                        items[slot] = part.amended(
                            location, items[slot], value if entry.is_in_force else None
                        )
                elif entry.is_in_force and value not in items:
                    items.append(self._merge(None, value, (*location, slot), origin))

    def _check_alone(self, document: Document) -> None:
        """A later file must not hide a mistake. Only missing keys may be made up for."""
        try:
            all_settings().model_validate(document.data)
        except ValidationError as error:
            for each in explain(all_settings(), error):
                if not each.is_missing_key:
                    self.problems.append(document.problem(each.location, each.message, each.hint))

    def _merge(self, old: Any, new: Any, location: Location, origin: Origin) -> Any:
        document, where = origin
        self.origins[location] = origin
        if isinstance(new, dict):
            merged = dict(old) if isinstance(old, dict) else {}
            for key, value in new.items():
                merged[key] = self._merge(merged.get(key), value, (*location, key), (document, (*where, key)))
            return merged
        if location in self._added_up and isinstance(new, str):
            new = [new]
        if not isinstance(new, list):
            return new
        items = list(old) if isinstance(old, list) and location in self._by_name | self._added_up else []
        seen: set[int] = set()
        for index, item in enumerate(new):
            if item is LEFT_OUT:
                continue
            slot = _slot_by_name(items, item) if location in self._by_name else len(items)
            if slot in seen:
                message = f"'{item['name']}' is defined twice in this file"
                self.problems.append(document.problem((*where, index), message, "Rename one of them."))
            seen.add(slot)
            if slot == len(items):
                items.append(None)
            if any(part.replaces(location, items[slot], item) for part in settings_parts()):
                items[slot] = None
            items[slot] = self._merge(items[slot], item, (*location, slot), (document, (*where, index)))
        return items

    def locate(self, error: ValidationError) -> Iterator[Problem]:
        # The others were reported by the check of their own file.
        return (
            self.place(each)
            for each in explain(all_settings(), error)
            if each.is_missing_key or not self.problems
        )

    def place(self, finding: Finding) -> Problem:
        location = finding.location
        while location not in self.origins:
            location = location[:-1]
        document, where = self.origins[location]
        return document.problem(where, finding.message, finding.hint)


def _slot_by_name(items: list[Any], item: Any) -> int:
    names = [each.get("name") if isinstance(each, dict) else None for each in items]
    name = item.get("name") if isinstance(item, dict) else None
    return names.index(name) if name is not None and name in names else len(items)
