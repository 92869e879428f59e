"""Gives an agent's commands their sandbox, and tells the model what to expect of it."""

from collections.abc import Sequence

from mewcode.sandbox.sandbox import open_sandbox
from mewcode_steps.agent.agent import Feature
from mewcode_steps.agent.features.permission_gate import PermissionGate
from mewcode_steps.agent.messages import Block, Text


class Sandboxing(Feature):
    # Before permissions, which let more pass in a sandbox.
    order = 190

    async def setup(self) -> None:
        agent, options = self.agent, self.agent.options
        if "Bash" not in agent.tools:
            return
        mode = agent.feature(PermissionGate).mode
        workspace = agent.context.workspace
        agent.sandbox = open_sandbox(workspace, options.sandbox, options.network, read_only=mode == "plan")
        if agent.sandbox:
            agent.sandbox.readable.append(agent.directory)

    async def moved(self) -> None:
        await self.setup()

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        """Not in the system prompt, since phases that share a conversation may differ in this."""
        note = self._note()
        return [*blocks, Text(note)] if note else blocks

    def _note(self) -> str:
        if not (sandbox := self.agent.sandbox):
            return ""
        writable = "$TMPDIR" if sandbox.read_only else "$TMPDIR and the workspace, except .git and .mewcode"
        network = "" if sandbox.network else " It has no network, but can reach a server that it starts."
        return (
            f"In this step Bash runs in a sandbox. It can write only in {writable}, so git can read but not "
            f"stage or commit. Credentials and most other folders are hidden.{network}"
        )
