"""An agent's part in a team: leading it, or being one of its teammates."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from mewcode.base.errors import JournalError
from mewcode.base.signals import Signal
from mewcode.engine.branches import cancel_and_wait, most_urgent
from mewcode.journal.keys import is_within
from mewcode_steps.agent.agent import Agent, Turn
from mewcode_steps.agent.tool import ToolError
from mewcode_steps.features.subagents.family import HEARD
from mewcode_steps.features.teams import prompts
from mewcode_steps.features.teams.crew import Crew
from mewcode_steps.features.teams.inbox import Doorway
from mewcode_steps.features.teams.loose_ends import loose_ends, standstill
from mewcode_steps.features.teams.records import COORDINATOR, EVERYONE, LEADS, USER, Letter, Member, Team
from mewcode_steps.models.messages import Block, Text

POLL_SECONDS = 0.2


class Membership:
    name: str

    def __init__(self, agent: Agent, crew: Crew) -> None:
        self.agent = agent
        self.crew = crew

    @property
    def team(self) -> Team:
        if self.crew.team is None:
            raise ToolError("There is no team. Start one with TeamCreate.")
        return self.crew.team

    @property
    def _counter(self) -> str:
        raise NotImplementedError

    def unread(self) -> list[Letter]:
        team = self.crew.team
        return (
            team.mailboxes[self.name][self.agent.conversation.state.get(self._counter, 0) :] if team else []
        )

    def unread_texts(self) -> list[str]:
        return [prompts.as_read(letter) for letter in self.unread()]

    def read_mail(self) -> list[Block]:
        """That they were read is journaled in the same step as the letters themselves."""
        if texts := self.unread_texts():
            self.agent.share(self._counter, len(self.team.mailboxes[self.name]))
        return [Text(text) for text in texts]

    def acted(self) -> None:
        """It has changed something that others may be waiting for."""
        self.crew.tend()

    async def pick_up(self) -> None:
        """There is new work, and no longer a replay."""

    async def at_answer(self, turn: Turn, is_wanted: Callable[[], bool]) -> Sequence[Block]:
        raise NotImplementedError

    async def close(self) -> None:
        pass


class Following(Membership):
    def __init__(self, agent: Agent, crew: Crew, member: Member) -> None:
        super().__init__(agent, crew)
        self.member = member
        self.name = member.name

    @property
    def _counter(self) -> str:
        return f"{HEARD} {self.member.id}"

    async def at_answer(self, turn: Turn, is_wanted: Callable[[], bool]) -> Sequence[Block]:
        # On its last turn it ends, and the mail wakes it again.
        if self.agent.turn >= self.agent.options.max_turns:
            return ()
        if (mail := self.read_mail()) or turn.goes_on:
            return mail
        team = self.team
        owes = self.member.output is not None and self.name not in team.results
        waits = team.awaited.get(self.name) or self.crew.is_held_up(self.member)
        if owes and not waits and not self.agent.recall("reminded"):
            self.agent.remember("reminded", True)
            return [Text("Deliver your result with SyntheticOutput, or say what you are waiting for.")]
        return ()


class Leading(Membership):
    name = COORDINATOR

    def __init__(self, agent: Agent, crew: Crew) -> None:
        super().__init__(agent, crew)
        self._listener: asyncio.Task[None] | None = None

    @property
    def _counter(self) -> str:
        return f"mail read in the team of {self.team.key}"

    @property
    def is_engaged(self) -> bool:
        """A team outlasts a phase. A later one, such as the reply after Esc, need not want it to go on."""
        return self.agent.context.journal.get(LEADS, self.agent.context.key) is not None

    def acted(self) -> None:
        if self.crew.team:
            if not self.is_engaged:
                LEADS.write(self.agent.context.journal, self.agent.context.key, {})
            self.crew.coordinator = self.agent
        self.crew.tend()

    async def pick_up(self) -> None:
        crew = self.crew
        if (team := crew.team) is None:
            return
        if self._listener is None:
            for member in team.members.values():
                if (job := crew.last_job(member)) and not is_within(job.key, self.agent.context.key):
                    await crew.stop(member, "It was interrupted. SendMessage makes it go on.")
            await crew.panes.open(team)
        self.listen()
        if self.is_engaged and crew.coordinator is None:
            self.acted()
        await self._let_in()

    def listen(self) -> None:
        async def keep_listening() -> None:
            with suppress(JournalError):
                while True:
                    await asyncio.sleep(POLL_SECONDS)
                    if self.crew.coordinator:
                        await self._let_in()

        self._listener = self._listener or asyncio.create_task(keep_listening())

    async def _let_in(self) -> None:
        crew, context = self.crew, self.agent.context
        if (team := crew.team) is None:
            return
        doorway = Doorway(context.run.folder, team.key)
        if not (waiting := doorway.waiting()):
            return
        for ticket, name, text in waiting:
            to = [each for each in (COORDINATOR, *team.members) if name in (each, EVERYONE)]
            if all(letter.ticket != ticket for letter in team.letters):
                facts = {"ticket": ticket, "is_broadcast": name == EVERYONE}
                crew.post(context.path("@typed", ticket), USER, to, text, **facts)
        self.acted()
        await context.journal.flush()
        for ticket, _, _ in waiting:
            doorway.remove(ticket)

    async def at_answer(self, turn: Turn, is_wanted: Callable[[], bool]) -> Sequence[Block]:
        crew = self.crew
        if (team := crew.team) is None or turn.goes_on:
            return ()
        while await self._must_wait():
            if is_wanted():
                return [*self.read_mail(), Text(prompts.STILL_AT_WORK)]
            crew.changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await crew.changed.wait()
        if not crew.busy and crew.faults:
            raise most_urgent(crew.faults)
        mail = self.read_mail()
        if not crew.busy and self.is_engaged and (left := loose_ends(crew, team)):
            return [*mail, self._last_call(team, left, turn, has_news=bool(mail))]
        if mail:
            return [*mail, Text(f"{prompts.STILL_AT_WORK} {prompts.GO_ON}" if crew.busy else prompts.GO_ON)]
        # Nobody may be woken while other features judge this answer.
        crew.coordinator = None
        return ()

    async def _must_wait(self) -> bool:
        crew = self.crew
        if not crew.busy:
            await self._let_in()
        # One may have ended just now, with its callback still to come.
        if not crew.busy:
            crew.tend()
        return bool(crew.busy) and all(letter.can_wait for letter in self.unread())

    def _last_call(self, team: Team, left: str, turn: Turn, *, has_news: bool) -> Text:
        if not has_news and self.agent.recall("loose ends") == left:
            raise standstill(self.crew, team, turn.reply.text)
        self.agent.remember("loose ends", left)
        return Text(
            f"Nobody in the team is working any more, and this is left:\n{left}\n"
            "Wake a teammate with SendMessage, or finish or delete the tasks yourself. To give up on the "
            "rest, call TeamDelete with `abandon`. If you only reply again, this step fails."
        )

    async def close(self) -> None:
        crew = self.crew
        crew.coordinator = None
        try:
            # The run parks or is out of money. The teammates do too or finish, and their calls are paid for.
            if crew.busy and isinstance(sys.exception(), Signal):
                await asyncio.wait(crew.busy)
        finally:
            try:
                await cancel_and_wait([self._listener] if self._listener else [])
            finally:
                await crew.stand_down()
            if not self.agent.in_chat:
                await crew.panes.close()
