"""Gives the agent what the person types during its turn, and the chat's notes."""

from collections.abc import Sequence

from mewcode.errors import PhaseFailure
from mewcode_cli.chat.features.base import ChatFeature
from mewcode_cli.chat.frontend import UserSaid
from mewcode_cli.chat.inbox import Typed
from mewcode_cli.chat.mentions import mentioned_files
from mewcode_steps.agent.agent import Turn
from mewcode_steps.agent.attachments import read_attachments
from mewcode_steps.agent.messages import Block, Text
from mewcode_steps.agent.teams.feature import Teams

STEERED = "steered"
"""In the state of a step that holds steering: the `text` and `attachments` of each line."""
_LEAD_IN = "The user wrote this while you were working:"


class Steering(ChatFeature):
    # Last, and it never waits: no cancel can come between taking a line and journaling it.
    order = 990

    async def setup(self) -> None:
        if self.is_partner:
            self.agent.feature(Teams).is_wanted = self.chat.inbox.has_steering

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        return [*self._notes(), *blocks] if self.is_partner else blocks

    async def before_request(self) -> Sequence[Block]:
        return self._steering()

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        would_end = turn.is_final and not turn.goes_on
        return self._steering() if would_end and self.agent.turn < self.agent.options.max_turns else ()

    def _notes(self) -> list[Block]:
        notes: list[Block] = [Text(note) for note in self.chat.notes if note.strip()]
        self.chat.notes.clear()
        return notes

    def _steering(self) -> list[Block]:
        if not (self.is_partner and (lines := self.chat.inbox.take_steering())):
            return []
        blocks, said = self._notes(), []
        for typed in lines:
            files = self._files(typed)
            self.agent.context.run.emit(UserSaid(self.agent.context.key, typed.text, files, steering=True))
            blocks += [block for name in files for block in self._attached(name)]
            blocks.append(Text(f"{_LEAD_IN}\n{typed.text}"))
            said.append({"text": typed.text, "attachments": files})
        self.agent.share(STEERED, said)
        return blocks

    def _files(self, typed: Typed) -> list[str]:
        mentioned = [] if typed.literal else mentioned_files(typed.text, self.agent.directory)
        return list(dict.fromkeys([*typed.attachments, *mentioned]))

    def _attached(self, name: str) -> list[Block]:
        """A file that cannot go along must cost neither the words nor the work under way."""
        try:
            return read_attachments([name], self.agent.directory, self.agent.may_attach)
        except (PhaseFailure, OSError, RuntimeError, ValueError) as error:
            message = error.message if isinstance(error, PhaseFailure) else f"Cannot attach {name}: {error}"
            self.chat.say(message, "warning")
            return [Text(message)]
