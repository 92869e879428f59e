"""Puts a run in the queue: a new one, one that is resumed, or one whose time has come."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

from mewcode.base.errors import MewError, UsageError
from mewcode.base.events import Notice
from mewcode.base.secrets import Secrets
from mewcode.cluster.connections import Cluster, open_cluster
from mewcode.cluster.home import borrowing, fetch_snapshots
from mewcode.cluster.objects import check_size, make_pack, store_pack, with_trees
from mewcode.cluster.origin import Origin, origin_of, refuse_lost_helpers, with_basis
from mewcode.engine.launch import Launch, checked_id, new_entry, new_id
from mewcode.engine.outcome import Outcome, recorded_outcome
from mewcode.engine.placement import check_workspace, starts_on_remote, workspace_settings
from mewcode.engine.resume import Resume, ResumePlan, require_same
from mewcode.engine.run import Host
from mewcode.engine.watch import watch
from mewcode.journal.budget import Budget
from mewcode.journal.history import History
from mewcode.journal.journal import Journal
from mewcode.journal.records import DEFINITION, RUN, SESSION, Header, SessionStart
from mewcode.journal.store import RunEntry
from mewcode.process.git import Git
from mewcode.workspace.snapshots import SnapshotStore

TO_BE_CARRIED_OUT = ("running", "interrupted")


async def submit(cluster: Cluster, launch: Launch, host: Host, task_queue: str | None = None) -> str:
    """Returns the run's id. With the id of an existing run, resumes that one unless it is over or going."""
    run_id = new_id(launch.definition.name) if launch.run_id is None else checked_id(launch.run_id)
    if entry := await cluster.store.entry(run_id):
        require_same(launch, await History.load(cluster.store, entry.id))
        if (await cluster.store.lease(entry.id)).state == "free":
            await requeue(cluster, entry.id, Resume(launch.budget), host)
        else:
            await carry_on(cluster, entry.id)
        return entry.id
    if await host.store.entry(run_id):
        raise UsageError(f"Run {run_id} exists on this machine. Choose another --run-id.")
    origin = await origin_of(launch, task_queue or cluster.settings.task_queue)
    origin, pack = await _with_files(origin, launch, host)
    await create(cluster, replace(launch, run_id=run_id), origin, pack)
    return run_id


async def _with_files(origin: Origin, launch: Launch, host: Host) -> tuple[Origin, bytes | None]:
    """The checkout as it is now, and a pack of what the remote lacks of it."""
    root, inputs = Path(origin.root), launch.preflight().inputs
    await check_workspace(launch.definition, launch.directory, inputs)
    git, snapshots = Git(root, filterless=True), await SnapshotStore.open(host.home / "snapshots", root)
    async with snapshots.in_use():
        files = await snapshots.take(root)
        if files.head is None:
            raise UsageError("This branch has no commit for a worker to get. Commit and push first.")
        if files.left_out:
            names = ", ".join(files.left_out[:10])
            host.listener(Notice("", "warning", f"Too large or unreadable, so no worker gets them: {names}"))
        await refuse_lost_helpers(launch.definition, origin, snapshots.git, files.tree)
        wished = workspace_settings(launch.definition, inputs)
        is_local = wished.from_ and not await starts_on_remote(wished, root)
        start = await git.commit_of(wished.from_ or "") if is_local else None
        origin = await with_basis(replace(origin, head=files.head, tree=files.tree, start=start))
        wanted = [files.tree, files.head, *([start] if start else [])]
        pack = await make_pack(borrowing(git, snapshots.path / "objects"), wanted, with_trees(origin.basis))
    check_size(pack or b"")
    return origin, pack


async def create(cluster: Cluster, launch: Launch, origin: Origin, pack: bytes | None = None) -> None:
    assert launch.run_id
    run_id, preflight, store = launch.run_id, launch.preflight(), cluster.store
    async with _owning(cluster, run_id):
        if await store.entry(run_id):
            raise UsageError(f"Run {run_id} exists already. See: mewcode flow show {run_id}")
        if pack:
            await store_pack(store, run_id, pack)
        journal = Journal(store, run_id, [], preflight.config.secrets())
        header: Header = {
            "directory": str(launch.directory),
            "inputs": preflight.inputs,
            "given": sorted(launch.inputs),
            "options": dict(launch.options),
            "cluster": asdict(origin),
        }
        RUN.write(journal, "", header)
        DEFINITION.write(journal, "", launch.definition.stored())
        session: SessionStart = {
            "budget": preflight.budgets[0].caps,
            "given": (launch.budget or Budget()).caps,
        }
        entry = new_entry(run_id, launch.definition, launch.directory)
        number = await _queue(cluster, journal, entry, session | {"unbegun": True})
    await _dispatch(cluster, entry, number, origin.task_queue)


async def requeue(cluster: Cluster, run_id: str, resume: Resume, host: Host) -> None:
    """The resume is planned here, where an edited workflow is. A worker then only goes on."""
    async with _owning(cluster, run_id):
        history = await History.load(cluster.store, run_id)
        if history.entry.status in ("succeeded", "cancelled") and not (resume.rewinds or resume.past_stop):
            return
        plan = ResumePlan(history, resume)
        if not resume.keep_files:
            plan.rewinder.plan_file_rewinds()
        if plan.notice:
            host.listener(Notice("", "warning", plan.notice))
        journal = Journal(cluster.store, history.entry.id, history.records, plan.preflight.config.secrets())
        plan.draft.commit_to(journal)
        if plan.header != history.header:
            RUN.write(journal, "", plan.header)
        if resume.edited or resume.from_now_on:
            DEFINITION.write(journal, "", plan.definition.stored())
        session = history.need(SESSION).data | {
            "budget": plan.budget.caps,
            "given": plan.given.caps,
        }
        number = await _queue(cluster, journal, history.entry, session)
    await _dispatch(cluster, history.entry, number, Origin.of(history.header).task_queue)


async def carry_on(cluster: Cluster, run_id: str, parked_by: int | None = None) -> None:
    """Wakes the run if that dispatch's wait still holds it, and makes up for a kill while it was queued.

    Safe to repeat. A run that has been resumed, paused or removed meanwhile is left alone.
    """

    async def is_stuck() -> bool:
        entry, lease = await cluster.store.entry(run_id), await cluster.store.lease(run_id)
        statuses = (*TO_BE_CARRIED_OUT, *(["waiting"] if lease.dispatch == parked_by else []))
        return entry is not None and entry.status in statuses

    if not await is_stuck():
        return
    history = await History.load(cluster.store, run_id)
    lease = await cluster.store.lease(run_id)
    number = lease.dispatch
    if lease.state == "free" or history.entry.status == "waiting":
        async with _owning(cluster, run_id):
            if not await is_stuck():
                return
            history = await History.load(cluster.store, run_id)
            journal = Journal(cluster.store, run_id, history.records, Secrets())
            number = await _queue(cluster, journal, history.entry, history.need(SESSION).data)
    await _start_workflow(cluster, history.entry, number, Origin.of(history.header).task_queue)


async def resume_on_cluster(run_id: str, host: Host, interrupt: asyncio.Event, resume: Resume) -> Outcome:
    """What `resume_run` means for a cluster's run. An interrupt leaves it running."""
    history = await History.load(host.store, run_id)
    if resume.same_as:
        require_same(resume.same_as, history)
    directory = Path(history.header["directory"])
    async with open_cluster(directory) as cluster:
        await requeue(cluster, history.entry.id, resume, host)
        outcome = await follow(cluster, history.entry.id, host, interrupt)
        return outcome or recorded_outcome(await History.load(cluster.store, history.entry.id))


async def follow(cluster: Cluster, run_id: str, host: Host, interrupt: asyncio.Event) -> Outcome | None:
    """None if it was interrupted."""
    await warn_without_workers(cluster, await History.load(cluster.store, run_id), host)
    if not (outcome := await watch(cluster.store, run_id, host.listener, interrupt)):
        message = f"Run {run_id} goes on. Follow it with: mewcode flow watch {run_id}"
        host.listener(Notice("", "info", message))
    return outcome


async def warn_without_workers(cluster: Cluster, history: History, host: Host) -> None:
    queue = Origin.of(history.header).task_queue
    if history.entry.status == "running" and not await has_workers(cluster, queue):
        host.listener(Notice("", "warning", no_workers(queue)))


async def has_workers(cluster: Cluster, task_queue: str) -> bool:
    """Whether one has asked for work lately, as Temporal sees it."""
    from temporalio.api.enums.v1 import TaskQueueType
    from temporalio.api.taskqueue.v1 import TaskQueue
    from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

    request = DescribeTaskQueueRequest(
        namespace=cluster.temporal.namespace,
        task_queue=TaskQueue(name=task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    return bool((await cluster.temporal.workflow_service.describe_task_queue(request)).pollers)


def no_workers(task_queue: str) -> str:
    return f"No worker serves '{task_queue}' yet. Start one with: mewcode worker --task-queue {task_queue}"


@asynccontextmanager
async def _owning(cluster: Cluster, run_id: str) -> AsyncIterator[None]:
    if not await cluster.store.acquire(run_id):
        raise UsageError(f"Run {run_id} is running on a worker. Follow it with: mewcode flow watch {run_id}")
    try:
        yield
    finally:
        await cluster.store.release(run_id)


async def _queue(cluster: Cluster, journal: Journal, entry: RunEntry, session: SessionStart) -> int:
    """Gives the run up to the workers. Returns the dispatch's number."""
    SESSION.write(journal, "", session)
    journal.update_entry(replace(entry, status="running", updated=time.time()))
    await journal.flush()
    return await cluster.store.dispatch(entry.id)


async def _dispatch(cluster: Cluster, entry: RunEntry, number: int, task_queue: str) -> None:
    from temporalio.service import RPCError

    try:
        await _start_workflow(cluster, entry, number, task_queue)
    except RPCError as error:
        await cluster.store.withdraw(entry.id, number)
        raise MewError(
            f"Run {entry.id} is recorded, but Temporal did not take it: {error.message}. "
            f"Queue it again with: mewcode flow resume {entry.id}"
        ) from None


def workflow_id(entry: RunEntry, number: int) -> str:
    """With the run's birth, or an open workflow of a namesake in an earlier database would pass for it."""
    return f"{entry.id}/{round(entry.created * 1000):x}/{number}"


async def _start_workflow(cluster: Cluster, entry: RunEntry, number: int, task_queue: str) -> None:
    from temporalio.exceptions import WorkflowAlreadyStartedError

    from mewcode.cluster.workflows import Dispatch, DispatchWorkflow

    with suppress(WorkflowAlreadyStartedError):
        await cluster.temporal.start_workflow(
            DispatchWorkflow.run,
            Dispatch(entry.id, number, cluster.settings.heartbeat_timeout),
            id=workflow_id(entry, number),
            task_queue=task_queue,
        )


class ClusterRuns:
    """The engine's `Remote`."""

    resume = staticmethod(resume_on_cluster)
    fetch_snapshots = staticmethod(fetch_snapshots)
