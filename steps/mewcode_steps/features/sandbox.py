"""Gives an agent's commands their sandbox, and tells the model what to expect of it."""

from collections.abc import Iterator, Sequence

from mewcode.sandbox.sandbox import Sandbox, open_sandbox, warn_unconfined
from mewcode_steps.agent.agent import Agent, Call, Feature, Turn
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.tool import ToolOutput
from mewcode_steps.models.messages import Block, Text


class Sandboxing(Feature):
    order = Order.SANDBOX

    async def setup(self) -> None:
        agent, options = self.agent, self.agent.options
        if "Bash" not in agent.tools:
            return
        agent.sandbox = open_sandbox(agent.context.workspace, options.sandbox, options.network)
        if agent.sandbox:
            agent.sandbox.read_only = agent.permissions.mode == "plan"
            agent.sandbox.readable.append(agent.directory)
            agent.sandbox.moves = True

    async def close(self) -> None:
        if self.agent.sandbox:
            await self.agent.sandbox.close()

    async def moved(self) -> None:
        await self.close()
        await self.setup()

    async def before_tool(self, call: Call) -> ToolOutput | None:
        if call.access.command is not None and not self.agent.sandbox:
            warn_unconfined(self.agent.context.run, self.agent.options.sandbox, self.agent.options.network)
        # The file tools are not confined: they check a path, and then open it.
        for sandbox in self._of_family() if call.access.reads or call.access.writes else ():
            await sandbox.hold()
        return None

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        for sandbox in self._of_family():
            sandbox.release()
        return ()

    def _of_family(self) -> Iterator[Sandbox]:
        agent: Agent | None = self.agent
        while agent:
            if agent.sandbox:
                yield agent.sandbox
            agent = agent.parent

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        """Not in the system prompt, since phases that share a conversation may differ in this."""
        note = self._note()
        return [*blocks, Text(note)] if note else blocks

    def _note(self) -> str:
        if "Bash" not in self.agent.tools:
            return ""
        policy, sandbox = self.agent.permissions.policy, self.agent.sandbox
        if not policy.run_code or (policy.mode == "plan" and not policy.runs_anything):
            return (
                "In this step Bash takes commands that only read, such as git diff, and no tests or builds."
            )
        if not sandbox:
            return ""
        writes = (
            "You may run any command, such as the tests, and nothing that it writes reaches the project."
            if sandbox.read_only
            else "It can change the workspace but not .git or .mewcode, so git cannot stage or commit."
        )
        network = "" if sandbox.network else " It has no network."
        return (
            f"In this step Bash runs in a sandbox. {writes} Credentials and most other folders are hidden."
            f"{network} A server that you start in the background stays up for your later commands."
        )
