"""Tells the frontend what each tool call gave, and what it changed."""

from collections.abc import Sequence
from pathlib import Path

from mewcode.files.encodings import detect_encoding, legible
from mewcode_cli.chat.features.base import ChatFeature
from mewcode_cli.chat.frontend import ToolResulted
from mewcode_cli.chat.history import recorded_call
from mewcode_steps.agent.agent import Agent, Call, Turn
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.records import DECISION
from mewcode_steps.agent.tool import ToolOutput
from mewcode_steps.models.messages import Block
from mewcode_steps.tools.file_changes import FileChangingTool
from mewcode_steps.tools.line_diffs import unified_diff

MAX_COMPARED_BYTES = 2_000_000


def _text(path: Path) -> str | None:
    """Empty for a file that does not exist, and None for one that cannot be compared."""
    try:
        if not path.exists():
            return ""
        if not path.is_file() or path.stat().st_size > MAX_COMPARED_BYTES:
            return None
        content = path.read_bytes()
    except (OSError, ValueError):
        return None
    encoding = detect_encoding(content)
    return legible(encoding.decode(content)).replace("\r\n", "\n") if encoding else None


class ToolDetails(ChatFeature):
    order = Order.TOOL_DETAILS

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._before: dict[str, str | None] = {}
        self._reported: set[str] = set()

    async def before_tool(self, call: Call) -> ToolOutput | None:
        if isinstance(call.tool, FileChangingTool):
            self._before[call.key] = _text(call.access.writes[0])
        return None

    async def after_tool(self, call: Call, output: ToolOutput) -> ToolOutput:
        context, subject = self.agent.context, call.tool.describe(call.arguments)
        redact = context.run.secrets.redact
        before, diff = self._before.pop(call.key, None), ""
        if before is not None and (after := _text(call.access.writes[0])) is not None:
            # Not in a thread: a cancel during the wait would lose the result of a change that was made.
            diff = unified_diff(" ".join(subject.split()), redact(before), redact(after))
        arguments = redact(call.arguments.model_dump(mode="json", exclude_unset=True))
        self._reported.add(call.key)
        context.run.emit(
            ToolResulted(
                context.key, call.key, call.tool.name, subject, arguments, output.text, output.is_error, diff
            )
        )
        return output

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        """No other callback hears of an invalid call."""
        context = self.agent.context
        for index, requested in enumerate(turn.reply.tool_calls):
            key = self.agent.path("tool", index)
            if key not in self._reported and not context.journal.get(DECISION, key):
                context.run.emit(recorded_call(context.journal, context.key, key, requested))
        self._reported.clear()
        return ()
