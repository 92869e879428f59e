"""Commands that carry schedules out: `tick`, `daemon`, `run`, `install` and `uninstall`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from mewcode.base.errors import MewError, UsageError, suggest
from mewcode_cli.common.display.text import complain, say
from mewcode_cli.common.options import JsonOption, here

if TYPE_CHECKING:
    from mewcode.journal.store import Store
    from mewcode.scheduler.follower import News

commands = typer.Typer()

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="A name from `schedule list`.")]
ClusterOption = Annotated[bool, typer.Option("--cluster", help="On the cluster, not this machine.")]
# -P keeps Python from importing whatever the current folder holds.
ITSELF = (sys.executable, "-P", "-m", "mewcode_cli", "schedule")
REPEAT_SECONDS = 3600


@commands.command()
def tick(
    detach: Annotated[bool, typer.Option("--detach", help="Do not wait for the runs.")] = False,
) -> None:
    """Start, resume and wake what is due, and wait for those runs. For system cron."""
    raise typer.Exit(_serve(forever=False, detach=detach))


@commands.command()
def daemon() -> None:
    """Serve the schedules of all your projects until stopped."""
    _serve(forever=True, detach=False)


def _serve(*, forever: bool, detach: bool) -> int:
    import time

    from mewcode.engine.outcome import EXIT_CODES
    from mewcode.scheduler.follower import News
    from mewcode.scheduler.readiness import sign_of_life
    from mewcode.scheduler.registry import Registry
    from mewcode.scheduler.tick import Scheduler, serve
    from mewcode.scheduler.upkeep import tidy_when_due
    from mewcode.scheduler.workers import WorkerProcesses
    from mewcode_cli.common.logs import start_logging
    from mewcode_cli.common.runner import interrupt_on_signals, with_store
    from mewcode_steps.evolution.retention import kept_as_trace

    failures: dict[News, float] = {}

    def tell(news: "News") -> None:
        if news.is_failure:
            if time.time() - failures.get(news, 0) < REPEAT_SECONDS:
                return
            failures[news] = time.time()
        complain(f"{time.strftime('%a %Y-%m-%d %H:%M:%S %Z')} {news.subject}: {news.text}")

    async def main(store: "Store") -> int:
        stop, workers = interrupt_on_signals(), WorkerProcesses((*ITSELF, "work"))
        scheduler = Scheduler(registry, store, workers, tell)

        async def make_pass() -> None:
            try:
                if removed := await tidy_when_due(registry, store, kept_as_trace):
                    tell(News("scheduler", f"Removed {len(removed)} old run(s)."))
            except (MewError, OSError) as error:
                tell(News("scheduler", f"Could not remove old runs: {error}"))
            await scheduler.tick()
            sign_of_life().touch()

        if forever:
            complain(f"Serving {len(registry.schedules())} schedule(s) from {registry.home}.")
        if detach:
            await make_pass()
        else:
            await serve(scheduler, workers, stop, make_pass, forever=forever)
        if forever:
            sign_of_life().unlink(missing_ok=True)
        return EXIT_CODES["interrupted"] if stop.is_set() else int(bool(failures))

    start_logging()
    with Registry() as registry:
        return with_store(main)


@commands.command(hidden=True)
def work(run_id: str) -> None:
    """The process that a scheduler starts for one run."""
    from mewcode.scheduler.registry import Registry
    from mewcode.scheduler.runner import perform
    from mewcode_cli.common.runner import drive

    with Registry() as registry:
        raise typer.Exit(drive(lambda host, stop: perform(registry, run_id, host, stop), as_json=False))


@commands.command()
def run(
    name: NameArgument,
    slot: Annotated[
        str | None, typer.Option(metavar="TIME", help="Make up for this slot: an ISO time.")
    ] = None,
    cluster: ClusterOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a schedule now, with its folder, PATH and keys."""
    from datetime import timedelta

    from mewcode.scheduler.cron import parse_time, times_after
    from mewcode.scheduler.registry import Registry
    from mewcode.scheduler.runner import run_by_hand
    from mewcode.scheduler.schedules import name_here
    from mewcode_cli.common.runner import drive

    if cluster:
        from mewcode_cli.common import cluster_schedules

        raise typer.Exit(cluster_schedules.run(name, slot, as_json=as_json))

    def tell(news: "News") -> None:
        if news.text.startswith("Paused itself"):
            complain(f"{news.subject}: {news.text}")

    with Registry() as registry:
        found = registry.get(name := name_here(registry, name, here()))
        cron, zone = found.schedule.cron, found.zone
        at = None if slot is None else parse_time(slot, zone)
        if at and next(times_after(cron, zone, at - timedelta(seconds=1))) != at:
            complain(f"warning: {slot} is not a time of '{cron}' in {zone}, so it makes up for no slot.")
        raise typer.Exit(
            drive(lambda host, stop: run_by_hand(registry, name, at, host, stop, tell), as_json=as_json)
        )


@commands.command()
def install(
    system: Annotated[
        str | None,
        typer.Option("--system", metavar="SYSTEM", help="systemd, launchd or cron. Default: this machine's."),
    ] = None,
    only_print: Annotated[bool, typer.Option("--print", help="Print it, and change nothing.")] = False,
) -> None:
    """Have the system keep a scheduler running."""
    from mewcode.scheduler.environment import keys_file, read_keys
    from mewcode.scheduler.readiness import sign_of_life
    from mewcode.scheduler.services import SYSTEMS, Service, usual_system

    if system is not None and system not in SYSTEMS:
        raise UsageError(f"There is no system '{system}'. {suggest(system, SYSTEMS)}")
    service = Service(system or usual_system(), ITSELF)
    if only_print:
        return say(service.text().rstrip("\n"))
    read_keys()
    done = service.install()
    # cron's first pass may be a minute away, and until then the user would be told to install it.
    sign_of_life().touch()
    return say(f"{done}\nRuns read their keys from {keys_file()}.")


@commands.command()
def uninstall() -> None:
    """Undo `install`. The schedules stay, and nothing starts them."""
    from mewcode.scheduler.readiness import sign_of_life
    from mewcode.scheduler.services import SYSTEMS, Service

    if done := [text for system in SYSTEMS if (text := Service(system, ITSELF).uninstall())]:
        sign_of_life().unlink(missing_ok=True)
    say("\n".join(done) or "No scheduler was installed.")
