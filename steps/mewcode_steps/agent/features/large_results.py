"""Moves a large tool result to a file before it is first sent, and sends a preview."""

import hashlib
from dataclasses import replace

from mewcode_steps.agent.agent import Call, Feature
from mewcode_steps.agent.tool import ToolOutput

MAX_RESULT_BYTES = 50_000
MAX_TURN_BYTES = 200_000
PREVIEW_BYTES = 2000


class LargeResults(Feature):
    order = 900

    async def after_tool(self, call: Call, output: ToolOutput) -> ToolOutput:
        content = output.text.encode(errors="replace")
        if len(content) <= 2 * PREVIEW_BYTES:
            return output
        turn, sent = self.agent.recall("result_bytes", (0, 0))
        sent = (sent if turn == self.agent.turn else 0) + len(content)
        if len(content) <= MAX_RESULT_BYTES and sent <= MAX_TURN_BYTES:
            self.agent.remember("result_bytes", [self.agent.turn, sent])
            return output
        # Named by content, so that a repeated call still looks repeated.
        file = self.agent.context.run.scratch / f"result-{hashlib.sha256(content).hexdigest()[:16]}.txt"
        file.unlink(missing_ok=True)
        with file.open("xb") as saved:
            saved.write(content)
        head, tail = (
            part.decode(errors="ignore") for part in (content[:PREVIEW_BYTES], content[-PREVIEW_BYTES:])
        )
        lines = len(content.splitlines())
        note = (
            f"[Only the start and end of this result are shown. All {len(content):,} bytes ({lines:,} lines) "
            f"are in {file}; search it with Grep or page through it with ReadFile.]"
        )
        return replace(output, text=f"{note}\n{head}\n[...]\n{tail}")
