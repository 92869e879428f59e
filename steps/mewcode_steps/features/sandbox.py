"""Gives an agent's commands their sandbox, tells the model what to expect of it, and ends what they left."""

from collections.abc import Sequence

from mewcode.base.locks import uninterrupted
from mewcode.config.sandbox import hosts_in
from mewcode.engine.run import Run
from mewcode.sandbox.sandbox import Sandbox, open_sandbox, warn_unconfined
from mewcode_steps.agent.agent import Call, Feature, Turn
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.tool import ToolOutput
from mewcode_steps.models.messages import Block, Text
from mewcode_steps.permissions.hold import hold_for, release
from mewcode_steps.tools.background import commands_of, owner_of

WAY_OUT = (
    " For a command that must commit, switch branches, use the network or install, set `unsandboxed: true`:"
    " the user is asked, so keep it to that one job."
)


def lasting_sandboxes(run: Run) -> dict[str, Sandbox]:
    """Those of a chat, which stand from one reply to the next. By owner."""

    async def close_all() -> None:
        while sandboxes:
            await sandboxes.popitem()[1].close()

    def create() -> dict[str, Sandbox]:
        run.cleanup.push_async_callback(close_all)
        return {}

    sandboxes = run.shared("lasting sandboxes", create)
    return sandboxes


_VARIES = "sandbox_varies"


class Sandboxing(Feature):
    order = Order.SANDBOX

    @property
    def _lasts(self) -> bool:
        return owner_of(self.agent) != self.agent.context.key

    async def setup(self) -> None:
        agent, options = self.agent, self.agent.options
        if "Bash" not in agent.tools:
            return
        agent.sandbox = open_sandbox(agent.context.workspace, options.sandbox, options.network)
        if self._lasts:
            await self._take_over()
        if agent.sandbox:
            agent.sandbox.read_only = agent.permissions.mode == "plan"
            agent.sandbox.readable = [agent.directory]
            agent.sandbox.moves = True

    async def _take_over(self) -> None:
        """The last reply's sandbox, if it is still the right one."""
        agent, lasting = self.agent, lasting_sandboxes(self.agent.context.run)
        old, new = lasting.pop(owner_of(agent), None), agent.sandbox
        if old and new and (old.workspace.root, old.network) == (new.workspace.root, new.network):
            agent.sandbox = old
        elif old:
            await old.close()
        if agent.sandbox:
            lasting[owner_of(agent)] = agent.sandbox

    async def close(self) -> None:
        if not self._lasts:
            await self._end_all()
        elif self.agent.sandbox:
            self.agent.sandbox.release()

    async def _end_all(self) -> None:
        try:
            for command in commands_of(self.agent):
                await uninterrupted(command.stop())
        finally:
            if self.agent.sandbox:
                await self.agent.sandbox.close()

    async def moved(self) -> None:
        await self._end_all()
        await self.setup()

    async def before_request(self) -> Sequence[Block]:
        ended = [each for each in commands_of(self.agent) if each.ending and not each.is_reported]
        return [Text(f"A background command has ended. This is its output:\n{e.report()}") for e in ended]

    async def before_tool(self, call: Call) -> ToolOutput | None:
        if call.access.command is not None and not self.agent.sandbox:
            warn_unconfined(self.agent.context.run, self.agent.options.sandbox, self.agent.options.network)
        await hold_for(call, self.agent)
        return None

    async def before_approval(self, call: Call, reason: str) -> None:
        """A server must answer while the person thinks. The gate holds it again afterwards."""
        release(self.agent)

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        release(self.agent)
        return ()

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        """Not in the system prompt, since phases that share a conversation may differ in this."""
        note, conversation = Text(self._note()), self.agent.conversation
        # While every phase has had the same, the first one's stands: compaction keeps that input.
        task = conversation.task
        if not note.text or (task and note in task.blocks and not conversation.state.get(_VARIES)):
            return blocks
        if task:
            self.agent.share(_VARIES, True)
        return [*blocks, note]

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
        if hosts := hosts_in(sandbox.network):
            network = f" It reaches only these hosts, by the proxy in $https_proxy: {', '.join(hosts)}."
        way_out = "" if sandbox.read_only or self.agent.confinement else WAY_OUT
        return (
            f"In this step Bash runs in a sandbox. {writes} Credentials and most other folders are hidden."
            f"{network} A server that you start in the background stays up for your later commands.{way_out}"
        )
