"""Moves a large tool result to a file before it is first sent, and sends a preview."""

import hashlib
from dataclasses import replace

from mewcode_steps.agent.agent import Call, Feature
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.tool import ToolOutput
from mewcode_steps.models.tokens import cut_to_tokens, estimate_tokens

MAX_RESULT_BYTES = 50_000
MAX_TURN_TOKENS = 66_667
RESULT_SHARE, TURN_SHARE = 6, 3
"""One result may fill a sixth of the window, and a turn's results a third."""
PREVIEW_BYTES = 2000
LEAST_PAGE_TOKENS = 500


class LargeResults(Feature):
    order = Order.LARGE_RESULTS

    async def after_tool(self, call: Call, output: ToolOutput) -> ToolOutput:
        content = output.text.encode(errors="replace")
        if len(content) <= 2 * PREVIEW_BYTES:
            return output
        agent, window = self.agent, self.agent.model.info.context_window
        turn, sent = agent.recall("result_tokens", (0, 0))
        sent = sent if turn == agent.turn else 0
        room = min(window // RESULT_SHARE, min(MAX_TURN_TOKENS, window // TURN_SHARE) - sent)
        tokens = estimate_tokens(output.text)
        if len(content) <= MAX_RESULT_BYTES and tokens <= room:
            agent.remember("result_tokens", [agent.turn, sent + tokens])
            return output
        if (
            call.tool.name == "ReadFile"
            and room >= LEAST_PAGE_TOKENS
            and (page := _shorter_page(output.text, room))
        ):
            agent.remember("result_tokens", [agent.turn, sent + room])
            return replace(output, text=page)
        return self._preview(output, content, min(PREVIEW_BYTES, window // RESULT_SHARE))

    def _preview(self, output: ToolOutput, content: bytes, size: int) -> ToolOutput:
        # Named by content, so that a repeated call still looks repeated.
        file = self.agent.context.run.scratch / f"result-{hashlib.sha256(content).hexdigest()[:16]}.txt"
        file.unlink(missing_ok=True)
        with file.open("xb") as saved:
            saved.write(content)
        head, tail = (part.decode(errors="ignore") for part in (content[:size], content[-size:]))
        lines = len(content.splitlines())
        note = (
            f"[Only the start and end of this result are shown. All {len(content):,} bytes ({lines:,} lines) "
            f"are in {file}; search it with Grep or page through it with ReadFile.]"
        )
        return replace(output, text=f"{note}\n{head}\n[...]\n{tail}")


def _shorter_page(text: str, tokens: int) -> str | None:
    """A saved copy of a page would be no easier to read than the file is."""
    whole_lines = cut_to_tokens(text, tokens).rpartition("\n")[0]
    last = whole_lines.rpartition("\n")[2].partition("\t")[0]
    if not last.isdecimal():
        return None
    return f"{whole_lines}\n[Cut to fit the context window. Continue with offset={int(last) + 1}.]"
