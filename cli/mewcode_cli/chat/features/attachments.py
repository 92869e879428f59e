"""Reads the files that go with a message, and asks about those that lie outside the workspace."""

from collections.abc import Sequence
from dataclasses import replace

from mewcode.base.errors import PhaseFailure
from mewcode_cli.chat.dialogs import presentable
from mewcode_cli.chat.features.base import ChatFeature
from mewcode_cli.chat.frontend import Dialog, Option
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.attachments import place_of, read_attachments
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.tool import Access
from mewcode_steps.models.messages import Block, Text
from mewcode_steps.permissions.policy import decide

_OPTIONS = (Option("yes", "Yes, attach it"), Option("no", "No, send the message without it"))


class Attaching(ChatFeature):
    order = Order.ATTACHMENTS

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._names: Sequence[str] = ()

    async def setup(self) -> None:
        if self.is_partner and (options := self.agent.options).attachments:
            self._names, self.agent.options = (
                options.attachments,
                options.model_copy(update={"attachments": []}),
            )

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        return [*await self.read(self._names), *blocks]

    async def read(self, names: Sequence[str]) -> list[Block]:
        """A file that cannot go along costs the words only where nobody would see a warning."""
        blocks: list[Block] = []
        for name in filter(None, names):
            try:
                blocks += await self._read(name)
            except (PhaseFailure, OSError, RuntimeError, ValueError) as error:
                message = (
                    error.message if isinstance(error, PhaseFailure) else f"Cannot attach {name}: {error}"
                )
                # A command file may only mention the file, and cannot be reworded for each use.
                if not (self.chat.frontend.is_attended or name in self.chat.attached):
                    raise PhaseFailure("attachment", message) from None
                self.chat.say(message, "warning")
                blocks.append(Text(message))
        return blocks

    async def _read(self, name: str) -> list[Block]:
        agent, is_attended = self.agent, self.chat.frontend.is_attended
        path, _ = place_of(name, agent.directory)
        policy = agent.permissions.policy
        # Under bypass too: a name in pasted text is no wish to send that file.
        policy = replace(policy, mode="default") if is_attended else policy
        decision = decide(policy, "ReadFile", True, Access((path,)))
        if decision.verdict == "deny":
            raise PhaseFailure("attachment", f"Cannot attach {name}: {decision.reason}")
        if decision.verdict == "allow":
            return read_attachments([name], agent.directory, agent.may_attach)
        # Read first, so that nobody is asked about a file that could not go anyway.
        blocks = read_attachments([name], agent.directory, lambda path: True)
        dialog = Dialog("approval", f"Send {path.resolve()} to the model?", _OPTIONS, reason=decision.reason)
        choice = await self.chat.decide(presentable(dialog, agent.context))
        if choice is None and not is_attended:
            raise PhaseFailure("attachment", f"Cannot attach {name}: {decision.reason}")
        return blocks if choice and choice.value == "yes" else [Text(f"The user chose not to attach {name}.")]
