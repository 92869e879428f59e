"""The entry point: builds the command tree and turns errors into exit codes."""

import io
import json
import os
import sys
from typing import Annotated

import typer

from mewcode.errors import InvalidFile, MewError, UsageError
from mewcode_cli.commands import (
    digest,
    flow_changes,
    flow_control,
    flow_files,
    flow_history,
    flow_running,
    flow_testing,
    housekeeping,
    mcp,
    mcp_serve,
    memory,
    permissions,
    schedule,
    settings,
    skill,
    trust,
)
from mewcode_cli.commands.options import BudgetOption, JsonOption, ModelOption, PermissionModeOption
from mewcode_cli.commands.prompt import THINKING_LEVELS, answer_prompt
from mewcode_cli.display.text import complain

_STYLE = {"help_option_names": ["-h", "--help"]}
app = typer.Typer(
    add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, context_settings=_STYLE
)
flow = typer.Typer(
    help="Run, resume, inspect and write workflows.", no_args_is_help=True, rich_markup_mode=None
)
for group in (flow_running, flow_control, flow_history, flow_changes, flow_files, flow_testing):
    flow.add_typer(group.commands)
flow.add_typer(housekeeping.flow_commands)
app.add_typer(flow, name="flow")
app.add_typer(housekeeping.commands)
mcp.commands.add_typer(mcp_serve.commands)
app.add_typer(mcp.commands, name="mcp")
app.add_typer(memory.commands, name="memory")
app.add_typer(permissions.commands, name="permissions")
schedule.commands.add_typer(digest.commands)
app.add_typer(schedule.commands, name="schedule")
app.add_typer(settings.commands)
app.add_typer(skill.commands, name="skill")
app.add_typer(trust.commands)


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    prompt: Annotated[
        str | None, typer.Option("-p", "--prompt", metavar="PROMPT", help="Answer once and exit.")
    ] = None,
    model: ModelOption = None,
    thinking: Annotated[
        str | None, typer.Option(metavar="[LEVEL]", help=", ".join(THINKING_LEVELS) + ".")
    ] = None,
    tools: Annotated[
        str | None, typer.Option(metavar="NAMES", help="The tools to offer, with commas.")
    ] = None,
    permission_mode: PermissionModeOption = None,
    budget: BudgetOption = None,
    as_json: JsonOption = False,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Run coding agents from YAML files: journaled, resumable and within a budget.

    Start with: mewcode flow run review
    """
    given = (
        any(each is not None for each in (prompt, model, thinking, tools, permission_mode, budget)) or as_json
    )
    if version:
        from importlib.metadata import version as installed

        typer.echo(f"mewcode {installed('mewcode')}")
        raise typer.Exit
    if context.invoked_subcommand and given:
        raise UsageError(
            f"Options go after the command, as in: mewcode {context.invoked_subcommand} ... --json"
        )
    if prompt is not None:
        raise typer.Exit(answer_prompt(prompt, model, thinking, tools, permission_mode, budget, as_json))
    if given:
        raise UsageError('These options need a prompt, as in: mewcode -p "Explain this project"')
    if not context.invoked_subcommand:
        typer.echo(context.get_help())


def _with_thinking_level(arguments: list[str]) -> list[str]:
    """`--thinking` may stand alone, which the option parser cannot express."""
    following = [*arguments[1:], ""]
    return [
        "--thinking=on" if argument == "--thinking" and (not after or after.startswith("-")) else argument
        for argument, after in zip(arguments, following, strict=False)
    ]


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(_with_thinking_level(sys.argv[1:]), prog_name="mewcode")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (MewError, OSError) as error:
        complain(str(error) if isinstance(error, InvalidFile) else f"error: {error}")
        invalid = isinstance(error, UsageError)
        if "--json" in sys.argv:
            _report_as_json("invalid" if invalid else "failed", str(error))
        sys.exit(2 if invalid else 1)


def _report_as_json(status: str, message: str) -> None:
    from mewcode.budget.usage import Usage

    error = {"kind": "invalid" if status == "invalid" else "environment", "message": message, "phase": ""}
    typer.echo(
        json.dumps(
            {"run_id": None, "status": status, "outputs": {}, "error": error, "usage": Usage().public()}
        )
    )
