"""What an agent takes from a definition. It is journaled, so that an edit changes no work in progress."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mewcode.base.errors import PhaseFailure, UsageError
from mewcode.config.rules import parse_rule
from mewcode.engine.context import Context
from mewcode_steps.agent.permissions import Limits, Mode
from mewcode_steps.features.subagents.catalogue import Found, catalogue_of
from mewcode_steps.models.protocol import Effort

if TYPE_CHECKING:
    from mewcode_steps.agent.phase import AgentKind


@dataclass(frozen=True)
class Role:
    name: str = ""
    system: str = ""
    model: str | None = None
    mode: Mode | None = None
    tools: Sequence[str] | None = None
    deny: Sequence[str] = ()
    max_turns: int | None = None
    effort: Effort | None = None
    skills: Sequence[str] = ()

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    def limits(self) -> Limits:
        # Patterns among the tools are held by `Skills`, which reads them as it reads a skill's.
        tools = None if self.tools is None else tuple(each.partition("(")[0] for each in self.tools)
        deny = tuple(parse_rule(rule, f"the definition of {self.name}") for rule in self.deny)
        return Limits(self.mode, tools, deny)


def role_from(found: Found, context: Context) -> Role:
    definition = found.definition
    return Role(
        definition.name,
        definition.prompt,
        _usable(definition.model, found.file, context),
        definition.permission_mode,
        definition.tools,
        definition.disallowed_tools,
        definition.max_turns,
        definition.effort,
        definition.skills,
    )


def _usable(model: str | None, file: Path, context: Context) -> str | None:
    """A file that was written for another tool may name a model that is not set up here."""
    from mewcode_steps.agent.model_choice import model_for
    from mewcode_steps.agent.options import AgentOptions

    try:
        if model not in (None, "fast", "strong"):
            model_for(AgentOptions.model_construct(model=model), context, model)
    except PhaseFailure as failure:
        context.run.notify("", "warning", f"{file}: the model '{model}' is ignored. {failure}", once=True)
        return None
    return model


async def cast_phase(phase: "AgentKind", context: Context) -> tuple["AgentKind", Role]:
    """For a phase with `role`. What the phase itself says comes first, except that the role can narrow."""

    async def look_up() -> dict[str, Any]:
        try:
            return role_from(catalogue_of(context.run).find(str(phase.role)), context).stored()
        except UsageError as error:
            raise PhaseFailure("configuration", str(error), keep_progress=True) from None

    stored = await context.journal.effect(context.path("role"), look_up)
    has_model = phase.model or context.run.options.get("model")
    role = Role(**stored | ({"model": None} if has_model else {}))
    changes: dict[str, Any] = {
        "system": f"{role.system}\n\n{phase.system or ''}".strip(),
        "effort": phase.effort or role.effort,
    }
    if role.max_turns and "max_turns" not in phase.model_fields_set:
        changes["max_turns"] = role.max_turns
    return phase.model_copy(update=changes), role
