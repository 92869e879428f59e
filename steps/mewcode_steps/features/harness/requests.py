"""Turns what an agent asks for into an edit of one settings file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mewcode.base.errors import MewError, suggest
from mewcode.config.gates import without_empty
from mewcode.config.rules import parse_rule
from mewcode_steps.features.harness.change import Edit, NothingToChange, SettingsChange
from mewcode_steps.features.harness.settings_files import SCOPES, Scope, SettingsFiles, as_list
from mewcode_steps.features.hooks.settings import HookKeys


class Requests:
    def __init__(self, directory: Path) -> None:
        self._files = SettingsFiles(directory)
        self._settings = self._files.config.settings

    def add_hook(self, hook: dict[str, Any], scope: Scope) -> SettingsChange:
        edit = Edit("hooks", "item", None, without_empty(hook))
        return self._files.change(f"Add the hook {hook.get('id')!r}", self._files.file(scope), edit)

    def remove_hook(self, name: str) -> SettingsChange:
        known = [hook.id for hook in HookKeys.of(self._settings).hooks]
        if name not in known:
            raise MewError(f"No hook {name!r} is in force. {suggest(name, known)}".strip())
        document, _ = self._files.config.origins["hooks", known.index(name)]
        file = Path(document.name)
        return self._without(f"Remove the hook {name!r}", "hooks", file, lambda h: str(h["id"]) == name)

    def add_rule(self, effect: str, rule: str, scope: Scope) -> SettingsChange:
        key, file = f"permissions.{effect}", self._files.file(scope)
        # A wider scope adds something, even if a narrower one has the rule.
        wider = [str(self._files.file(each)) for each in SCOPES[SCOPES.index(scope) :]]
        if holder := next((each for each in self._holders(effect, rule) if str(each) in wider), None):
            raise NothingToChange(f"Nothing was changed: {holder} has that rule already.")
        return self._files.change(f"Add the {effect} rule {rule}", file, Edit(key, "item", None, rule))

    def remove_rule(self, effect: str, rule: str) -> SettingsChange:
        key, holders = f"permissions.{effect}", self._holders(effect, rule)
        if not holders:
            hint = suggest(rule, getattr(self._settings.permissions, effect))
            raise MewError(f"The settings have no {effect} rule {rule} in force. {hint}".strip())
        summary = f"Remove the {effect} rule {rule}"
        if len(holders) > 1:
            summary = f"Remove one copy of the {effect} rule {rule}, which stays in force from {holders[0]}"
        change = self._without(summary, key, holders[-1], lambda each: str(parse_rule(each)) == rule)
        # Even a copy: the file that has the other may not be there for everyone.
        return replace(change, needs_person="This removes a deny rule") if effect == "deny" else change

    def set_value(self, key: str, value: Any, scope: Scope) -> SettingsChange:
        steps = key.split(".")
        if steps[0] == "hooks":
            raise MewError("Change hooks with AddHook and RemoveHook.")
        if steps[0] == "permissions" and key != "permissions.on_ask":
            raise MewError(
                "Change rules with AddPermissionRule and RemovePermissionRule. "
                "The only other key here is permissions.on_ask."
            )
        file = self._files.file(scope)
        if len(steps) == 2 and steps[0] in ("providers", "mcp_servers") and isinstance(value, dict):
            value = {"name": steps[1]} | value | {"name": steps[1]}
        old, new = self._files.value(file, key), without_empty(value)
        if old is None and new is None:
            raise MewError(f"{file} does not set {key}. Name the scope that does.")
        summary = f"Unset {key}" if new is None else f"Set {key}"
        return self._files.change(summary, file, Edit(key, "value", old, new))

    def _holders(self, effect: str, rule: str) -> list[Path]:
        """The file of each copy of the rule that is in force, the earliest first."""
        origins, rules = self._files.config.origins, getattr(self._settings.permissions, effect)
        places = [at for at, each in enumerate(rules) if str(parse_rule(each)) == rule]
        return [Path(origins["permissions", effect, at][0].name) for at in places]

    def _without(self, summary: str, key: str, file: Path, matches: Callable[[Any], bool]) -> SettingsChange:
        for item in filter(matches, as_list(self._files.value(file, key))):
            return self._files.change(summary, file, Edit(key, "item", item, None))
        raise MewError(f"That cannot be found under {key} in {file}. A person must make this change.")
