"""Starts and watches an agent's children, and tells it when they end."""

import asyncio
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from mewcode.base.errors import suggest
from mewcode.base.signals import BudgetSpent, Signal
from mewcode.engine.branches import cancel_and_wait, most_urgent
from mewcode.engine.context import Context
from mewcode.engine.preflight import Preflight
from mewcode.journal.keys import is_within
from mewcode_steps.agent.agent import ENVIRONMENT, Agent, Call, Feature, Section, Turn
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.roles import Role
from mewcode_steps.agent.tool import ToolError
from mewcode_steps.features.subagents.catalogue import DefinitionLibrary, catalogue_of, role_from
from mewcode_steps.features.subagents.family import AGENT, Family, Job, Scope
from mewcode_steps.features.subagents.paths import in_copy, originals
from mewcode_steps.features.subagents.reports import heading, report
from mewcode_steps.features.subagents.settings import SubAgentKeys
from mewcode_steps.models.messages import Block, Text, ToolCall

FORK = "fork"
_NEWS = "A sub-agent has ended in the background. This is its report, not a message from the user."
_LISTED, _ROLE = "sub-agents listed", "role"


class SubAgents(Feature):
    order = Order.SUB_AGENTS

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._settings = SubAgentKeys.of(agent.context.run.config.settings).subagents
        self._picked_up = False

    @classmethod
    def preflight(cls, options: AgentOptions, preflight: Preflight) -> None:
        if name := preflight.render(options.role):
            library = DefinitionLibrary(
                preflight.directory, preflight.config.settings, warn=lambda problem: None
            )
            preflight.cache.setdefault("sub-agent definitions", library).current().find(str(name))

    @classmethod
    def find_role(cls, name: str, context: Context) -> Role:
        return role_from(catalogue_of(context.run).find(name), context)

    @cached_property
    def family(self) -> Family:
        return Family.of(self.agent.context.run, Scope.of(self.agent))

    @cached_property
    def name(self) -> str:
        """What this agent is called as the owner of children."""
        if self.agent.parent is None:
            return ""
        job = self.family.at(self.agent.context.key)
        return job.id if job else self.agent.context.key

    async def setup(self) -> None:
        if self.agent.depth >= self._settings.max_depth:
            self.agent.tools.pop(AGENT, None)
            self.agent.tools.pop("SendMessage", None)
        if self.agent.parent is None:
            await self.family.refresh()

    async def system_prompt(self) -> Sequence[Section]:
        sections = [Section(360, listing)] if (listing := self._listing()) else []
        if folders := originals(self.agent):
            note = (
                f"You work on a copy of {folders[0]}, and your changes are merged back. A path there leads "
                "to the same file in your copy. Never write the copy's path into a file."
            )
            sections.append(Section(ENVIRONMENT + 1, note))
        return sections

    async def route_call(self, requested: ToolCall) -> ToolCall:
        return in_copy(requested, self.agent, folders) if (folders := originals(self.agent)) else requested

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        """The prefix of a conversation that goes on may be older than the definitions, or than this role."""
        agent, notes = self.agent, []
        if not agent.conversation.messages or agent.parent:
            return blocks
        for name, text in ((_LISTED, self._listing()), (_ROLE, self.agent.role.system)):
            told = agent.conversation.state.get(name)
            if (
                text
                and text != told
                and (told or f"{text}\n\n" not in f"{agent.conversation.prefix.system}\n\n")
            ):
                agent.share(name, text)
                notes.append(Text(text))
        return [*notes, *blocks]

    def _listing(self) -> str:
        if AGENT not in self.agent.tools:
            return ""
        run = self.agent.context.run
        fork = (
            f"\n- {FORK}: A copy of you, which knows this conversation."
            if SubAgentKeys.of(run.config.settings).enable_fork
            else ""
        )
        return f"# Sub-agents\nTypes for the {AGENT} tool:\n{catalogue_of(run).listing()}{fork}"

    async def carry_over(self, tokens: int) -> Sequence[Block]:
        told = [self.agent.conversation.state.get(name) for name in (_ROLE, _LISTED)]
        children = [heading(self.family, job) for job in reversed(self.family.latest(self.name).values())]
        parts = ["\n".join(["Your sub-agents, latest first:", *children]) if children else "", *told]
        return [Text(part) for part in parts if part]

    def child(self, name: str) -> Job:
        """Only its own: a child that steered a sibling would borrow that one's permissions."""
        own = self.family.latest(self.name)
        if name.strip() not in own:
            raise ToolError(f"You have no sub-agent '{name}'. {suggest(name, own)}".strip())
        return own[name.strip()]

    def enlist(self, key: str, *, background: bool, **facts: Any) -> Job:
        accounts = [
            [each.owner, each.budget.caps, each.opened] for each in self.agent.context.accounts if each.owner
        ]
        job = self.family.add(key, owner=self.name, accounts=accounts, **facts)
        if background:
            self.family.to_background(job)
        return job

    def start(self, job: Job) -> None:
        """Unless it is at work or has ended. It goes on from wherever the journal shows it to be."""
        family, run = self.family, self.agent.context.run
        if job.key not in family.live and not family.ending(job):
            family.live[job.key] = task = asyncio.create_task(self._work(job))
            run.background.add(task)
            task.add_done_callback(run.background.discard)
            # Whoever waits for it raises what it met, but in a chat nobody may.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def _work(self, job: Job) -> None:
        from mewcode_steps.features.subagents.jobs import Work, carry_out

        try:
            async with self.family.places[self.name]:
                await carry_out(Work(self.agent, self.family, job))
        except (BudgetSpent, Exception) as error:
            if not self._outlives(job):
                raise
            self.family.end(job, "failed", str(error) or repr(error), [])

    async def wait(self, job: Job) -> bool:
        """Returns whether it has ended. A chat stops waiting after a while, so that the person can go on."""
        self.start(job)
        if task := self.family.live.get(job.key):
            await asyncio.wait(
                [task], timeout=self._settings.background_after if self.agent.in_chat else None
            )
            if not task.done():
                self.family.to_background(job)
            elif not task.cancelled():
                task.result()
        return self.family.ending(job) is not None

    def _outlives(self, job: Job) -> bool:
        return self.agent.in_chat and self.family.in_background(job)

    def _open_jobs(self) -> list[Job]:
        """Those that this agent answers for. What a failed phase left is not the next one's."""
        key, family = self.agent.context.key, self.family
        return [
            job
            for job in family.jobs
            if job.owner == self.name
            and not family.ending(job)
            and (is_within(job.key, key) or self._outlives(job))
        ]

    def pick_up(self) -> None:
        """At the first new work, since the calls that started background jobs are only replayed."""
        if not self._picked_up:
            self._picked_up = True
            for job in filter(self.family.in_background, self._open_jobs()):
                if (task := self.family.live.get(job.key)) and task.done():
                    del self.family.live[job.key]
                self.start(job)

    async def before_tool(self, call: Call) -> None:
        self.pick_up()

    async def before_request(self) -> Sequence[Block]:
        self.pick_up()
        return self._news()

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        self.pick_up()
        if not turn.is_final:
            return ()
        if tasks := self._awaited():
            await asyncio.wait(tasks)
            if errors := [error for task in tasks if not task.cancelled() and (error := task.exception())]:
                raise most_urgent(errors)
        news = self._news()
        go_on = Text("Take this into account, then give your whole result as your task asks.")
        return [*news, go_on] if news else ()

    def _awaited(self) -> list[asyncio.Task[None]]:
        live = self.family.live
        return [live[job.key] for job in self._open_jobs() if job.key in live and not self._outlives(job)]

    def _news(self) -> list[Block]:
        """That a result was delivered is journaled in the same step as the result itself."""
        agent, family, news = self.agent, self.family, list[Block]()
        for job in family.jobs:
            is_due = job.owner == self.name and family.in_background(job) and family.ending(job)
            if is_due and not agent.conversation.state.get(job.reported):
                agent.share(job.reported, True)
                news.append(Text(f"{_NEWS}\n{report(family, job)}"))
        return news

    async def close(self) -> None:
        jobs = [job for job in self._open_jobs() if not self._outlives(job)]
        tasks = self._awaited()
        try:
            # The run parks or is out of money. The others do too or finish, and their calls are paid for.
            if tasks and isinstance(sys.exception(), Signal):
                await asyncio.wait(tasks)
        finally:
            try:
                await cancel_and_wait(tasks)
            finally:
                for job in jobs:
                    self.family.live.pop(job.key, None)
