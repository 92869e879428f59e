"""Shows stored runs."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from mewcode.base import paths
from mewcode.base.events import PhaseEnded
from mewcode.base.text import text_or_json
from mewcode.base.units import format_time
from mewcode.base.usage import Usage
from mewcode.engine.outcome import recorded_outcome
from mewcode.engine.patches import was_applied
from mewcode.journal.history import History, find_phase, with_true_status
from mewcode.journal.keys import parent_of
from mewcode.journal.records import PHASE, UNWOUND
from mewcode.journal.store import RunEntry, Store
from mewcode.scheduler.records import fold_idle
from mewcode_cli.common.display.plain import ending_words
from mewcode_cli.common.display.summary import format_spend, result_text, shown_path, summary_lines
from mewcode_cli.common.display.text import one_line, say, say_json, table
from mewcode_cli.common.options import here
from mewcode_cli.common.runner import choose_run
from mewcode_steps.kinds.trials import was_rolled_back


def _about(entry: RunEntry) -> dict[str, Any]:
    started = datetime.fromtimestamp(entry.created).astimezone().isoformat(timespec="seconds")
    return {"run_id": entry.id, "workflow": entry.workflow, "project": entry.project, "started": started}


async def list_runs(store: Store, *, everywhere: bool, limit: int, as_json: bool) -> None:
    listed = []
    entries = await store.entries(
        None if everywhere else str(paths.project_root(here())), limit if as_json else None
    )
    shown = [(each, 1) for each in entries] if as_json else fold_idle(entries)[: limit or None]
    counts = {entry.id: count for entry, count in shown if count > 1}
    for entry, _ in shown:
        # Only a run that recorded its ending has its spend in the index.
        if entry.status == "running":
            usage = (await History.load(store, entry.id)).spending.spent()
        else:
            usage = Usage(**entry.usage or {})
        listed.append((_about(entry) | {"status": (await with_true_status(store, entry)).status}, usage))
    if as_json:
        say_json([about | {"usage": usage.public()} for about, usage in listed])
    elif listed:
        rows = [["RUN", "WORKFLOW", "STATUS", "STARTED", "SPEND", "PROJECT"]]
        for about, usage in listed:
            started = format_time(datetime.fromisoformat(about["started"]))
            name = one_line(about["workflow"], 30)
            idle = f"nothing, in {counts[about['run_id']]} runs" if about["run_id"] in counts else ""
            rows.append(
                [
                    about["run_id"],
                    name,
                    about["status"],
                    started,
                    idle or format_spend(usage),
                    about["project"],
                ]
            )
        say(table([row if everywhere else row[:-1] for row in rows]))
    else:
        say("No runs yet." if everywhere else "No runs in this project. See every project's with --all.")


def _line(history: History, phase: PhaseEnded) -> tuple[str, ...]:
    undone = ", rolled back" * was_rolled_back(history, parent_of(phase.path))
    return shown_path(phase.path), phase.kind, ending_words(phase) + undone, one_line(phase.message, 80)


async def show_run(store: Store, run: str | None, phase: str | None, *, as_json: bool) -> None:
    history = await History.load(store, await choose_run(store, run))
    outcome, phases = recorded_outcome(history), history.phases()
    if phase is not None:
        path = find_phase(history, phase)
        ending = history.first(path, PHASE, UNWOUND)
        say_json(
            ending.data["result"] if ending else {"status": next(p.status for p in phases if p.path == path)}
        )
    elif as_json:
        rows = [
            {"path": shown_path(each.path), "kind": each.kind, "status": each.status, "message": each.message}
            | {"seconds": round(each.seconds, 3), "usage": each.spent.public()}
            for each in phases
        ]
        notices = [
            {"path": shown_path(n.path), "level": n.level, "message": n.message} for n in outcome.notices
        ]
        details = {"inputs": history.header["inputs"], "phases": rows, "notices": notices}
        say_json(_about(history.entry) | outcome.to_json() | details)
    else:
        started = format_time(history.entry.created)
        say(f"{history.entry.workflow}, started {started} in {history.header['directory']}")
        for name, value in history.header["inputs"].items():
            if value not in (None, ""):
                say(f"  {name} = {one_line(text_or_json(value))}")
        say(table([("PHASE", "KIND", "STATUS", ""), *(_line(history, each) for each in phases)]))
        for notice in outcome.notices:
            if notice.level == "warning":
                say(f"warning: {notice.message}")
        said = replace(outcome, worktree=None) if was_applied(history) else outcome
        say(result_text(outcome) + "\n".join(summary_lines(said)))
