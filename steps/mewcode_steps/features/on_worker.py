"""What an agent needs on a cluster's worker, where another machine may have to go on with its work."""

import json
from collections.abc import Sequence
from dataclasses import replace

from mewcode.cluster.relocation import moved, moves_to
from mewcode_steps.agent.agent import Call, Feature
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.tool import ToolOutput
from mewcode_steps.models.messages import Block, Text, ToolCall

_HOME = "worker home"
# Not a file's content, where a path must stay as the model wrote it.
_PATH_ARGUMENTS = ("file_path", "path", "command")


class OnWorker(Feature):
    order = Order.ON_WORKER

    async def setup(self) -> None:
        run = self.agent.context.run
        self._moves = moves_to(run.host.home, run.id, run.journal)

    async def before_request(self) -> Sequence[Block]:
        home, before = str(self.agent.context.run.host.home), self.agent.conversation.state.get(_HOME)
        if before != home:
            self.agent.share(_HOME, home)
        if before in (None, home):
            return ()
        return [
            Text(
                "This task has moved to another machine. "
                f"The working directory is now {self.agent.directory}, "
                "with the files as your last finished tool call left them. Files that git ignores, "
                "temporary files and background processes did not come along."
            )
        ]

    async def route_call(self, requested: ToolCall) -> ToolCall:
        """The model may still use the paths that it has seen."""
        if not any(old in requested.arguments for old in self._moves):
            return requested
        try:
            arguments = json.loads(requested.arguments)
        except ValueError:
            return requested
        if not isinstance(arguments, dict):
            return requested
        arguments |= {key: moved(arguments[key], self._moves) for key in _PATH_ARGUMENTS if key in arguments}
        return replace(requested, arguments=json.dumps(arguments))

    async def before_tool(self, call: Call) -> ToolOutput | None:
        if call.tool.name != "CronCreate":
            return None
        return ToolOutput(
            "Error: This checkout is a worker's and will not last, so nothing can be scheduled in it. "
            "Tell the user to run `mewcode schedule add FILE --cluster`.",
            is_error=True,
        )

    async def after_tool(self, call: Call, output: ToolOutput) -> ToolOutput:
        """The snapshot is recorded before the result, and its objects are stored before either."""
        if not call.tool.read_only:
            await self.agent.context.workspace.secure()
        return output
