"""The entry point: builds the command tree and turns errors into exit codes."""

import atexit
import gc
import io
import json
import os
import re
import sys

import typer

from mewcode.base.errors import InvalidFile, MewError, UsageError
from mewcode_cli.commands import (
    chat,
    digest,
    evolve,
    flow_changes,
    flow_control,
    flow_files,
    flow_history,
    flow_run,
    flow_test,
    harness,
    mcp,
    mcp_serve,
    memory,
    permissions,
    schedule,
    serve,
    settings,
    skill,
    stats,
    storage,
    team,
    trust,
    worker,
)
from mewcode_cli.common.display.text import complain

_STYLE = {"help_option_names": ["-h", "--help"]}
app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, context_settings=_STYLE)
_ABOUT = """Run coding agents from YAML files: journaled, resumable and within a budget.

Without a command, mewcode opens a chat, and `mewcode "a prompt"` starts it with that.

For a workflow, start with: mewcode flow run review
"""
app.callback(invoke_without_command=True, help=_ABOUT)(chat.chat)
app.command()(chat.chat)
flow = typer.Typer(
    help="Run, resume, inspect and write workflows.", no_args_is_help=True, rich_markup_mode=None
)
for group in (flow_run, flow_control, flow_history, flow_changes, flow_files, flow_test):
    flow.add_typer(group.commands)
flow.add_typer(storage.flow_commands)
app.add_typer(flow, name="flow")
app.add_typer(storage.commands)
mcp.commands.add_typer(mcp_serve.commands)
app.add_typer(mcp.commands, name="mcp")
app.add_typer(memory.commands, name="memory")
app.add_typer(permissions.commands, name="permissions")
schedule.commands.add_typer(digest.commands)
app.add_typer(schedule.commands, name="schedule")
app.add_typer(settings.commands)
app.add_typer(skill.commands, name="skill")
app.add_typer(trust.commands)
app.add_typer(worker.commands)
app.add_typer(stats.commands)
app.add_typer(serve.commands)
app.add_typer(harness.commands, name="harness")
app.add_typer(team.commands, name="team")
app.add_typer(evolve.commands, name="evolve")


def main() -> None:
    _collect_less()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(chat.with_implied_values(sys.argv[1:]), prog_name="mewcode")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (MewError, OSError) as error:
        if isinstance(error, UsageError) and _has_chosen_a_model(error):
            os.execv(sys.executable, sys.orig_argv)
        complain(str(error) if isinstance(error, InvalidFile) else f"error: {error}")
        invalid = isinstance(error, UsageError)
        if _wants_json(sys.argv):
            _report_as_json("invalid" if invalid else "failed", str(error))
        sys.exit(2 if invalid else 1)


def _has_chosen_a_model(error: UsageError) -> bool:
    """A command that lacks one is refused before it does anything, so it can start again."""
    if not chat.at_terminal() or _wants_json(sys.argv):
        return False
    from mewcode_cli.commands.first_run import set_up_provider
    from mewcode_steps.models.providers.catalog import NO_MODEL

    return NO_MODEL in str(error) and set_up_provider()


def _collect_less() -> None:
    """Nearly all objects are modules and journal records, which a search for cycles visits in vain."""
    gc.set_threshold(100_000)
    # At exit, taking an SDK's classes apart would cost half a second.
    atexit.register(gc.freeze)


def _wants_json(arguments: list[str]) -> bool:
    line = "\0".join(["", *arguments, ""])
    return bool(re.search("\0(--json|--output-format[=\0](stream-)?json)\0", line))


def _report_as_json(status: str, message: str) -> None:
    from mewcode.base.usage import Usage

    error = {"kind": "invalid" if status == "invalid" else "environment", "message": message, "phase": ""}
    result = {"run_id": None, "status": status, "outputs": {}, "error": error, "usage": Usage().public()}
    streams = any(argument.endswith("stream-json") for argument in sys.argv)
    typer.echo(json.dumps({"type": "result", **result} if streams else result))
