"""Shows schedules and their slots."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from mewcode.base.units import format_time
from mewcode.scheduler.cron import times_after
from mewcode.scheduler.records import Registered, Slot
from mewcode_cli.common.display.text import one_line, say, table

NOT_SERVED = "No scheduler is running. Start one with: mewcode schedule install"


def local(moment: datetime, zone: str) -> str:
    return format_time(moment, ZoneInfo(zone))


def show_added(
    registered: Registered, budget: str, needs: Sequence[str], *, cluster: bool, was_tried: bool
) -> None:
    schedule = registered.schedule
    upcoming = islice(times_after(registered.cron, registered.zone, datetime.now(UTC)), 3)
    rows = {
        "Workflow": registered.workflow_file,
        "Folder": registered.directory,
        "Model": ", ".join(schedule.model) if isinstance(schedule.model, list) else schedule.model,
        "Permissions": schedule.permission_mode,
        "Each run": budget,
        "When": f"{registered.cron} in {registered.zone}",
        "Next": ", ".join(local(moment, registered.zone) for moment in upcoming),
    }
    say(f"Added the schedule {registered.name}.")
    say(table([[f"  {label}", value] for label, value in rows.items() if value]))
    if needs:
        say("Still needed:\n" + "\n".join(f"  - {need}" for need in needs))
    if not was_tried:
        say(f"Try it now with: mewcode schedule run {registered.name}{' --cluster' if cluster else ''}")


def schedule_json(registered: Registered, slots: Sequence[Slot]) -> dict[str, Any]:
    upcoming = registered.next_time()
    return {
        "name": registered.name,
        "project": registered.project,
        "workflow": registered.workflow,
        "cron": registered.cron,
        "timezone": registered.zone,
        "terms": registered.terms,
        "paused": registered.paused or None,
        "problem": registered.problem or None,
        "next": upcoming and upcoming.astimezone(ZoneInfo(registered.zone)).isoformat(),
        "words": {"next": upcoming and local(upcoming, registered.zone), "terms": registered.described_terms},
        "slots": [
            {"slot": slot.time.isoformat()}
            | {key: value for key, value in asdict(slot).items() if key in ("status", "reason", "run_id")}
            for slot in slots
        ],
    }


def show_schedules(listed: Sequence[tuple[Registered, Sequence[Slot]]]) -> None:
    rows = [["NAME", "WORKFLOW", "CRON", "NEXT", "LAST", "PROJECT"]]
    for each, slots in listed:
        upcoming = each.next_time()
        when = local(upcoming, each.zone) if upcoming else "broken" if each.problem else "paused"
        last = slots[0].status if slots else "-"
        rows.append([each.name, one_line(each.workflow, 40), each.cron, when, last, each.project])
    say(table(rows))
    for each, _ in listed:
        for note in filter(None, (each.described_terms, each.problem or each.paused)):
            say(f"{each.name}: {one_line(note, 400)}")


def show_slots(registered: Registered, slots: Sequence[Slot]) -> None:
    zone = "UTC" if registered.problem else registered.zone
    rows = [
        [local(each.time, zone), each.status, each.run_id or "-", one_line(each.reason, 400)]
        for each in slots
    ]
    say("\n" + table([["SLOT", "STATUS", "RUN", "WHY"], *rows]) if rows else "It has had no slot yet.")
