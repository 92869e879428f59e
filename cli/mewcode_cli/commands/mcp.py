"""`mcp list`, `login` and `logout`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from mewcode.base.errors import UsageError
from mewcode_cli.common.display.text import one_line, say, say_json, table
from mewcode_cli.common.options import JsonOption, here, open_config

if TYPE_CHECKING:
    from mewcode_steps.features.mcp.servers import Report
    from mewcode_steps.features.mcp.settings import McpServerSettings

commands = typer.Typer(help="Look at MCP servers, or be one.", no_args_is_help=True, rich_markup_mode=None)


@commands.command("list")
def list_servers(
    name: Annotated[
        str | None, typer.Argument(metavar="[SERVER]", help="Show all that this one offers.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Start the configured MCP servers, and show what each offers or why it fails."""
    import asyncio

    from mewcode.process.git import find_root
    from mewcode_steps.features.mcp.servers import Servers

    servers = Servers(open_config())

    async def survey() -> list["Report"]:
        try:
            return await servers.survey(await find_root(here()) or here(), [name] if name else [])
        finally:
            await servers.close()

    reports = asyncio.run(survey())
    if as_json:
        say_json([vars(report) for report in reports])
    else:
        say("\n\n".join([overview(reports), *(offers(reports[0]) if name else ())]))


ServerArgument = Annotated[str, typer.Argument(metavar="SERVER", help="A name from `mcp list`.")]


@commands.command()
def login(name: ServerArgument) -> None:
    """Log in to a hosted server in your browser. Chats and runs then use that login."""
    import asyncio

    from mewcode_steps.features.mcp.login import log_in

    asyncio.run(log_in(_server(name)))
    say(f"Logged in to {name}. In a chat that is open: /mcp reconnect {name}")


@commands.command()
def logout(name: ServerArgument) -> None:
    """Forget a hosted server's login, and have the server revoke it."""
    import asyncio

    from mewcode_steps.features.mcp.login import log_out

    say(
        f"Logged out of {name}."
        if asyncio.run(log_out(_server(name)))
        else f"You were not logged in to {name}."
    )


def _server(name: str) -> "McpServerSettings":
    from mewcode_steps.features.mcp.selection import no_such_server
    from mewcode_steps.features.mcp.settings import McpKeys

    servers = {each.name: each for each in McpKeys.of(open_config().settings).mcp_servers}
    if name not in servers:
        raise UsageError(no_such_server(name, servers))
    return servers[name]


def overview(reports: Sequence["Report"]) -> str:
    if not reports:
        return "No MCP servers are configured. Add them to `mcp_servers` in the configuration."
    rows = [("SERVER", "TRANSPORT", "STATUS", "TOOLS", "RESOURCES", "PROMPTS", "FROM")]
    for each in reports:
        counts = [len(items) for items in (each.tools, each.resources, each.prompts)]
        tools, resources, prompts = (str(count) if each.status == "connected" else "-" for count in counts)
        rows.append((each.name, each.transport, each.status, tools, resources, prompts, each.source))
    return "\n\n".join([table(rows), *(each.error.replace("\n", "\n  ") for each in reports if each.error)])


def offers(report: "Report") -> list[str]:
    from mewcode_steps.features.mcp.results import prompt_line, resource_line

    sections = {
        "Tools": [
            f"{tool['name']}{' (read-only)' * tool['read_only']}: {tool['description']}"
            for tool in report.tools
        ],
        "Resources": list(map(resource_line, report.resources)),
        "Prompts": list(map(prompt_line, report.prompts)),
    }
    return ["\n  ".join([f"{title}:", *map(one_line, lines)]) for title, lines in sections.items() if lines]
