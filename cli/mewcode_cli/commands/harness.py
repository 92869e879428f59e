"""`harness log` and `harness undo`."""

from typing import Annotated, Any

import typer

from mewcode_cli.common.display.text import complain, one_line, say, say_json
from mewcode_cli.common.options import JsonOption, here

commands = typer.Typer(
    help="See and undo what agents have changed in MewCode's settings and memories.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@commands.command("log")
def show_log(
    everywhere: Annotated[bool, typer.Option("--all", help="Those of every project.")] = False,
    with_diffs: Annotated[bool, typer.Option("--diff", help="Show each change's diff.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the changes to this project's settings and your own, the newest first."""
    from mewcode_steps.features.harness.undo import list_changes

    changes, problems = list_changes(here(), everywhere=everywhere)
    for problem in problems:
        complain(f"warning: {problem}")
    if as_json:
        return say_json(changes)
    return say("\n".join(_described(each, with_diffs) for each in changes) or "No changes.")


@commands.command("undo")
def undo(
    change: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="From `harness log`. The latest by default.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Take a change back, unless what it changed has been edited since."""
    from mewcode_steps.features.harness.undo import undo_change

    entry = undo_change(here(), change)
    if as_json:
        return say_json(entry)
    return say(f"{_described(entry, with_diff=True)}\nRuns that are under way see this once they resume.")


def _described(change: dict[str, Any], with_diff: bool) -> str:
    state = "" if change["state"] == "applied" else f" ({change['state']})"
    asked = f"run {change['run_id']}" if change["run_id"] else "by hand"
    approved = f", approved by {change['approver']}" if change["approver"] and change["run_id"] else ""
    lines = [
        f"{change['id']}  {change['time'][:16].replace('T', ' ')} UTC  {one_line(change['summary'])}{state}",
        f"  {change['file']}; {asked}{approved}",
    ]
    return "\n".join(lines + [f"    {line}" for line in change["diff"].split("\n") if with_diff])
