"""Puts an agent together from a phase's options, the installed tools and the installed features."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from mewcode.base.errors import PhaseFailure, UsageError
from mewcode.engine.context import Context
from mewcode_steps.agent.agent import ENVIRONMENT, Agent
from mewcode_steps.agent.answers import answer_in
from mewcode_steps.agent.attachments import read_attachments
from mewcode_steps.agent.installed import installed_features
from mewcode_steps.agent.loop import converse
from mewcode_steps.agent.model_choice import model_for, preferring
from mewcode_steps.agent.phase import AgentKind
from mewcode_steps.agent.roles import Role
from mewcode_steps.agent.shared_conversations import open_conversation
from mewcode_steps.agent.toolbox import declared, definition_of, installed_tools, narrow_tools
from mewcode_steps.models.messages import SHARED, Block, Text
from mewcode_steps.models.protocol import Prefix


async def ask_agent(
    phase: AgentKind,
    context: Context,
    prompt: str,
    *,
    brief: str = "",
    shared: str = "",
    directory: Path | None = None,
) -> dict[str, Any]:
    """Returns the answer's `text` and `output`. `shared` comes before the prompt, as it does for others."""
    async with assembled(phase, context, directory=directory) as agent:

        def blocks() -> list[Block]:
            attached = read_attachments(agent.options.attachments, agent.directory, agent.may_attach)
            return [
                *attached,
                *([Text(shared, SHARED)] if shared else []),
                Text(f"{prompt.strip()}\n\n{brief}".strip()),
            ]

        text = (await converse(agent, blocks)).text.strip()
    return answer_in(agent, text)


@asynccontextmanager
async def assembled(
    phase: AgentKind, context: Context, *, directory: Path | None = None
) -> AsyncIterator[Agent]:
    """A phase's agent, with its features set up and its conversation open."""
    phase, role = await cast_phase(phase, context) if phase.role else (phase, None)
    async with (
        equipped(phase, context, directory=directory, role=role) as agent,
        open_conversation(context, phase.conversation, lambda: prefix_of(agent, phase)) as conversation,
    ):
        agent.conversation = conversation
        yield agent


@asynccontextmanager
async def equipped(
    phase: AgentKind,
    context: Context,
    *,
    directory: Path | None = None,
    parent: Agent | None = None,
    role: Role | None = None,
) -> AsyncIterator[Agent]:
    """An agent that has no conversation yet. A child always has a `role`."""
    tools = installed_tools(phase, context.run.config.settings)
    wish = role.model if role else None
    model, phase = await model_for(phase, context, wish).measured(), preferring(phase, context, wish)
    agent = Agent(
        context,
        phase,
        model,
        tools,
        directory or context.workspace.directory,
        parent=parent,
        role=role or Role(),
    )
    features = sorted([*installed_features(), *context.run.host.features], key=lambda each: each.order)
    agent.features = [feature(agent) for feature in features]
    if role:
        narrow_tools(agent)
    async with AsyncExitStack() as stack:
        for feature in agent.features:
            await feature.setup()
            stack.push_async_callback(feature.close)
        if role:
            # Again, for the tools that features have added.
            narrow_tools(agent)
        yield agent


async def prefix_of(agent: Agent, phase: AgentKind) -> Prefix:
    sections = sorted([section for feature in agent.features for section in await feature.system_prompt()])
    tools, settings = declared(agent.tools, phase), agent.context.run.config.settings
    for other in agent.context.definition.phases.values():
        if isinstance(other, AgentKind) and other.id != phase.id and phase.shares_conversation_with(other):
            tools = declared(installed_tools(other, settings), other) | tools
    return Prefix(
        "\n\n".join(section.text for section in sections if section.order < ENVIRONMENT),
        "\n\n".join(section.text for section in sections if section.order >= ENVIRONMENT),
        tuple(definition_of(tool) for _, tool in sorted(tools.items())),
    )


async def cast_phase(phase: AgentKind, context: Context) -> tuple[AgentKind, Role]:
    """For a phase with `role`. What the phase itself says comes first, except that the role can narrow."""

    async def look_up() -> dict[str, Any]:
        try:
            found = (feature.find_role(str(phase.role), context) for feature in installed_features())
            return next(filter(None, found)).stored()
        except UsageError as error:
            raise PhaseFailure("configuration", str(error), keep_progress=True) from None

    stored = await context.journal.effect(context.path("role"), look_up)
    has_model = phase.model or context.option("model")
    role = Role(**stored | ({"model": None} if has_model else {}))
    changes: dict[str, Any] = {
        "system": f"{role.system}\n\n{phase.system or ''}".strip(),
        "effort": phase.effort or role.effort,
    }
    if role.max_turns and "max_turns" not in phase.model_fields_set:
        changes["max_turns"] = role.max_turns
    return phase.model_copy(update=changes), role
