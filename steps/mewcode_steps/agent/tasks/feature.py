"""Gives an agent its task list and its messages."""

from collections.abc import Sequence

from mewcode_steps.agent.agent import Feature, Turn
from mewcode_steps.agent.messages import Block, Text
from mewcode_steps.agent.subagents.family import HEARD, Scope
from mewcode_steps.agent.subagents.feature import SubAgents
from mewcode_steps.agent.tasks.board import Board


class Tasks(Feature):
    # Last, so that a message which comes while the others judge an answer is still read.
    order = 950

    @property
    def board(self) -> Board:
        return Board.of(self.agent.context.run, Scope.of(self.agent))

    async def setup(self) -> None:
        if self.agent.parent is None:
            self.board.forget()

    async def before_request(self) -> Sequence[Block]:
        return self._mail()

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        return self._mail() if turn.is_final else ()

    async def carry_over(self, tokens: int) -> Sequence[Block]:
        board = self.board
        tasks = sorted(board.tasks, key=lambda task: task.status == "completed")
        return [Text("\n".join(["The task list:", *map(board.line, tasks)]))] if tasks else ()

    def _mail(self) -> list[Block]:
        agent = self.agent
        if agent.parent is None:
            return []
        subagents = agent.feature(SubAgents)
        mail, counter = subagents.family.mail_for(subagents.name), f"{HEARD} {subagents.name}"
        if unread := mail[agent.conversation.state.get(counter, 0) :]:
            agent.share(counter, len(mail))
        return [Text(f"A message from the agent that gave you this task:\n{text}") for text in unread]
