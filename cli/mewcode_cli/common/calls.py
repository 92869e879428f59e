"""Reads a tool call as a person writes it, such as `Bash(git status)`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mewcode.base.errors import UsageError, suggest

if TYPE_CHECKING:
    from mewcode.config.settings import Settings
    from mewcode_steps.agent.tool import Access


_SUBJECTS = ("command", "file_path", "path", "source", "subagent_type", "name")


def read_call(text: str, settings: "Settings", directory: Path) -> tuple[str, bool, "Access"]:
    """The text in parentheses is the command, the path, or another subject that rules can name."""
    from mewcode.base import plugins
    from mewcode.config.rules import plain_tool_name
    from mewcode_steps.agent.options import TOOLS
    from mewcode_steps.agent.tool import Access, ToolError
    from mewcode_steps.agent.toolbox import CALL_TOOL
    from mewcode_steps.features.mcp.names import is_set_read_only, server_of
    from mewcode_steps.features.mcp.selection import no_such_server
    from mewcode_steps.features.mcp.settings import McpKeys

    name, opened, rest = text.strip().partition("(")
    if opened and not rest.endswith(")"):
        raise UsageError(f"'{text}' lacks its closing parenthesis. Write it as 'Bash(git status)'.")
    if name.startswith("mcp__"):
        name, servers = plain_tool_name(name), {each.name: each for each in McpKeys.of(settings).mcp_servers}
        if (server := server_of(name) or "") not in servers:
            raise UsageError(no_such_server(server, servers))
        if opened or "*" in name or name.count("__") < 2:
            raise UsageError(f"Name one tool, without arguments. `mewcode mcp list {server}` shows them.")
        return name, is_set_read_only(servers[server], name), Access()
    if name == CALL_TOOL:
        raise UsageError(f"{CALL_TOOL} is judged as the tool that it runs. Ask about that one.")
    if name not in plugins.names(TOOLS):
        raise UsageError(f"There is no tool '{name}'. {suggest(name, plugins.names(TOOLS))}")
    tool = plugins.load(TOOLS, name)()
    fields = tool.arguments.model_fields
    values: dict[str, Any] = {field: "x" for field, info in fields.items() if info.is_required()}
    subject, given = next((field for field in _SUBJECTS if field in fields), None), rest[:-1].strip()
    if subject and given:
        values[subject] = given
    elif subject in values:
        raise UsageError(f"Give {name} its {subject}, as in '{name}(...)'.")
    try:
        # The other arguments are only stand-ins, which need not be valid.
        access = tool.access(tool.arguments.model_construct(**values), directory)
    except ToolError as error:
        raise UsageError(f"'{text}' is not a call that {name} would take: {error}") from None
    return name, tool.read_only, access
