"""What each schedule came to since a given time, read from its runs' journals."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from mewcode.budget.usage import Usage
from mewcode.engine.outcome import Outcome, recorded_outcome
from mewcode.errors import JournalError
from mewcode.journal.reading import History
from mewcode.journal.store import Store
from mewcode.scheduler.cron import times_after
from mewcode.scheduler.records import GOING, Registered, Slot
from mewcode.scheduler.registry import Registry
from mewcode.workspace.workspace import OPENED, latest_files

# A scheduler that is running starts a slot well within this.
OVERDUE = timedelta(minutes=5)
_WITHOUT_A_RUN = {"broken": "failed", "over_cap": "out of budget"}


@dataclass(frozen=True)
class Item:
    """`result` is changed, nothing to do, blocked, failed or out of budget, or says why there is none yet."""

    result: str
    slot: datetime | None = None
    detail: str = ""
    run_id: str | None = None
    usage: Usage = field(default_factory=Usage)
    links: Sequence[str] = ()
    next_command: str = ""


@dataclass(frozen=True)
class Job:
    name: str
    project: str
    items: Sequence[Item]


async def collect_digest(
    registry: Registry, store: Store, since: datetime, names: Sequence[str] = ()
) -> list[Job]:
    jobs = []
    for schedule in [registry.get(name) for name in names] or registry.schedules():
        # A run that still waits for somebody is news however old it is.
        slots = {
            slot.at: slot
            for slot in (*registry.open_slots(schedule.name), *registry.slots(schedule.name, since))
        }
        items = [await _item(slot, store) for _, slot in sorted(slots.items())]
        jobs.append(Job(schedule.name, schedule.project, [*items, *_standing(schedule, idle=not items)]))
    return jobs


def _standing(schedule: Registered, *, idle: bool) -> list[Item]:
    """Silence must not look like a quiet night."""
    if schedule.problem:
        return [Item("failed", detail=schedule.problem)]
    if schedule.paused:
        return [
            Item("paused", detail=schedule.paused, next_command=f"mewcode schedule resume {schedule.name}")
        ]
    due = next(times_after(schedule.cron, schedule.zone, datetime.fromtimestamp(schedule.served_until, UTC)))
    if due + OVERDUE < datetime.now(UTC):
        return [
            Item("did not run", due, "No scheduler has started it.", next_command="mewcode schedule install")
        ]
    return [Item("not due", due)] if idle else []


async def _item(slot: Slot, store: Store) -> Item:
    try:
        entry = await store.entry(slot.run_name)
        history = await History.load(store, entry.id) if entry else None
    except JournalError as error:
        return Item("failed", slot.time, str(error), slot.run_id)
    if history is None:
        again = f"mewcode schedule run {slot.schedule}" if slot.status in (*_WITHOUT_A_RUN, "missed") else ""
        return Item(_WITHOUT_A_RUN.get(slot.status, slot.status), slot.time, slot.reason, next_command=again)
    outcome = recorded_outcome(history)
    published = [
        output
        for record in history.under("", "phase")
        if record.data["kind"] == "publish"
        and (output := record.data["result"].get("output"))
        and output["action"] != "skipped"
    ]
    links = [
        each["url"] or each.get("path") or f"branch {each['branch']}"
        for each in published
        if _has_place(each)
    ]
    result, detail, command = _verdict(outcome, history, has_published=bool(links))
    if slot.status == "abandoned" and outcome.status in GOING:
        result, detail = "failed", slot.reason
    return Item(result, slot.time, detail, outcome.run_id, outcome.usage, links, command)


def _has_place(published: dict[str, str | None]) -> bool:
    return any(published.get(name) for name in ("url", "path", "branch"))


def _verdict(outcome: Outcome, history: History, *, has_published: bool) -> tuple[str, str, str]:
    def command(verb: str, rest: str = "") -> str:
        return f"mewcode flow {verb} {outcome.run_id} {rest}".strip()

    denials = [notice.message for notice in outcome.notices if notice.level == "denied"]
    if outcome.status == "succeeded":
        said = outcome.message
        if said.startswith("Left to you"):
            return "blocked", said, command("show")
        # A check that finds nothing to do may still leave files behind, such as caches.
        if not has_published and (said.startswith("Nothing to do") or (said and not outcome.usage.tokens)):
            return "nothing to do", said, ""
        if _changed_files(history):
            return "changed", said or "Nothing was published." * (not has_published), command("diff")
        if denials and not (said or has_published):
            return "blocked", denials[0], command("show")
        if has_published or outcome.usage.tokens:
            return "changed" if has_published else "reported", said, command("show")
        return "nothing to do", said, ""
    message = outcome.error["message"] if outcome.error else ""
    if outcome.status == "out_of_budget":
        return "out of budget", message, command("resume", "--budget usd=N,tokens=N")
    if outcome.status == "failed":
        return (
            "blocked" if outcome.error and outcome.error["kind"] == "blocked" else "failed",
            message,
            command("show"),
        )
    if question := next((wait for wait in outcome.waiting if "text" in wait), None):
        return (
            "blocked",
            question["text"],
            command("answer", f"TEXT --phase {shlex.quote(question['phase'])}"),
        )
    next_verb = {"running": "watch", "cancelled": "show"}.get(outcome.status, "resume")
    return outcome.status, "", command(next_verb)


def _changed_files(history: History) -> bool:
    opened = history.get("result", OPENED)
    base = opened and opened.data["value"]["base"]
    return bool(base[0] != latest_files(history)[0]) if base else bool(history.under("", "edit"))
