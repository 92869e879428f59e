"""`flow export` and `gc`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mewcode.base.errors import UsageError, suggest
from mewcode_cli.common.display.text import say, say_json
from mewcode_cli.common.options import JsonOption, LatestRunArgument, open_config

if TYPE_CHECKING:
    from mewcode.journal.history import History
    from mewcode.journal.store import Store

commands = typer.Typer()
flow_commands = typer.Typer()


@flow_commands.command()
def export(
    run: LatestRunArgument = None,
    form: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", help="jsonl, or markdown (the default for a .md file)."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write here, not to stdout.")
    ] = None,
    audit: Annotated[
        bool, typer.Option("--audit", help="One JSON line for each call, with its decision and outcome.")
    ] = False,
) -> None:
    """Write a run's records as JSONL, or its transcript as Markdown."""
    import os
    import sys

    from mewcode.journal.history import History
    from mewcode_cli.common.runner import choose_run, with_store
    from mewcode_steps.reports.audit import as_audit
    from mewcode_steps.reports.export import FORMATS

    if audit and form not in (None, "jsonl"):
        raise UsageError("The audit is always JSONL. Leave out --format.")
    form = form or ("markdown" if output and output.suffix == ".md" else "jsonl")
    if form not in FORMATS:
        raise UsageError(f"There is no format '{form}'. {suggest(form, FORMATS)}")

    async def read(store: "Store") -> "History":
        return await History.load(store, await choose_run(store, run))

    lines = (f"{line}\n" for line in (as_audit if audit else FORMATS[form])(with_store(read)))
    if output is None:
        sys.stdout.writelines(lines)
        sys.stdout.flush()
        return
    # As private as the journal that it comes from.
    with open(output, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.writelines(lines)


@commands.command()
def gc(
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="Remove just these, whatever their age.")
    ] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Such as 7d. Default: the setting gc.keep_days.")
    ] = None,
    resumable: Annotated[
        bool, typer.Option("--resumable", help="Also remove old runs that could be resumed.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Remove old finished runs of every project, with their worktrees and snapshots."""
    from dataclasses import asdict, replace

    from mewcode.base import paths
    from mewcode.engine.gc import Wanted, collect
    from mewcode_cli.common.logs import start_logging
    from mewcode_cli.common.runner import with_store
    from mewcode_steps.evolution.retention import kept_as_trace

    if runs and older_than is not None:
        raise UsageError("Give either runs or --older-than, not both.")
    settings = open_config().settings
    age = settings.gc.keep_days * 86400 if older_than is None else _age(older_than)
    wanted = Wanted(age, resumable, tuple(runs or ()))
    if not runs and older_than is None:
        wanted = replace(wanted, still_needed=kept_as_trace())
    start_logging()
    done = with_store(lambda store: collect(paths.home(), store, wanted, settings.worktree, dry_run=dry_run))
    verb = "Would remove" if dry_run else "Removed"
    if as_json:
        say_json({"dry_run": dry_run} | asdict(done))
    else:
        for name in (*done.removed, *done.worktrees):
            say(f"{verb} {name}")
        for name, reason in done.kept.items():
            say(f"Kept {name}: {reason}")
        say(f"{verb} {len(done.removed)} run(s) and {len(done.worktrees)} stale worktree(s).")
    if runs and done.kept:
        raise typer.Exit(1)


def _age(text: str) -> float:
    from mewcode.base.units import parse_duration

    try:
        seconds = parse_duration(text)
    except ValueError:
        seconds = None
    # A bare 30 would be seconds, where days were surely meant.
    if seconds is None or (seconds and not text.strip()[-1].isalpha()):
        raise UsageError(f"'{text}' is not an age. Write it with a unit, such as 30d or 12h.")
    return seconds
