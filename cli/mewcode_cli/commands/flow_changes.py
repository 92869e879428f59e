"""`flow diff` and `flow apply`."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from mewcode_cli.common.display.text import complain, say
from mewcode_cli.common.options import LatestRunArgument

if TYPE_CHECKING:
    from mewcode.base.events import Event
    from mewcode.engine.patches import Applied
    from mewcode.journal.store import Store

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
    from mewcode.base import paths
    from mewcode.engine.patches import patch_of
    from mewcode.journal.history import History, find_phase
    from mewcode_cli.common.runner import choose_run, with_store

    async def read(store: "Store") -> bytes:
        history = await History.load(store, await choose_run(store, run))
        return await patch_of(paths.home(), history, find_phase(history, phase) if phase else "", stat=stat)

    patch = with_store(read)
    if not patch:
        complain("No files changed.")
    elif sys.stdout.isatty():
        _show_patch(patch.decode(errors="backslashreplace").removesuffix("\n").replace("\x1b", "\\x1b"))
    else:
        sys.stdout.buffer.write(patch)
        sys.stdout.buffer.flush()


def _show_patch(patch: str) -> None:
    from mewcode.base.text import harmless

    is_plain, in_hunk = bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb", False
    for line in harmless(patch).split("\n"):
        in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff "))
        colour = {"+": "green", "-": "red", "@": "cyan"}.get(line[:1]) if in_hunk else None
        is_heading = line.startswith(("diff ", "--- ", "+++ ")) and not in_hunk
        print(line if is_plain or not (colour or is_heading) else typer.style(line, colour, bold=is_heading))


@commands.command()
def apply(
    run: LatestRunArgument = None,
    saved: Annotated[
        int | None,
        typer.Option(metavar="N", help="Instead, put back the files that a rollback or merge replaced."),
    ] = None,
) -> None:
    """Merge a run's changes into the checkout that it started from."""
    from mewcode.base import paths
    from mewcode.base.events import Notice
    from mewcode.engine.patches import apply_run
    from mewcode.engine.run import Host
    from mewcode_cli.common.logs import start_logging
    from mewcode_cli.common.runner import choose_run, with_store

    def show(event: "Event") -> None:
        if isinstance(event, Notice):
            (say if event.level == "info" else complain)(event.message)

    async def carry_out(store: "Store") -> tuple[str, "Applied"]:
        run_id = await choose_run(store, run)
        return run_id, await apply_run(Host(paths.home(), store, show), run_id, saved)

    start_logging()
    run, applied = with_store(carry_out)
    if applied.conflicts:
        names = "".join(f"\n  {name}" for name in applied.conflicts)
        complain(f"error: Nothing was applied. These files in {applied.root} conflict with the run's:{names}")
        complain(f"Undo your changes to them, or merge by hand from: mewcode flow diff {run}")
        raise typer.Exit(1)
    if applied.skipped:
        raise typer.Exit(1)
    if not applied.changed:
        say(f"Nothing to apply: {applied.root} is up to date.")
