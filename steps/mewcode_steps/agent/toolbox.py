"""Which tools an agent can call, and which of them its requests declare."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from mewcode import plugins
from mewcode.config.settings import Settings
from mewcode.spec.fields import held_back
from mewcode_steps.agent.model import ToolDefinition
from mewcode_steps.agent.options import TOOLS, AgentOptions
from mewcode_steps.agent.tool import Tool

Tools = dict[str, Tool[Any]]


def installed_tools(options: AgentOptions, settings: Settings) -> Tools:
    """Features may add others, such as those of MCP servers."""
    installed = plugins.names(TOOLS)
    if (named := named_tools(options)) is not None:
        return {name: tool_named(name) for name in named if name in installed}
    return {name: tool_named(name) for name in installed if tool_named(name).is_offered(options, settings)}


def named_tools(options: AgentOptions) -> list[str] | None:
    return None if options.tools is None or held_back(options.tools) else options.tools


def declared(tools: Mapping[str, Tool[Any]], options: AgentOptions) -> Tools:
    named = named_tools(options) or ()
    return {name: tool for name, tool in tools.items() if name in named or not tool.deferred}


@cache
def tool_named(name: str) -> Tool[Any]:
    tool: Tool[Any] = plugins.load(TOOLS, name)()
    return tool


@cache
def definition_of(tool: Tool[Any]) -> ToolDefinition:
    return tool.definition()
