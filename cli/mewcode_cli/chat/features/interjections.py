"""Gives the agent what the person types during its turn, and the chat's notes."""

from collections.abc import Sequence
from typing import NamedTuple

from mewcode_cli.chat.features.attachments import Attaching
from mewcode_cli.chat.features.base import ChatFeature
from mewcode_cli.chat.frontend import UserSaid
from mewcode_cli.chat.inbox import Typed
from mewcode_cli.chat.mentions import files_of
from mewcode_steps.agent.agent import Turn
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.transcript import STEERED
from mewcode_steps.features.hooks.feature import fire_steering
from mewcode_steps.features.teams.feature import Teams
from mewcode_steps.models.messages import Block, Text

_LEAD_IN = "The user wrote this while you were working:"


class _Line(NamedTuple):
    typed: Typed
    files: list[str]
    blocks: list[Block]


class Steering(ChatFeature):
    order = Order.STEERING

    async def setup(self) -> None:
        if self.is_partner:
            self.agent.feature(Teams).is_wanted = lambda: bool(self.chat.inbox.steering())

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        return [*self._notes(), *blocks] if self.is_partner else blocks

    async def before_request(self) -> Sequence[Block]:
        return await self._steering()

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        would_end = turn.is_final and not turn.goes_on
        return await self._steering() if would_end and self.agent.turn < self.agent.options.max_turns else ()

    def _notes(self) -> list[Block]:
        notes: list[Block] = [Text(note) for note in self.chat.notes if note.strip()]
        self.chat.notes.clear()
        return notes

    async def _steering(self) -> list[Block]:
        if not self.is_partner:
            return []
        inbox, context = self.chat.inbox, self.agent.context
        # The lines stay in the inbox while a dialog or a hook is waited for, so that a cancel loses none.
        ready = [await self._prepared(typed) for typed in inbox.steering()]
        taken = {id(each) for each in inbox.take(lambda typed: any(typed is line.typed for line in ready))}
        if not (lines := [line for line in ready if id(line.typed) in taken]):
            return []
        for line in lines:
            context.run.emit(UserSaid(context.key, line.typed.text, line.files, steering=True))
        self.agent.share(STEERED, [{"text": line.typed.text, "attachments": line.files} for line in lines])
        return [*self._notes(), *(block for line in lines for block in line.blocks)]

    async def _prepared(self, typed: Typed) -> _Line:
        files = files_of(typed, self.agent.directory)
        attached = await self.agent.feature(Attaching).read(files)
        from_hooks = await fire_steering(self.agent, typed.text)
        return _Line(typed, files, [*attached, Text(f"{_LEAD_IN}\n{typed.text}"), *from_hooks])
