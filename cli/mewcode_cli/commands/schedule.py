"""Commands that manage schedules."""

from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mewcode.base.errors import MewError, UsageError
from mewcode_cli.commands import scheduler
from mewcode_cli.commands.scheduler import ClusterOption, NameArgument
from mewcode_cli.commands.worker import TaskQueueOption
from mewcode_cli.common.display.text import complain, say, say_json
from mewcode_cli.common.options import (
    SLOTS_LISTED,
    BudgetOption,
    InputOption,
    JsonOption,
    ModelOption,
    PermissionModeOption,
    here,
    parse_caps,
    parse_inputs,
    run_options,
)

if TYPE_CHECKING:
    from mewcode.engine.launch import Launch
    from mewcode.journal.store import Store
    from mewcode.scheduler.records import Registered, Slot
    from mewcode_cli.commands.rehearsal import Verdict


commands = typer.Typer(help="Run workflows on cron schedules.", no_args_is_help=True, rich_markup_mode=None)
commands.add_typer(scheduler.commands)


@commands.command()
def add(
    file: Annotated[
        str, typer.Argument(metavar="WHAT", help="A schedule's file or name; or, with --cron, a workflow.")
    ],
    inputs: InputOption = None,
    cron: Annotated[str | None, typer.Option(metavar="WHEN", help='Such as "0 2 * * *" or @daily.')] = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="Such as Europe/Berlin.")] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Name the schedule.")] = None,
    budget: BudgetOption = None,
    model: ModelOption = None,
    permission_mode: PermissionModeOption = None,
    cluster: ClusterOption = False,
    task_queue: TaskQueueOption = None,
    rehearse: Annotated[
        bool, typer.Option(help="Run the job's set-up and check once, with no model.")
    ] = True,
    as_json: JsonOption = False,
) -> None:
    """Add a schedule to this project, or update it, and say what it still needs."""
    import asyncio

    from mewcode.scheduler.readiness import is_served, still_needed
    from mewcode.scheduler.registry import Registry
    from mewcode.scheduler.schedule_file import builtin_schedules, schedule_named
    from mewcode.scheduler.schedules import add_schedule
    from mewcode.scheduler.workflows import accepted_definition, launch_of
    from mewcode_cli.common.display.schedules import NOT_SERVED, schedule_json, show_added

    if task_queue is not None and not cluster:
        raise UsageError("--task-queue is for a cluster's schedules. Add --cluster.")
    (written, source), caps = schedule_named(file, here(), cron), parse_caps(budget)
    is_builtin = source is None or source in builtin_schedules().values()
    given = {"cron": cron, "timezone": timezone, "name": name}
    schedule = written.changed(
        inputs=written.inputs | parse_inputs(inputs),
        budget={
            **written.budget.caps,
            **{str(measure): cap for measure, cap in (caps.caps if caps else {}).items()},
        },
        **run_options(model, permission_mode),
        **{key: value for key, value in given.items() if value is not None},
    )
    own = None if is_builtin else source
    if cluster:
        from mewcode_cli.common import cluster_schedules

        (added, needs), was_tried = cluster_schedules.add(schedule, own, task_queue), False
    else:
        with Registry() as registry:
            rename = is_builtin and name is None
            added = add_schedule(registry, schedule, here(), source=own, replace_own=True, rename=rename)
            was_tried = bool(registry.latest_runs(added.name, 1))
        needs = asyncio.run(still_needed(added)) + ([] if is_served() else [NOT_SERVED])
    definition = accepted_definition(added)
    for warning in definition.warnings:
        complain(f"warning: {warning}")
    launch = launch_of(added, definition)
    if not as_json:
        show_added(added, str(launch.preflight().budgets[0]), needs, cluster=cluster, was_tried=was_tried)
    verdict = _rehearse(launch, added, cluster=cluster) if rehearse else None
    if as_json:
        say_json(schedule_json(added, []) | {"needs": needs, "rehearsal": verdict and verdict._asdict()})
    elif verdict:
        say(f"Rehearsal: {verdict.detail}")


def _rehearse(launch: "Launch", added: "Registered", *, cluster: bool) -> "Verdict | None":
    """The schedule stands, whatever becomes of this."""
    from mewcode.scheduler.environment import as_at_night
    from mewcode_cli.commands.rehearsal import Rehearsal, Verdict

    try:
        # A worker's variables are not known here; this shell's are the best guess.
        return Rehearsal(
            launch, complain, nullcontext if cluster else partial(as_at_night, added.search_path)
        ).carry_out()
    except (MewError, OSError) as error:
        return Verdict("broken", str(error))
    except KeyboardInterrupt:
        complain("The rehearsal was stopped. The schedule has been added.")
        return None


@commands.command("list")
def list_schedules(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Show its latest slots too.")] = None,
    cluster: ClusterOption = False,
    as_json: JsonOption = False,
) -> None:
    """List the schedules of all your projects."""
    from mewcode.scheduler.follower import latest_slots
    from mewcode.scheduler.readiness import is_served
    from mewcode.scheduler.registry import Registry
    from mewcode.scheduler.schedule_file import builtin_schedules
    from mewcode.scheduler.schedules import name_here
    from mewcode_cli.common.display.schedules import NOT_SERVED, schedule_json, show_schedules, show_slots
    from mewcode_cli.common.runner import with_store

    async def latest(store: "Store") -> "list[list[Slot]]":
        return [await latest_slots(registry, store, each.name, SLOTS_LISTED) for each in schedules]

    if cluster:
        from mewcode_cli.common import cluster_schedules

        listed = cluster_schedules.listed(name, SLOTS_LISTED)
    else:
        with Registry() as registry:
            schedules = (
                registry.schedules() if name is None else [registry.get(name_here(registry, name, here()))]
            )
            listed = list(zip(schedules, with_store(latest), strict=True))
    if as_json:
        return say_json([schedule_json(*each) for each in listed])
    if not listed:
        builtin = ", ".join(builtin_schedules())
        return say(f"There are no schedules. `mewcode schedule add` takes a file, or one of: {builtin}")
    show_schedules(listed)
    if name is not None:
        show_slots(*listed[0])
    if not (cluster or is_served()):
        complain(NOT_SERVED)
    return None


def _change(how: Literal["remove", "pause", "resume"], name: str, cluster: bool) -> "Registered":
    from mewcode.scheduler.registry import Registry
    from mewcode.scheduler.schedules import name_here, pause_schedule, remove_schedule, resume_schedule

    if cluster:
        from mewcode_cli.common import cluster_schedules

        return cluster_schedules.change(how, name)
    ways = {"remove": remove_schedule, "pause": pause_schedule, "resume": resume_schedule}
    with Registry() as registry:
        return ways[how](registry, name_here(registry, name, here()))


@commands.command()
def remove(name: NameArgument, cluster: ClusterOption = False) -> None:
    """Remove a schedule. A run that has begun goes on."""
    say(f"Removed the schedule {_change('remove', name, cluster).name}.")


@commands.command()
def pause(name: NameArgument, cluster: ClusterOption = False) -> None:
    """Start no more of a schedule's slots. A run that has begun goes on."""
    say(f"Paused the schedule {_change('pause', name, cluster).name}.")


@commands.command()
def resume(name: NameArgument, cluster: ClusterOption = False) -> None:
    """Let a paused schedule fire again, from its next slot."""
    from mewcode_cli.common.display.schedules import local

    resumed = _change("resume", name, cluster)
    if (upcoming := resumed.next_time()) is None:
        raise UsageError(resumed.problem)
    say(f"The schedule {resumed.name} fires next on {local(upcoming, resumed.zone)}.")


@commands.command("next")
def next_times(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file, or a schedule's name.")],
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="An ISO time. Default: now.")
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", min=1, max=100_000, help="How many.")] = 5,
    as_json: JsonOption = False,
) -> None:
    """Check a schedule's file, and show when it would fire."""
    import os
    from datetime import UTC, datetime
    from itertools import islice
    from zoneinfo import ZoneInfo

    from mewcode.scheduler.cron import machine_zone, parse_time, times_after
    from mewcode.scheduler.registry import Registry
    from mewcode.scheduler.schedule_file import find_schedule, read_schedule
    from mewcode_cli.common.display.schedules import local

    with Registry() as registry:
        added = None if os.path.isfile(file) else registry.find(file)
    schedule = added.schedule if added and not added.removed else read_schedule(find_schedule(file, here()))
    zone = schedule.timezone or machine_zone()
    after = datetime.now(UTC) if start is None else parse_time(start, zone)
    try:
        moments = list(islice(times_after(schedule.cron, zone, after), count))
    except (ValueError, OverflowError):
        raise UsageError("That many times reach past the year 9999. Lower --count.") from None
    times = [moment.astimezone(ZoneInfo(zone)).isoformat() for moment in moments]
    if as_json:
        say_json(times)
    else:
        # Scripts read the lines as ISO times.
        say("\n".join([local(each, zone) for each in moments] if os.isatty(1) else times))
