"""`stats`."""

from typing import Annotated

import typer

from mewcode.base import paths
from mewcode.base.errors import UsageError, suggest
from mewcode_cli.common.display.text import complain, say, say_json
from mewcode_cli.common.options import JsonOption, here, parse_since

commands = typer.Typer()
USUAL_GROUPS = ("workflow", "model", "tool")


@commands.command()
def stats(
    everywhere: Annotated[bool, typer.Option("--all", help="In every project, not only this one.")] = False,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Such as 12h, 7d or 2026-03-01. Default: all that is stored."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GROUP",
            help="day, workflow, model, tool, phase, project or run. Repeatable. "
            "Default: workflow, model and tool.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show tokens, cost, cache hits, durations, tool success, approvals and compactions."""
    from mewcode_cli.common.display.stats import stats_json, stats_text
    from mewcode_cli.common.runner import with_store
    from mewcode_steps.reports.metrics import GROUPS, collect_stats

    groups = [name.strip().lower() for given in by or USUAL_GROUPS for name in given.split(",")]
    for name in groups:
        if name not in GROUPS:
            raise UsageError(f"--by cannot be '{name}'. {suggest(name, GROUPS)}")
    start = 0 if since is None else parse_since(since)
    project = None if everywhere else str(paths.project_root(here()))
    found = with_store(lambda store: collect_stats(store, start, project, groups))
    for run_id, reason in found.unreadable.items():
        complain(f"warning: run {run_id} is left out. {reason}")
    if as_json:
        say_json(stats_json(found, start, project))
    else:
        say(stats_text(found, start, project))
