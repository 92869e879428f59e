"""Carries a change into the run that made it.

Only the difference is carried. Reading the files again would also bring in whatever else was
written to them meanwhile, which nobody has approved.
"""

from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from mewcode.config.loader import Config
from mewcode.config.rules import parse_rule
from mewcode.config.settings import settings_parts
from mewcode.engine.run import Run
from mewcode_steps.features.harness.change import Reloaded
from mewcode_steps.features.harness.strictness import differences
from mewcode_steps.features.hooks.settings import HookKeys
from mewcode_steps.permissions.grants import withdraw_saved

ModelT = TypeVar("ModelT", bound=BaseModel)
# These are read at each use. The rest went into clients, servers and sandboxes that are running.
_AT_ONCE = (
    "permissions",
    "permission_mode",
    "hooks",
    "rate_limit",
    "subagents.max_depth",
    "allow_self_modification",
)


def take_effect(run: Run, configs: Reloaded) -> str:
    """Returns when the change holds, as a sentence."""
    changed = list(differences(configs.before.settings, configs.after.settings))
    now = [each for each in changed if each[0] in _AT_ONCE or each[0].split(".")[0] in _AT_ONCE]
    for key, old, new in now:
        run.config = _carried(run.config, configs.after, tuple(key.split(".")), old, new)
        if key == "permissions.allow":
            withdraw_saved(run, [str(parse_rule(rule)) for rule in old if rule not in new])
    if len(now) < len(changed):
        return "It takes effect at the next run or resume."
    if any(key == "permission_mode" for key, _, _ in now):
        if chosen := run.options.get("permission_mode"):
            return f"It takes effect at the next run: this one was put in {chosen} mode, and stays so."
        return "It holds from now on, except in phases that set their own mode."
    return "It holds from now on, in this run too."


def _carried(config: Config, after: Config, location: tuple[str, ...], old: Any, new: Any) -> Config:
    origins = dict(config.origins)
    if any(location in part.added_up for part in settings_parts()):
        present = HookKeys.of(config.settings).hooks if location == ("hooks",) else _rules(config, location)
        known = {repr(item): config.origins.get((*location, at)) for at, item in enumerate(present)}
        known |= {repr(item): after.origins.get((*location, at)) for at, item in enumerate(new)}
        kept = [item for item in present if item in new or item not in old]
        new = kept + [item for item in new if item not in old and item not in kept]
        origins |= {(*location, at): origin for at, item in enumerate(new) if (origin := known[repr(item)])}
    return replace(config, settings=_with(config.settings, location, new), origins=origins)


def _rules(config: Config, location: tuple[str, ...]) -> list[Any]:
    return list(getattr(config.settings.permissions, location[1]))


def _with(model: ModelT, location: tuple[str, ...], value: Any) -> ModelT:
    name, rest = location[0], location[1:]
    return model.model_copy(update={name: _with(getattr(model, name), rest, value) if rest else value})
