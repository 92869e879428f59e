"""Which tools an agent can call, and which of them its requests declare."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from mewcode.base import plugins
from mewcode.base.errors import UsageError
from mewcode.config.rules import plain_tool_name
from mewcode.config.settings import Settings
from mewcode.expressions.fields import held_back
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.options import TOOLS, AgentOptions
from mewcode_steps.agent.tool import Tool
from mewcode_steps.models.protocol import ToolDefinition

Tools = dict[str, Tool[Any]]
TOOL_SEARCH = "ToolSearch"
CALL_TOOL = "CallTool"
_USEFUL_TO_A_READER = ("Bash", CALL_TOOL)


def narrow_tools(agent: Agent) -> None:
    """Takes away what its role or its ancestors do not allow.

    This only spares the model useless calls. The permission gate is what refuses them.
    """
    gate = agent.permissions
    only_reads = gate.limits.mode == "plan"
    for name, tool in list(agent.tools.items()):
        if not gate.may_call(name) or (only_reads and not tool.read_only and name not in _USEFUL_TO_A_READER):
            del agent.tools[name]
    listed = gate.limits.tools
    nothing_to_find = listed is not None and not any(
        "*" in each or each.startswith("mcp__") for each in listed
    )
    if nothing_to_find and not any(tool.deferred for tool in agent.tools.values()):
        agent.tools.pop(TOOL_SEARCH, None)
        agent.tools.pop(CALL_TOOL, None)


def installed_tools(options: AgentOptions, settings: Settings) -> Tools:
    """Features may add others, such as those of MCP servers."""
    installed = plugins.names(TOOLS)
    if (named := named_tools(options)) is None:
        names = [name for name in installed if tool_named(name).is_offered(options, settings)]
        searches = any(tool_named(name).deferred for name in names)
    else:
        names = [name for name in named if name in installed and tool_named(name).is_enabled(settings)]
        searches = _searches_beyond(named, options)
    return {name: tool_named(name) for name in [*names, *([TOOL_SEARCH, CALL_TOOL] if searches else [])]}


def refuse_disabled(named: Iterable[str], settings: Settings) -> None:
    for name in (each for each in named if each in plugins.names(TOOLS)):
        if not (tool := tool_named(name)).is_enabled(settings):
            raise UsageError(
                f"The tool {name} needs `{tool.needs_setting}: true` in the configuration. "
                "Set that, or take the tool out of `tools`."
            )


def _searches_beyond(named: list[str], options: AgentOptions) -> bool:
    """Whether a phase that lists its tools has some which requests cannot declare."""
    # The prefix of a shared conversation may have been made before any server was asked.
    return any(
        name in (TOOL_SEARCH, CALL_TOOL)
        or bool(options.mcp)
        or (name.startswith("mcp__") and ("*" in name or bool(options.conversation)))
        for name in named
    )


def named_tools(options: AgentOptions) -> list[str] | None:
    return None if options.tools is None or held_back(options.tools) else options.tools


def declared(tools: Mapping[str, Tool[Any]], options: AgentOptions) -> Tools:
    named = {plain_tool_name(name) for name in named_tools(options) or ()}
    return {name: tool for name, tool in tools.items() if name in named or not tool.deferred}


@cache
def tool_named(name: str) -> Tool[Any]:
    tool: Tool[Any] = plugins.load(TOOLS, name)()
    return tool


@cache
def definition_of(tool: Tool[Any]) -> ToolDefinition:
    return tool.definition()
