"""Works out what an edit would do to a settings file, to the merged configuration and to trust."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from mewcode.base import paths
from mewcode.base.errors import InvalidFile, MewError
from mewcode.base.secrets import Secrets
from mewcode.config.loader import Config, load_config
from mewcode.config.settings import settings_parts
from mewcode.config.trust import Trust
from mewcode.config.writer import LOCAL_FILE
from mewcode.config.yaml_edits import appended, edited
from mewcode.files.document import Location
from mewcode.files.model import plain_data
from mewcode.files.text import read_text
from mewcode.files.yaml_file import parse_document
from mewcode_steps.features.harness.change import Edit, NothingToChange, Reloaded, SettingsChange, diff_of
from mewcode_steps.features.harness.credentials import holds_credential, masked
from mewcode_steps.features.harness.strictness import differences, not_tightened

Scope = Literal["local", "project", "user"]
SCOPES: tuple[Scope, ...] = ("local", "project", "user")


def text_of(file: Path) -> str | None:
    return read_text(file, str(file)) if os.path.lexists(file) else None


def as_list(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


class SettingsFiles:
    """One reading of a project's settings."""

    def __init__(self, directory: Path) -> None:
        self._trust = Trust(directory)
        self.config = _loaded(self._trust, "The configuration has a mistake that a person must correct")

    def file(self, scope: Scope) -> Path:
        if scope == "user":
            return paths.home() / "config.yaml"
        return self._trust.folder / (LOCAL_FILE if scope == "local" else "config.yaml")

    def value(self, file: Path, key: str) -> Any:
        """As that file has it."""
        return _find(parse_document(text_of(file) or "", str(file)).data, key)[1]

    def change(self, summary: str, file: Path, edit: Edit) -> SettingsChange:
        """Raises `MewError` unless the edit is valid, takes effect and can be undone."""
        secrets = self.config.secrets()
        if holds_credential(_under_its_key(edit.key, edit.new), secrets):
            raise MewError("That seems to hold a credential. Name a variable in its place, as ${NAME}.")
        before = text_of(file)
        after = applied(edit, before or "", file)
        change = rewritten(summary, file, before, after, self._trust, secrets)
        assert change.trust and change.configs
        if holds_credential(_under_its_key(edit.key, edit.old), secrets):
            raise MewError("What would go holds a credential, which the log cannot keep. Ask a person.")
        kept = {item.digest for item in change.trust[1].gated}
        if any(item.digest not in kept for item in self._trust.ignored):
            raise MewError(
                f"{edit.key} in {file} is ignored until a person runs `mewcode trust`, and changing it "
                "would trust the rest of it. Ask for that, or choose another scope."
            )
        old, new = self.config.settings, change.configs.after.settings
        changed = [key for key, _, _ in differences(old, new)]
        if not changed:
            raise self._no_effect(file, edit)
        if others := [key for key in changed if key.split(".")[0] != edit.key.split(".")[0]]:
            raise MewError(f"That would also change {', '.join(others)}. A person must make this change.")
        reason = ""
        if widened := not_tightened(old, new):
            reason = f"This change to {', '.join(widened)} is not known to only tighten"
        elif edit.of == "value" and _count_differences(edit.old, edit.new) > 1:
            # A later file may override one of them, and the merged settings would not show it.
            reason = "This changes several values at once"
        elif file.parent == paths.home():
            reason = "This changes the settings of every project"
        configs = Reloaded(self.config, change.configs.after)
        return replace(change, needs_person=reason, edit=edit, configs=configs)

    def _no_effect(self, file: Path, edit: Edit) -> MewError:
        location = _find(self.config.settings.model_dump(by_alias=True), edit.key)[0]
        source, order = self.config.source(location), [str(self.file(scope)) for scope in SCOPES]
        if source.rpartition(":")[0] in order[: order.index(str(file))]:
            return MewError(
                f"That would have no effect, since {source} overrides {edit.key}. Change it there."
            )
        return NothingToChange(f"Nothing was changed: {edit.key} has that value already.")


def _count_differences(old: Any, new: Any) -> int:
    if not (isinstance(old, dict) or isinstance(new, dict)):
        return int(old != new)
    before, after = (each if isinstance(each, dict) else {} for each in (old, new))
    return sum(_count_differences(before.get(key), after.get(key)) for key in before.keys() | after.keys())


def _loaded(trust: Trust, complaint: str) -> Config:
    try:
        return load_config(trust.root, trust)
    except InvalidFile as error:
        # Without the lines that errors quote, which may hold a key.
        faults = (f"{each.file}: {each.message} {each.hint}".strip() for each in error.problems[:10])
        raise MewError("\n".join([f"{complaint}. Nothing was written.", *faults])) from None


def rewritten(
    summary: str,
    file: Path,
    before: str | None,
    after: str | None,
    trust: Trust,
    secrets: Secrets,
    restored: Mapping[str, str] | None = None,
) -> SettingsChange:
    """Validates the whole configuration as it would be. An undo gives the `restored` standings."""
    if file.parent != paths.home() and (file.is_symlink() or file.parent.is_symlink()):
        raise MewError(f"{file} is behind a symbolic link. A person must make this change.")
    later, standings = trust.after_edit(file, after or "", restored)
    config = _loaded(later, "The configuration would not be valid")
    diff = secrets.redact_text(diff_of(file, masked(before, secrets), masked(after, secrets)))
    configs = Reloaded(config, config)
    return SettingsChange(summary, file, before, after, diff, "", None, configs, (trust, later), standings)


def applied(edit: Edit, text: str, file: Path) -> str:
    """Raises `MewError` if the file no longer has what the edit replaces."""
    name = str(file)
    location, present = _find(parse_document(text, name).data, edit.key)
    items = as_list(present)
    if present != edit.old if edit.of == "value" else edit.old is not None and edit.old not in items:
        raise MewError(f"{edit.key} in {file} has been edited since, and is left as it is.")
    if edit.of == "value":
        return _with_value(text, name, edit.key, location, edit.new)
    if edit.old is None:
        return appended(text, name, location, present, edit.new)
    index = (items.index(edit.old),) if isinstance(present, list) else ()
    return edited(text, name, (*location, *index), edit.new)


def _with_value(text: str, name: str, key: str, location: Location, value: Any) -> str:
    steps = key.split(".")
    is_field = _is_merged_by_name((steps[0],)) and len(steps) > 2
    if is_field and _find(parse_document(text, name).data, ".".join(steps[:2]))[1] is None:
        for step in reversed(steps[2:]):
            value = {step: value}
        location, value = location[:2], {"name": steps[1]} | value
    return edited(text, name, location, value)


def _find(data: Any, key: str) -> tuple[Location, Any]:
    """Where a dotted key is, or would be, and its value. Providers and servers go by name."""
    location: Location = ()
    for step in key.split("."):
        if _is_merged_by_name(location):
            names = [each.get("name") if isinstance(each, dict) else None for each in as_list(data)]
            index = names.index(step) if step in names else len(names)
            location, data = (*location, index), [*as_list(data), None][index]
        else:
            location, data = (*location, step), data.get(step) if isinstance(data, dict) else None
    return location, plain_data(data)


def _under_its_key(key: str, value: Any) -> dict[str, Any]:
    return {key.rpartition(".")[2]: value}


def _is_merged_by_name(location: Location) -> bool:
    return any(location in part.merged_by_name for part in settings_parts())
