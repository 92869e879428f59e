"""`permissions explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mewcode import paths
from mewcode.errors import UsageError, suggest
from mewcode_cli.commands.options import JsonOption, PermissionModeOption, here, open_config, run_options
from mewcode_cli.display.text import say, say_json

if TYPE_CHECKING:
    from mewcode.config.settings import Settings
    from mewcode_steps.agent.tool import Access

commands = typer.Typer(help="Look into permissions.", no_args_is_help=True, rich_markup_mode=None)
KINDS = ("agent", "execute", "plan", "review")
_SUBJECTS = ("command", "file_path", "path", "source", "subagent_type", "name")


@commands.command()
def explain(
    call: Annotated[
        str, typer.Argument(metavar="CALL", help="Such as 'Bash(git push)' or 'EditFile(src/a.py)'.")
    ],
    kind: Annotated[
        str, typer.Option(metavar="KIND", help=f"The phase's kind: {', '.join(KINDS)}.")
    ] = "agent",
    permission_mode: PermissionModeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what would be decided for a tool call in this project, and why. Runs nothing."""
    import asyncio

    from mewcode.sandbox.bubblewrap import Bubblewrap
    from mewcode.sandbox.choosing import choose
    from mewcode.spec.phase import kind_named
    from mewcode.workspace.git import find_root
    from mewcode_steps.agent.options import AgentOptions
    from mewcode_steps.agent.permissions.assembling import configured_rules
    from mewcode_steps.agent.permissions.policy import Policy, decide, exact_rules

    if kind not in KINDS:
        raise UsageError(f"--kind cannot be '{kind}'. {suggest(kind, KINDS)}")
    config, options = open_config(), kind_named(kind).model_construct()
    assert isinstance(options, AgentOptions)
    policy = Policy(
        mode=options.permission_mode(None, run_options(None, permission_mode), config.settings),
        allow=tuple(configured_rules(config, "allow")),
        deny=tuple(configured_rules(config, "deny")),
        root=asyncio.run(find_root(here())) or here(),
        directory=here(),
        scratch=paths.scratch_folder(paths.home(), "RUN"),
        home=paths.home(),
        sandboxed=isinstance(choose(None, config.settings.sandbox, here()), Bubblewrap),
    )
    name, read_only, access = read_call(call, config.settings, here())
    decision = decide(policy, name, read_only, access)
    rules = exact_rules(policy, name, access) if decision.verdict == "ask" else []
    if as_json:
        say_json(
            {
                "decision": decision.verdict,
                "layer": decision.layer,
                "reason": decision.reason,
                "mode": policy.mode,
                "rules": rules,
                "sandbox": policy.sandboxed,
            }
        )
        return
    say(f"{decision.verdict}: {decision.reason}\nlayer: {decision.layer}\nmode: {policy.mode}")
    if access.command is not None:
        say(f"sandbox: {'on' if policy.sandboxed else 'off'}")
    if name == "Agent" and decision.verdict == "allow":
        say("The sub-agent's own calls are judged one by one.")
    if rules:
        say(f"It would pass with: {', '.join(rules)}")


def read_call(text: str, settings: "Settings", directory: Path) -> tuple[str, bool, "Access"]:
    """The text in parentheses is the command, the path, or another subject that rules can name."""
    from mewcode import plugins
    from mewcode.config.mcp import plain_tool_name
    from mewcode_steps.agent.mcp.naming import is_set_read_only, server_of
    from mewcode_steps.agent.mcp.selection import no_such_server
    from mewcode_steps.agent.options import TOOLS
    from mewcode_steps.agent.tool import Access, ToolError
    from mewcode_steps.agent.toolbox import CALL_TOOL

    name, opened, rest = text.strip().partition("(")
    if opened and not rest.endswith(")"):
        raise UsageError(f"'{text}' lacks its closing parenthesis. Write it as 'Bash(git status)'.")
    if name.startswith("mcp__"):
        name, servers = plain_tool_name(name), {each.name: each for each in settings.mcp_servers}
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
