"""Finds the agent phase that the person talks with, whatever the workflow calls it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from mewcode.base.errors import PhaseFailure, UsageError
from mewcode.engine.context import Context
from mewcode.expressions.fields import fill, held_back
from mewcode_cli.chat.chat import Chat
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.phase import AgentKind

if TYPE_CHECKING:
    from mewcode_steps.agent.agent import Agent


@dataclass
class Partner:
    phase: AgentKind | None
    agent: "Agent | None" = None
    """The phase's latest agent in this session, which may have ended."""

    @staticmethod
    def of(context: Context) -> "Partner":
        return context.run.shared("the chat's partner", lambda: Partner(_first_partner(context)))

    def follow(self, agent: "Agent") -> None:
        options = agent.options
        if self.phase and isinstance(options, AgentKind) and options.id == self.phase.id:
            self.phase, self.agent = options, agent


def partner_phase(chat: Chat) -> AgentKind | None:
    """With its options rendered. Its prompt may not be."""
    return Partner.of(chat.context).phase


def require_partner(chat: Chat) -> AgentKind:
    if phase := partner_phase(chat):
        return phase
    raise UsageError("This workflow has no agent phase with a `conversation`. Give one `conversation: main`.")


def _first_partner(context: Context) -> AgentKind | None:
    phases = context.definition.phases.values()
    talkers = [each for each in phases if isinstance(each, AgentKind) and each.conversation]
    phase = min(talkers, key=lambda each: each.read_only, default=None)
    if phase is None:
        return None
    values = {name: getattr(phase, name) for name in AgentOptions.model_fields}
    rendered = {name: _rendered(name, value, context) for name, value in values.items() if held_back(value)}
    return phase.model_copy(update=rendered)


def _rendered(name: str, value: Any, context: Context) -> Any:
    """An option that depends on other phases has its default until the phase has run."""
    with suppress(PhaseFailure, ValidationError):
        if all(reference[0] in context.names for each in held_back(value) for reference in each.references):
            filled = fill(value, lambda template: template.evaluate(dict(context.names)))
            return getattr(AgentOptions.model_validate({name: filled}), name)
    return AgentOptions.model_fields[name].get_default(call_default_factory=True)
