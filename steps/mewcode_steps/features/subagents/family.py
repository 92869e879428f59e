"""The children of one conversation and all their descendants, as the journal and this session know them."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, cast

from mewcode.engine.branches import cancel_and_wait
from mewcode.engine.run import Run
from mewcode.journal.keys import join
from mewcode.journal.records import RESULT
from mewcode.journal.store import Kind, Record
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.tool import ToolError
from mewcode_steps.features.subagents.records import BACKGROUND, JOB, JOB_END, MAIL, PLACE, JobEnd, JobStart
from mewcode_steps.features.subagents.settings import SubAgentKeys

AGENT = "Agent"
STEP = "~agent"
HEARD = "messages heard by"
NOT_MERGED = "Its changes were not merged. They are in {}."
Status = Literal["running", "interrupted", "completed", "failed", "stopped"]


@dataclass(frozen=True)
class Scope:
    """A named conversation, or else one phase's own."""

    name: str
    root: str
    """The key below which all its records lie."""

    @staticmethod
    def of(agent: Agent) -> "Scope":
        while agent.parent:
            agent = agent.parent
        if name := agent.options.conversation:
            return Scope(join(agent.context.workflow_key, name), "")
        return Scope(f"@{agent.context.key}", agent.context.key)

    def records(self, run: Run, kind: Kind[Any]) -> list[Record]:
        """They lie with the calls that made them, so a retry or a rewind takes them back."""
        return [each for each in run.journal.under(self.root, kind) if each.data["scope"] == self.name]


@dataclass(frozen=True)
class Job:
    """One stretch of a child's work. Each message to a child that has ended starts another."""

    key: str
    seq: int
    scope: str
    id: str
    """The child's."""
    number: int
    owner: str
    """The child that started it, or empty for the conversation's own agent."""
    description: str
    prompt: str
    role: dict[str, Any]
    in_worktree: bool
    accounts: list[Any]
    """The budgets of the phases around it, which hold even if it outlives them."""

    @staticmethod
    def of(record: Record) -> "Job":
        return Job(record.key, record.seq, **record.data)

    @property
    def reported(self) -> str:
        """The name under which the owner's conversation notes that it has the result."""
        return f"reported {self.id}.{self.number}"


def require_room(agent: Agent) -> None:
    if agent.depth >= (most := SubAgentKeys.of(agent.context.run.config.settings).subagents.max_depth):
        raise ToolError(f"Sub-agents may nest {most} deep at most. Do the task yourself.")


def note_end(run: Run, key: str, status: Status, text: str, notes: list[str], shortfall: str = "") -> None:
    """`shortfall` says what was left undone. The user hears it from here, whatever the parent says."""
    JOB_END.write(run.journal, key, {"status": status, "text": text, "notes": notes, "shortfall": shortfall})
    if shortfall:
        run.notify(key, "warning", shortfall)


def job_key(call_key: str) -> str:
    """Beside the call, not below it: a question below a call that has returned would count as closed."""
    turn, _, index = call_key.rpartition("/tool/")
    return join(turn, STEP, index)


class Family:
    def __init__(self, run: Run, scope: Scope) -> None:
        self.run = run
        self.scope = scope
        self.jobs: list[Job] = []
        self.mail: list[Record] = []
        self.live: dict[str, asyncio.Task[None]] = {}
        """By job key. One that is done has parked, or met something that its owner must raise."""
        self.places: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(SubAgentKeys.of(run.config.settings).subagents.max_concurrent)
        )
        """By owner, so that a child never waits for a place that its ancestors hold."""
        self.reload()

    @staticmethod
    def of(run: Run, scope: Scope) -> "Family":
        return run.shared(("family", scope), lambda: Family(run, scope))

    def reload(self) -> None:
        self.jobs = [Job.of(record) for record in self.scope.records(self.run, JOB)]
        self.mail = self.scope.records(self.run, MAIL) if self.jobs else []

    async def refresh(self) -> None:
        """A retry may have taken jobs back since an earlier phase looked."""
        if self.jobs:
            self.reload()
            kept = {job.key for job in self.jobs}
            await cancel_and_wait([self.live.pop(key) for key in list(self.live) if key not in kept])

    def add(self, key: str, **facts: Any) -> Job:
        self.jobs.append(
            Job.of(JOB.write(self.run.journal, key, cast(JobStart, {"scope": self.scope.name, **facts})))
        )
        return self.jobs[-1]

    def new_id(self) -> str:
        """The next free `agent-N`. Teammates are named, so they are not counted."""
        numbers = (int(job.id.removeprefix("agent-")) for job in self.jobs if job.id.startswith("agent-"))
        return f"agent-{max(numbers, default=0) + 1}"

    def at(self, key: str) -> Job | None:
        return Job.of(record) if (record := self.run.journal.get(JOB, key)) else None

    def jobs_of(self, child: str) -> list[Job]:
        return [job for job in self.jobs if job.id == child]

    def latest(self, owner: str | None = None) -> dict[str, Job]:
        """Each child's last job, by its id."""
        return {job.id: job for job in self.jobs if owner in (None, job.owner)}

    def ending(self, job: Job) -> JobEnd | None:
        return record.data if (record := self.run.journal.get(JOB_END, job.key)) else None

    def status(self, job: Job) -> Status:
        if ending := self.ending(job):
            status: Status = ending["status"]
            return status
        return "running" if job.key in self.live else "interrupted"

    def in_background(self, job: Job) -> bool:
        return self.run.journal.get(BACKGROUND, job.key) is not None

    def to_background(self, job: Job) -> None:
        if not self.in_background(job):
            BACKGROUND.write(self.run.journal, job.key, {})

    def end(self, job: Job, status: Status, text: str, notes: list[str], *, unmerged: bool = False) -> None:
        """With `unmerged`, the first note says where its work lies."""
        self.live.pop(job.key, None)
        name = f"{job.id} ({job.description})"
        undone = ([f"It failed: {text[:500]}"] if status == "failed" else []) + notes[:unmerged]
        note_end(self.run, job.key, status, text, notes, " ".join([f"{name}:", *undone]) if undone else "")
        if self.in_background(job):
            if not undone:
                self.run.notify(job.key, "info", f"{name} has ended: {status}.")
            for watcher in watchers(self.run):
                asyncio.get_running_loop().call_soon(watcher, self, job)

    async def stop(self, job: Job, reason: str) -> None:
        if self.ending(job):
            return
        task, place = self.live.get(job.key), self.run.journal.get(PLACE, self.jobs_of(job.id)[0].key)
        # First, so that whoever waits for the task finds the ending, and a resume does not pick it up.
        self.end(job, "stopped", reason, [NOT_MERGED.format(place.data["root"])] if place else [])
        await cancel_and_wait([task] if task else [])
        await self.run.abandon(job.key)

    def post(self, key: str, to: str, text: str) -> None:
        self.mail.append(
            MAIL.write(self.run.journal, key, {"scope": self.scope.name, "to": to, "text": text})
        )

    def mail_for(self, child: str) -> list[str]:
        return [each.data["text"] for each in self.mail if each.data["to"] == child]

    def heard(self, child: str) -> int:
        """How many messages have reached the child's conversation."""
        steps = (
            each.data["value"]
            for job in self.jobs_of(child)
            for each in self.run.journal.under(job.key, RESULT)
        )
        states = (step.get("state", {}) for step in steps if isinstance(step, dict))
        return max((state.get(f"{HEARD} {child}", 0) for state in states), default=0)


def watchers(run: Run) -> list[Callable[[Family, Job], None]]:
    return run.shared("watchers of sub-agents", list[Callable[[Family, Job], None]])
