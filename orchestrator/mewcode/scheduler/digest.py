"""What each schedule came to since a given time, read from its runs' journals."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import reduce

from mewcode.base.errors import JournalError
from mewcode.base.usage import Usage
from mewcode.engine.authorship import OPENED
from mewcode.engine.outcome import Outcome, recorded_outcome
from mewcode.engine.records import EDIT
from mewcode.engine.workspace import latest_files
from mewcode.journal.history import History
from mewcode.journal.records import PHASE, RESULT
from mewcode.journal.store import Store
from mewcode.process.git_names import listed
from mewcode.scheduler.cron import times_after
from mewcode.scheduler.records import GOING, OPEN, Registered, Slot
from mewcode.scheduler.registry import Registry

# A scheduler that is running starts a slot well within this.
OVERDUE = timedelta(minutes=5)
IDLE = ("nothing to do", "skipped", "missed", "blocked", "out of budget")
ROUTINE = ("nothing to do", "skipped", "not due")
WELL = ("changed", "reported", "running", "queued", "starting", "removed", *ROUTINE)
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
class JobReport:
    name: str
    project: str
    items: Sequence[Item]

    def ranked(self) -> list[tuple[Item, int]]:
        """Its present state and what needs attention come first, and the latest before the older.

        Slots that spent and did nothing stand once, as the latest of their kind, with their number.
        """
        groups: dict[object, list[Item]] = {}
        for index, item in enumerate(self.items):
            is_idle = item.result in IDLE and not (item.usage.tokens or item.links)
            key = (item.result, item.detail if item.result == "blocked" else "") if is_idle else index
            groups[key] = [*groups.pop(key, []), item]
        folded = [(group[-1], len(group)) for group in reversed(groups.values())]
        return sorted(folded, key=lambda pair: (pair[0].result in WELL, pair[0].result in ROUTINE))


def total_of(jobs: Sequence[JobReport]) -> Usage:
    return reduce(Usage.plus, (item.usage for job in jobs for item in job.items), Usage())


@dataclass(frozen=True)
class _Place:
    """What serves a schedule, the command that starts that, and what its own commands end with."""

    server: str
    start: str
    flag: str


_HERE = _Place("scheduler", "mewcode schedule install", "")
_ON_A_CLUSTER = _Place("worker", "mewcode worker", " --cluster")


async def collect_digest(
    registry: Registry,
    store: Store,
    since: datetime,
    names: Sequence[str] = (),
    shared: Sequence[tuple[Registered, Sequence[Slot]]] = (),
) -> list[JobReport]:
    """`shared` are a cluster's schedules, with their slots."""
    local = registry.schedules(removed_too=not names)
    if names:
        wanted = {name.lower() for name in names}
        shared = [(each, slots) for each, slots in shared if each.name.lower() in wanted]
        only_shared = {each.name.lower() for each, _ in shared} - {each.name.lower() for each in local}
        local = [registry.get(name) for name in names if name.lower() not in only_shared]
    jobs = []
    for schedule in local:
        # A run that still waits for somebody is news however old it is.
        news = [*registry.open_slots(schedule.name), *registry.slots(schedule.name, since)]
        if schedule.removed and not (news := [each for each in news if each.run_id]):
            continue
        jobs.append(await _job(schedule, news, store, _HERE))
    for schedule, slots in shared:
        news = [each for each in slots if each.recorded >= since.timestamp() or each.status in OPEN]
        jobs.append(await _job(schedule, news, store, _ON_A_CLUSTER))
    return jobs


async def _job(schedule: Registered, slots: Sequence[Slot], store: Store, place: _Place) -> JobReport:
    by_time = {slot.at: slot for slot in slots}
    items = [await _item(by_time[at], store, place) for at in sorted(by_time)]
    # Only a run by hand starts off the minute. It has made up for the earlier slots that had none.
    latest = max(
        (index for index, at in enumerate(sorted(by_time)) if at % 60 and by_time[at].run_id), default=0
    )
    items[:latest] = [each if each.run_id else replace(each, next_command="") for each in items[:latest]]
    return JobReport(schedule.name, schedule.project, [*items, *_standing(schedule, place, idle=not items)])


def _standing(schedule: Registered, place: _Place, *, idle: bool) -> list[Item]:
    """Silence must not look like a quiet night."""
    if schedule.removed:
        return [Item("removed", detail="The schedule has been removed.")]
    if schedule.problem:
        return [Item("failed", detail=schedule.problem)]
    if schedule.paused:
        resume = f"mewcode schedule resume {schedule.name}{place.flag}"
        return [Item("paused", detail=schedule.paused, next_command=resume)]
    due = next(times_after(schedule.cron, schedule.zone, datetime.fromtimestamp(schedule.served_until, UTC)))
    if due + OVERDUE < datetime.now(UTC):
        return [Item("did not run", due, f"No {place.server} has started it.", next_command=place.start)]
    return [Item("not due", due)] if idle else []


async def _item(slot: Slot, store: Store, place: _Place) -> Item:
    try:
        entry = await store.entry(slot.run_name)
        history = await History.load(store, entry.id) if entry else None
    except JournalError as error:
        return Item("failed", slot.time, str(error), slot.run_id)
    if history is None:
        is_owed = slot.status in (*_WITHOUT_A_RUN, "missed")
        again = f"mewcode schedule run {slot.schedule}{place.flag}" if is_owed else ""
        return Item(_WITHOUT_A_RUN.get(slot.status, slot.status), slot.time, slot.reason, next_command=again)
    outcome = recorded_outcome(history)
    published = [
        output
        for record in history.under("", PHASE)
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
        idle = f" No file was changed by: {listed(outcome.unchanged)}" if outcome.unchanged else ""
        if _changed_files(history):
            said = said or ("" if has_published else "Nothing was published.")
            return "changed", (said + idle).strip(), command("diff")
        if denials and not (said or has_published):
            return "blocked", denials[0], command("show")
        if has_published or outcome.usage.tokens:
            return "changed" if has_published else "reported", (said + idle).strip(), command("show")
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
    opened = history.get(RESULT, OPENED)
    base = opened and opened.data["value"]["base"]
    return bool(base[0] != latest_files(history)[0]) if base else bool(history.under("", EDIT))
