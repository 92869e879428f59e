"""`flow diff` and `flow apply`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from mewcode_cli.commands.options import LatestRunArgument, RunArgument
from mewcode_cli.display.text import complain, say

if TYPE_CHECKING:
    from mewcode.events import Event
    from mewcode.journal.store import Store
    from mewcode.workspace.changes import Applied

commands = typer.Typer()


@commands.command()
def diff(
    run: LatestRunArgument = None,
    phase: Annotated[
        str | None, typer.Argument(metavar="[PHASE]", help="Only this phase's changes: an id or a path.")
    ] = None,
    stat: Annotated[bool, typer.Option("--stat", help="List the files and how much each changed.")] = False,
) -> None:
    """Print what a run changed, as a patch."""
    from mewcode import paths
    from mewcode.journal.reading import History, find_phase
    from mewcode.workspace.changes import patch_of
    from mewcode_cli.running import choose_run, with_store

    async def read(store: "Store") -> bytes:
        history = await History.load(store, await choose_run(store, run))
        return await patch_of(paths.home(), history, find_phase(history, phase) if phase else "", stat=stat)

    patch = with_store(read)
    if not patch:
        complain("No files changed.")
    elif sys.stdout.isatty():
        say(patch.decode(errors="backslashreplace").removesuffix("\n").replace("\x1b", "\\x1b"))
    else:
        sys.stdout.buffer.write(patch)
        sys.stdout.buffer.flush()


@commands.command()
def apply(
    run: RunArgument,
    saved: Annotated[
        int | None,
        typer.Option(metavar="N", help="Instead, put back the files that a rollback or merge replaced."),
    ] = None,
) -> None:
    """Merge a run's changes into the checkout that it started from."""
    from mewcode import paths
    from mewcode.engine.run import Host
    from mewcode.events import Notice
    from mewcode.workspace.changes import apply_run
    from mewcode_cli.logs import start_logging
    from mewcode_cli.running import choose_run, with_store

    def show(event: "Event") -> None:
        if isinstance(event, Notice):
            (say if event.level == "info" else complain)(event.message)

    async def carry_out(store: "Store") -> "Applied":
        return await apply_run(Host(paths.home(), store, show), await choose_run(store, run), saved)

    start_logging()
    applied = with_store(carry_out)
    if applied.conflicts:
        names = "".join(f"\n  {name}" for name in applied.conflicts)
        complain(f"error: Nothing was applied. These files in {applied.root} conflict with the run's:{names}")
        complain(f"Undo your changes to them, or merge by hand from: mewcode flow diff {run}")
        raise typer.Exit(1)
    if applied.skipped:
        raise typer.Exit(1)
    if not applied.changed:
        say(f"Nothing to apply: {applied.root} is up to date.")
