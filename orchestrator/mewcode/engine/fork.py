"""Makes a new run from the finished part of another."""

import asyncio
import math
from pathlib import Path
from typing import Any, cast

from mewcode.base.errors import UsageError
from mewcode.engine.authorship import OPENED
from mewcode.engine.launch import adopt, check_machine, checked_id, new_entry, new_id, owning
from mewcode.engine.outcome import Outcome
from mewcode.engine.patches import open_snapshots
from mewcode.engine.records import AUTHORSHIP, OVERTIME, PAUSE, REWIND, REWOUND
from mewcode.engine.replacements import SAVED
from mewcode.engine.resume import Resume, ResumePlan
from mewcode.engine.run import Host, Run
from mewcode.engine.session import Session
from mewcode.engine.stretches import stretches_under
from mewcode.engine.workspace import WORKTREE
from mewcode.journal.history import History
from mewcode.journal.records import (
    END,
    HEARTBEAT,
    NOTICE,
    OMITTED,
    REFUSAL,
    RESERVE,
    RESULT,
    RUN,
    SESSION,
    SETTLE,
    Header,
)
from mewcode.process.git import find_root

# The fork pays for nothing that it inherits, and has its own sessions and workspace.
_LEFT_BEHIND = frozenset(
    {RESERVE, SETTLE, REFUSAL, NOTICE, SESSION, END, HEARTBEAT, PAUSE, REWOUND, OVERTIME}
)


async def fork_run(
    source: str, resume: Resume, host: Host, interrupt: asyncio.Event, run_id: str | None = None
) -> Outcome:
    history = await History.load(host.store, source)
    plan = ResumePlan(history, resume)
    files = await _files_at_fork(plan, host)
    plan.rewinder.plan_file_rewinds()
    return await _branch_off(plan, {"fork": {"of": history.entry.id, **files}}, host, interrupt, run_id)


async def copy_run(
    source: str, resume: Resume, host: Host, interrupt: asyncio.Event, run_id: str | None = None
) -> Outcome:
    """Goes on in the same folder, with the files as they are. A worktree's run gets one of its own."""
    history = await History.load(host.store, source)
    if not Path(history.header["directory"]).is_dir():
        raise UsageError(f"The run's folder {history.header['directory']} is gone. Put it back to fork it.")
    plan = ResumePlan(history, resume, is_copy=True)
    origin: dict[str, Any] = {"copy_of": history.entry.id}
    if history.has(WORKTREE):
        origin["fork"] = {"of": history.entry.id, **await _files_at_fork(plan, host)}
    return await _branch_off(plan, origin, host, interrupt, run_id)


async def _branch_off(
    plan: ResumePlan, origin: dict[str, Any], host: Host, interrupt: asyncio.Event, run_id: str | None
) -> Outcome:
    check_machine(plan.definition, plan.preflight, host)
    run_id = new_id(plan.definition.name) if run_id is None else checked_id(run_id)
    places = {SAVED, "@apply", "@rewind", *((OPENED, WORKTREE) if "fork" in origin else ())}
    kinds = _LEFT_BEHIND | ({AUTHORSHIP} if "fork" in origin else set())
    async with owning(host, run_id, new=True):
        run = Run(run_id, host, plan.preflight.config, [])
        # Every record keeps its number, because some refer to others by it.
        for _, kind, key, _, _, data in plan.history.records:
            own = kind in kinds or key.partition("/")[0] in places
            run.journal.record(*((OMITTED, "", {}) if own else (kind, key, data)), redact=False)
        plan.draft.commit_to(run.journal)
        run.journal.supersede("", kinds=[REWIND], children=False)
        # The fork of a cluster's run is this machine's.
        header = {name: value for name, value in plan.header.items() if name != "cluster"}
        RUN.write(run.journal, "", cast(Header, header | origin))
        definition = adopt(run, plan.definition)
        entry = new_entry(run_id, definition, plan.preflight.directory)
        return await Session(run, entry, definition, plan.budget, plan.given).carry_out(interrupt)


async def _files_at_fork(plan: ResumePlan, host: Host) -> dict[str, Any]:
    directory = Path(plan.header["directory"])
    root = await find_root(directory) if directory.is_dir() else None
    if root is None:
        raise UsageError(f"A fork runs in a git worktree, and {directory} is not in a repository.")
    store = await open_snapshots(host.home, plan.history, root)
    opened = plan.history.get(RESULT, OPENED)
    base = opened and opened.data["value"]["base"]
    if not base:
        # A run that cannot write took no snapshot, so the checkout is all there is.
        base = (await store.take(root)).stored()
    own = [each for each in stretches_under(plan.history, "") if not each.workspace]
    kept = [each for each in stretches_under(plan.draft, "") if each.after and not each.workspace]
    if dropped := plan.rewinder.file_changes().get(""):
        snapshot = dropped[0][0]
        standing = {each.key for each in kept}
        moment = next((each.order for each in own if each.key not in standing), math.inf)
    else:
        snapshot, moment = (kept[-1].after, kept[-1].closed) if kept else (base, math.inf)
    # As it was then: what the run has disowned since is not in those files either.
    bases = [
        each.data["value"]["base"]
        for each in plan.history.records
        if (each.kind, each.key) == (RESULT, OPENED) and each.seq < moment
    ]
    return {"base": (bases and bases[-1]) or base, "snapshot": snapshot}
