"""Keeps what the person had seen of a reply or a command when they pressed Esc, for the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mewcode.base import events
from mewcode.engine.context import Context
from mewcode.engine.deadlines import CANCELLED
from mewcode.engine.observers import Observer
from mewcode.process.pipes import BoundedOutput
from mewcode.spec.phase import Phase
from mewcode_steps.agent.phase import AgentKind
from mewcode_steps.agent.records import CUT_OFF
from mewcode_steps.agent.transcript import replies_of

MAX_OUTPUT_BYTES = 16_000


@dataclass
class _Seen:
    reply: list[str] = field(default_factory=list)
    is_whole: bool = False
    call: str = ""
    output: BoundedOutput = field(default_factory=lambda: BoundedOutput(MAX_OUTPUT_BYTES))


class Interruptions(Observer):
    def __init__(self) -> None:
        self._seen = dict[str, _Seen]()

    def hear(self, event: events.Event) -> None:
        if event.path not in self._seen:
            return
        seen = self._seen[event.path]
        match event:
            case events.ModelText(channel="text") if seen.is_whole:
                self._seen[event.path] = _Seen([event.text])
            case events.ModelText(channel="text"):
                seen.reply.append(event.text)
            case events.Spent():
                seen.is_whole = True
            case events.ModelFailed():
                seen.reply.clear()
            case events.ToolStarted():
                self._seen[event.path] = _Seen(call=event.call)
            case events.Output():
                seen.output.add(event.text.encode(errors="replace"))

    async def phase_started(self, phase: Phase, context: Context) -> None:
        if isinstance(phase, AgentKind) and phase.conversation:
            self._seen[context.key] = _Seen()

    async def phase_ended(self, phase: Phase, context: Context, result: Mapping[str, Any]) -> None:
        seen = self._seen.pop(context.key, None)
        if not (seen and result["error"] and result["error"]["kind"] == CANCELLED):
            return
        reply = context.run.secrets.redact_text("".join(seen.reply))
        # A reply that arrived whole is in the conversation already.
        if any("".join(each.texts) == reply for each in list(replies_of(context.journal, context.key))[-1:]):
            reply = ""
        CUT_OFF.write(
            context.journal, context.key, {"reply": reply, "call": seen.call, "output": seen.output.text()}
        )
