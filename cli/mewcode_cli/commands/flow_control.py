"""Commands for a run that another process may own: `flow watch`, `pause` and `cancel`."""

from typing import TYPE_CHECKING

import typer

from mewcode.base import paths
from mewcode_cli.common.display.text import say, say_json
from mewcode_cli.common.options import JsonOption, LatestRunArgument, RunArgument

if TYPE_CHECKING:
    from asyncio import Event

    from mewcode.engine.outcome import Outcome
    from mewcode.engine.run import Host
    from mewcode.journal.store import Store

commands = typer.Typer()


@commands.command()
def watch(run: LatestRunArgument = None, as_json: JsonOption = False) -> None:
    """Follow a run until it stops, and exit as it does. Ctrl-C leaves it running."""
    from mewcode.engine import watch as watching
    from mewcode_cli.common.runner import choose_run, drive

    async def follow(host: "Host", interrupt: "Event") -> "Outcome | None":
        return await watching.watch(host.store, await choose_run(host.store, run), host.listener, interrupt)

    raise typer.Exit(drive(follow, as_json=as_json))


@commands.command()
def pause(run: RunArgument, as_json: JsonOption = False) -> None:
    """Let a run finish the steps in flight, and start no more."""
    _halt(run, "paused", as_json)


@commands.command()
def cancel(run: RunArgument, as_json: JsonOption = False) -> None:
    """End a run now, for good."""
    _halt(run, "cancelled", as_json)


def _halt(run: str, wanted: str, as_json: bool) -> None:
    from mewcode.engine.control import halt_run
    from mewcode.engine.run import Host
    from mewcode_cli.common.runner import choose_run, with_store

    async def halt(store: "Store") -> tuple[str, str]:
        run_id = await choose_run(store, run)
        return run_id, await halt_run(Host(paths.home(), store, lambda event: None), run_id, wanted)

    run_id, status = with_store(halt)
    if as_json:
        say_json({"run_id": run_id, "status": status})
    elif status == "running":
        say(f"Run {run_id} will pause once its steps in flight have finished.")
    else:
        say(f"Run {run_id}: {status}")
    if status == "cancelled" and not as_json:
        say(f"Any changes to files that it leaves may be unchecked. See: mewcode flow diff {run_id}")
