"""Puts an agent together from a phase's options, the installed tools and the installed features."""

from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from mewcode.engine.context import Context
from mewcode_steps.agent.agent import ENVIRONMENT, Agent
from mewcode_steps.agent.attachments import read_attachments
from mewcode_steps.agent.features.structured_output import parse_reply
from mewcode_steps.agent.installed_features import installed_features
from mewcode_steps.agent.loop import converse
from mewcode_steps.agent.messages import Block, Text
from mewcode_steps.agent.model import Prefix
from mewcode_steps.agent.phase import AgentKind
from mewcode_steps.agent.routing.choosing import model_for
from mewcode_steps.agent.sharing import open_conversation
from mewcode_steps.agent.toolbox import declared, definition_of, installed_tools


async def ask_agent(
    phase: AgentKind,
    context: Context,
    prompt: str,
    *,
    brief: str = "",
    directory: Path | None = None,
    parent: Agent | None = None,
    prefer_model: str | None = None,
) -> dict[str, Any]:
    """Returns the answer's `text` and `output`."""
    tools = installed_tools(phase, context.run.config.settings)
    model = model_for(phase, context, prefer_model)
    agent = Agent(context, phase, model, tools, directory or context.workspace.directory, parent=parent)
    agent.features = [feature(agent) for feature in installed_features()]

    def blocks() -> list[Block]:
        attached = read_attachments(phase.attachments, agent.directory, agent.may_attach)
        return [*attached, Text(f"{prompt.strip()}\n\n{brief}".strip())]

    async with AsyncExitStack() as stack:
        for feature in agent.features:
            await feature.setup()
            stack.push_async_callback(feature.close)
        agent.conversation = await stack.enter_async_context(
            open_conversation(context, phase.conversation, lambda: _prefix(agent, phase))
        )
        text = (await converse(agent, blocks)).text.strip()
    return {"text": text, "output": parse_reply(text, phase.output) if phase.output else None}


async def _prefix(agent: Agent, phase: AgentKind) -> Prefix:
    sections = sorted([section for feature in agent.features for section in await feature.system_prompt()])
    tools, settings = declared(agent.tools, phase), agent.context.run.config.settings
    for other in agent.context.definition.phases.values():
        if isinstance(other, AgentKind) and phase.shares_conversation_with(other):
            tools = declared(installed_tools(other, settings), other) | tools
    return Prefix(
        "\n\n".join(section.text for section in sections if section.order < ENVIRONMENT),
        "\n\n".join(section.text for section in sections if section.order >= ENVIRONMENT),
        tuple(definition_of(tool) for _, tool in sorted(tools.items())),
    )
