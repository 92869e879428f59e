"""Which servers a phase may use, and which of their tools."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from mewcode.base.errors import UsageError, suggest
from mewcode.config.rules import plain_tool_name
from mewcode.config.settings import Settings
from mewcode.config.variables import expand
from mewcode.expressions.fields import held_back
from mewcode_steps.agent.agent import Feature
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.toolbox import TOOL_SEARCH, named_tools
from mewcode_steps.features.mcp.names import PREFIX, every_tool_of, server_of
from mewcode_steps.features.mcp.settings import McpKeys

if TYPE_CHECKING:
    from mewcode_steps.features.mcp.server import Server

READING_TOOLS = frozenset({"ListMcpResources", "ReadMcpResource", "GetMcpPrompt"})


def selected(options: AgentOptions, settings: Settings) -> dict[str, list[str]]:
    """By server, the patterns of the tools' full names. With none, only resources and prompts are left."""
    if not McpKeys.of(settings).mcp_servers:
        return {}
    chosen = None if held_back(options.mcp) else options.mcp
    servers = [
        each.name for each in McpKeys.of(settings).mcp_servers if chosen is None or each.name in chosen
    ]
    if (named := named_tools(options)) is None:
        is_review = getattr(options, "kind", "") == "review"
        return {} if is_review and not chosen else {name: [every_tool_of(name)] for name in servers}
    patterns = [plain_tool_name(name) for name in named if name.startswith(PREFIX)]
    takes_rest = bool(named and chosen) or (TOOL_SEARCH in named and not patterns)
    found = {}
    for server in servers:
        own = [each for each in patterns if fnmatchcase(server, server_of(each) or "")]
        if own or takes_rest:
            found[server] = own or [every_tool_of(server)]
        elif READING_TOOLS.intersection(named):
            found[server] = []
    return found


def check_names(servers: list[str] | None, tools: list[str] | None, settings: Settings) -> None:
    """Raises `UsageError` for a phase's `mcp` and `tools` that the configuration cannot meet."""
    of_tools = {name: server for name in tools or () if (server := server_of(name)) is not None}
    known = {each.name: each for each in McpKeys.of(settings).mcp_servers}
    for name in [*(servers or ()), *(server for server in of_tools.values() if "*" not in server)]:
        if name not in known:
            raise UsageError(no_such_server(name, known))
        if not known[name].enabled:
            raise UsageError(f"The MCP server '{name}' is disabled. Remove `enabled: false` from it.")
        if servers is not None and name not in servers:
            raise UsageError(f"`tools` names a tool of the MCP server '{name}'. Add that server to `mcp`.")
        for text in known[name].templates():
            expand(text, f"the MCP server '{name}'")
    for name, server in of_tools.items():
        if "*" not in server and len(name) < len(every_tool_of(server)):
            raise UsageError(f"'{name}' is no tool. For all of that server's, write {every_tool_of(server)}.")


def no_such_server(name: str, known: Iterable[str]) -> str:
    hint = suggest(name, known) or "Add it to `mcp_servers` in the configuration."
    return f"There is no MCP server '{name}'. {hint}"


def as_names(value: object) -> list[str] | None:
    """A template may give one name, or a list of them."""
    if value is None:
        return None
    return list(map(str, value)) if isinstance(value, list) else [str(value)]


class ServerAccess(Feature):
    """How a tool reaches its server, as far as its caller may use that."""

    def server(self, name: str) -> "Server":
        raise NotImplementedError
