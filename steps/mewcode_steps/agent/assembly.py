"""Puts an agent together from a phase's options, the installed tools and the installed features."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from mewcode import plugins
from mewcode.engine.context import Context
from mewcode.errors import PhaseFailure, UsageError
from mewcode.spec.fields import held_back
from mewcode_steps.agent.agent import ENVIRONMENT, Agent, Feature
from mewcode_steps.agent.attachments import read_attachments
from mewcode_steps.agent.features.structured_output import parse_reply
from mewcode_steps.agent.loop import converse
from mewcode_steps.agent.messages import Block, Text
from mewcode_steps.agent.model import Model, Prefix, ToolDefinition
from mewcode_steps.agent.models.catalog import open_model
from mewcode_steps.agent.options import TOOLS
from mewcode_steps.agent.phase import AgentKind
from mewcode_steps.agent.sharing import open_conversation
from mewcode_steps.agent.tool import Tool

FEATURES = "mewcode.features"


async def ask_agent(
    phase: AgentKind, context: Context, prompt: str, *, brief: str = "", directory: Path | None = None
) -> dict[str, Any]:
    """Returns the answer's `text` and `output`."""
    tools = {name: _tool(name) for name in _tool_names(phase)}
    agent = Agent(context, phase, model_for(phase, context), tools, directory or context.workspace.directory)
    agent.features = [feature(agent) for feature in _features()]
    for feature in agent.features:
        await feature.setup()

    def blocks() -> list[Block]:
        attached = read_attachments(phase.attachments, agent.directory, agent.may_attach)
        return [*attached, Text(f"{prompt.strip()}\n\n{brief}".strip())]

    async with open_conversation(context, phase.conversation, lambda: _prefix(agent, phase)) as conversation:
        agent.conversation = conversation
        text = (await converse(agent, blocks)).text.strip()
    return {"text": text, "output": parse_reply(text, phase.output) if phase.output else None}


def model_for(phase: AgentKind, context: Context) -> Model:
    run = context.run
    name = run.options.get("model") or phase.model or None

    def create() -> Model:
        model = open_model(name, run.config.settings, Path(run.header["directory"]))
        run.cleanup.push_async_callback(model.close)
        return model

    try:
        model = run.shared(("model", name), create)
    except UsageError as error:
        raise PhaseFailure("configuration", str(error), keep_progress=True) from None
    if model.info.price is None and any(account.budget.usd is not None for account in context.accounts):
        message = f"The price of {model.info.name} is unknown, so only the tokens cap limits its spend."
        if any(account.budget.tokens is not None for account in context.accounts):
            run.notify("", "warning", message, once=True)
    return model


def _tool_names(phase: AgentKind) -> Iterable[str]:
    if phase.tools is not None and not held_back(phase.tools):
        return phase.tools
    is_general = not (phase.read_only or phase.must_write)
    offered = [name for name in plugins.names(TOOLS) if is_general or not _tool(name).general_only]
    # Bash stays for a read-only phase: permissions let its reading commands through.
    return [name for name in offered if not phase.read_only or _tool(name).read_only or name == "Bash"]


async def _prefix(agent: Agent, phase: AgentKind) -> Prefix:
    sections = sorted([section for feature in agent.features for section in await feature.system_prompt()])
    tools = dict(agent.tools)
    for other in agent.context.definition.phases.values():
        if isinstance(other, AgentKind) and phase.shares_conversation_with(other):
            tools |= {name: _tool(name) for name in _tool_names(other)}
    return Prefix(
        "\n\n".join(section.text for section in sections if section.order < ENVIRONMENT),
        "\n\n".join(section.text for section in sections if section.order >= ENVIRONMENT),
        tuple(_definition(tool) for _, tool in sorted(tools.items())),
    )


@cache
def _tool(name: str) -> Tool[Any]:
    tool: Tool[Any] = plugins.load(TOOLS, name)()
    return tool


@cache
def _definition(tool: Tool[Any]) -> ToolDefinition:
    return tool.definition()


@cache
def _features() -> list[type[Feature]]:
    return sorted(
        (plugins.load(FEATURES, name) for name in plugins.names(FEATURES)), key=lambda each: each.order
    )
