"""Runs a team in this session. A teammate that waits is no task: each waking is a new job of that child."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from mewcode.base.events import TeamChanged, Teammate
from mewcode.engine.branches import cancel_and_wait
from mewcode.engine.run import Run
from mewcode.journal.keys import is_within, join
from mewcode.journal.records import RESULT
from mewcode_steps.agent.agent import Agent
from mewcode_steps.features.subagents.family import STEP, Family, Job, Scope
from mewcode_steps.features.subagents.jobs import carry_out
from mewcode_steps.features.subagents.records import JOB_END
from mewcode_steps.features.subagents.reports import shortened
from mewcode_steps.features.tasks.board import Board, Task
from mewcode_steps.features.teams.copies import TeammateWork, Turns
from mewcode_steps.features.teams.panes import Panes
from mewcode_steps.features.teams.prompts import AWOKEN, first_prompt
from mewcode_steps.features.teams.records import (
    COORDINATOR,
    HARNESS,
    KIND,
    USER,
    Letter,
    Member,
    Team,
    teams_in,
)
from mewcode_steps.features.teams.settings import TeamKeys

# No agent has this name, so none waits for teammates or steers them as its own children.
OWNER = "@team"


class Crew:
    def __init__(self, run: Run, scope: Scope) -> None:
        self.run = run
        self.scope = scope
        self.family = Family.of(run, scope)
        self.board = Board.of(run, scope)
        self.panes = Panes(run)
        self.team: Team | None = None
        self.coordinator: Agent | None = None
        """While it leads. Teammates are woken only then, and work within its phase."""
        self.changed = asyncio.Event()
        self.works: dict[str, TeammateWork] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._turns = Turns(self.family)
        self._shown: TeamChanged | None = None
        self._may_have_records = True

    @staticmethod
    def of(run: Run, scope: Scope) -> "Crew":
        return run.shared(("crew", scope), lambda: Crew(run, scope))

    def refresh(self) -> None:
        """For each coordinator anew, since a retry may have taken records back."""
        if self._may_have_records:
            teams = [e for e in teams_in(self.run.journal, self.scope.root) if e.scope == self.scope.name]
            self.team = next((each for each in teams if not each.is_deleted), None)
            self._may_have_records = bool(teams)

    def record(self, key: str, **data: Any) -> None:
        """Once for each key, so a call that is repeated after a crash adds nothing."""
        assert self.team
        if not self.run.journal.get(KIND, key):
            self.team.apply(KIND.write(self.run.journal, key, {"team": self.team.key, **data}))

    def found(self, key: str, name: str, members: Sequence[Member]) -> None:
        self.team, self._may_have_records = self.team or Team(key, name, self.scope.name), True
        self.record(key, name=name, scope=self.scope.name, members=[asdict(each) for each in members])

    def post(self, key: str, sender: str, to: Sequence[str], text: str, **more: Any) -> None:
        self.record(key, letter={"sender": sender, "to": list(to), "text": text, **more})

    def last_job(self, member: Member) -> Job | None:
        return next((job for job in reversed(self.family.jobs) if job.id == member.id), None)

    def state(self, member: Member) -> str:
        if not (job := self.last_job(member)):
            return "idle" if self.is_held_up(member) else "working"
        status = self.family.status(job)
        return {"running": "working", "completed": "idle"}.get(status, status)

    def is_held_up(self, member: Member) -> bool:
        """It has tasks, and all of them wait for others."""
        return bool(claims := self.claims(member.name)) and all(map(self.board.blockers, claims))

    def claims(self, name: str) -> list[Task]:
        return [e for e in self.board.tasks if e.owner == name and e.status in ("pending", "in_progress")]

    @property
    def busy(self) -> list[asyncio.Task[None]]:
        return [task for task in self._tasks.values() if not task.done()]

    @property
    def faults(self) -> list[BaseException]:
        """What the coordinator must raise, such as a spent budget or a question that parks the run."""
        tasks = filter(None, (self.family.live.get(work.job.key) for work in self.works.values()))
        ended = (task for task in tasks if task.done() and not task.cancelled())
        return [error for task in ended if (error := task.exception())]

    def tend(self) -> None:
        """Does all that the journal shows to be due. It never waits, so what it records is one commit."""
        self._turns.wake()
        self.changed.set()
        if (team := self.team) is None or self.run.journal.broken.done():
            return
        for member in team.members.values():
            self._settle(team, member)
        if coordinator := self.coordinator:
            for member in team.members.values():
                self._wake(team, member, coordinator)
            self._offer_tasks(team, coordinator)
        self.show()

    def _is_busy(self, member: Member) -> bool:
        return member.id in self._tasks and not self._tasks[member.id].done()

    def _settle(self, team: Team, member: Member) -> None:
        job = self.last_job(member)
        if not job or not (ending := self.family.ending(job)) or self._is_busy(member):
            return
        if self.run.journal.get(KIND, key := join(job.key, "report")):
            return
        status = ending["status"]
        released = [task.id for task in self.claims(member.name)] if status != "completed" else []
        for task_id in released:
            self.board.update(join(key, task_id), task_id, member.name, may_reassign=True, status="pending")
        lines = [f"[{self.state(member)}]", *filter(None, ending["notes"])]
        lines += [f"Back on the list: task {', '.join(released)}."] if released else []
        lines.append(shortened(self.family, job))
        if any("result" in each.data for each in self.run.journal.under(job.key, KIND)):
            lines.append(f"Its result: {json.dumps(team.results[member.name], ensure_ascii=False)}")
        facts = {"is_report": True, "can_wait": not ending["shortfall"], "released": released}
        self.post(key, member.name, [COORDINATOR], "\n".join(lines), **facts)

    def unread(self, team: Team, member: Member) -> list[Letter]:
        mailbox = team.mailboxes[member.name]
        return mailbox[self.family.heard(member.id) :] if mailbox else []

    def _wake(self, team: Team, member: Member, coordinator: Agent) -> None:
        if self._is_busy(member):
            return
        job = self.last_job(member)
        if job and not (ending := self.run.journal.get(JOB_END, job.key)):
            if job.key not in self.family.live:
                self._start(job, coordinator)
        elif not job:
            if self.unread(team, member) or not self.is_held_up(member):
                self._start(self._enlist(team, member, coordinator, job), coordinator)
        elif ending and self._has_cause(team, member, ending.data["status"], ending.seq):
            self._start(self._enlist(team, member, coordinator, job), coordinator)

    def _has_cause(self, team: Team, member: Member, status: str, ended: int) -> bool:
        if status == "completed":
            return bool(self.unread(team, member))
        return any(
            each.seq > ended and each.sender in (COORDINATOR, USER) and not each.is_broadcast
            for each in team.mailboxes[member.name]
        )

    def _enlist(self, team: Team, member: Member, coordinator: Agent, last: Job | None) -> Job:
        number = last.number + 1 if last else 1
        # One whose first job ended before it began has yet to hear what it is for.
        has_begun = any(
            self.run.journal.get(RESULT, join(each.key, "input")) for each in self.family.jobs_of(member.id)
        )
        return self.family.add(
            coordinator.context.path(STEP, member.id, number),
            id=member.id,
            number=number,
            owner=OWNER,
            description=f"teammate in {team.name}",
            prompt=AWOKEN
            if has_begun
            else first_prompt(team, member, [*map(self.board.brief, self.claims(member.name))]),
            role=member.role,
            in_worktree=member.in_worktree,
            accounts=[],
        )

    def _start(self, job: Job, coordinator: Agent) -> None:
        work = self.works[job.id] = TeammateWork(coordinator, self.family, job)
        work.turns = self._turns
        self.family.live[job.key] = self._tasks[job.id] = task = asyncio.create_task(self._work(work))
        task.add_done_callback(lambda _: self.tend())

    async def _work(self, work: TeammateWork) -> None:
        limit, job, phase = (
            TeamKeys.of(self.run.config.settings).teams.max_wakes,
            work.job,
            work.parent.context.key,
        )
        if sum(is_within(key, phase) for key in work.earlier) > limit:
            reason = f"It was woken more than {limit} times. Raise teams.max_wakes if the work needs that."
            return self.family.end(job, "failed", reason, [])
        return await carry_out(work)

    def _offer_tasks(self, team: Team, coordinator: Agent) -> None:
        """A free task wakes one idle teammate at a time, and each only once unless it is released again."""
        for task in self.board.tasks:
            idle = [e for e in team.members.values() if not self._is_busy(e) and self.state(e) == "idle"]
            if not idle:
                return
            if task.status != "pending" or self.board.blockers(task):
                continue
            offer = f"{task.id}.{sum(task.id in each.released for each in team.letters)}.{task.owner}"
            asked = {each.to[0] for each in team.letters if each.offer == offer}
            if any(self._is_busy(team.members[name]) for name in asked):
                continue
            # Nothing says whether a task changes files, so one who only reads is left to its own tasks.
            writers = [name for name, each in team.members.items() if each.role["mode"] != "plan"]
            able = [task.owner] if task.owner else writers or list(team.members)
            if member := next((e for e in idle if e.name not in asked and e.name in able), None):
                text = (
                    f"Task {task.id} can be started: {task.subject}\nIf it is for you, claim it to read on."
                )
                key = coordinator.context.path("@offer", member.id, offer)
                self.post(key, HARNESS, [member.name], text, offer=offer)
                self._wake(team, member, coordinator)

    async def stop(self, member: Member, reason: str) -> None:
        if job := self.last_job(member):
            await self.family.stop(job, reason)
        self.tend()

    async def stand_down(self) -> None:
        """Open jobs stay open, for a resume to pick up."""
        self.coordinator = None
        try:
            await cancel_and_wait(self._tasks.values())
        finally:
            for work in self.works.values():
                self.family.live.pop(work.job.key, None)
            self._tasks.clear()
            self.works.clear()
            self.show()

    def roster(self) -> list[Teammate]:
        roster = []
        for member in self.team.members.values() if self.team else ():
            job, state = self.last_job(member), self.state(member)
            started = [f"#{e.id} {e.subject}" for e in self.claims(member.name) if e.status == "in_progress"]
            awaited = sorted(self.team.awaited.get(member.name, ())) if self.team and state == "idle" else []
            doing = f"waits for {', '.join(awaited)}" if awaited else "; ".join(started)
            roster.append(Teammate(member.name, state, doing, job.key if job else ""))
        return roster

    def show(self) -> None:
        team = self.team if self.coordinator else None
        tasks = self.board.tasks if team else []
        done = sum(task.status == "completed" for task in tasks)
        event = TeamChanged("", team.name, tuple(self.roster()), done, len(tasks)) if team else None
        if event != self._shown:
            self._shown = event
            self.run.emit(event or TeamChanged("", "", (), 0, 0))
