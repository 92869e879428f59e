"""`mewcode -p`: a chat of one message."""

import asyncio
import json
import sys
import termios
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from mewcode.base.errors import MewError, UsageError
from mewcode.base.events import Event, Notice
from mewcode.base.text import harmless
from mewcode.engine.branches import first_of
from mewcode.engine.outcome import Outcome
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.frontend import Choice, Dialog, Idle, Opened, Option, Said
from mewcode_cli.chat.headless.report import complain_of, ending_lines, exit_code_of
from mewcode_cli.chat.headless.stdin import piped_text, read_some
from mewcode_cli.chat.headless.stdout import Stdout
from mewcode_cli.chat.headless.turns import TurnOutcome, starts_reply
from mewcode_cli.chat.headless.wire import EventWriter, Message, result_without_run, turn_end_form
from mewcode_cli.chat.inbox import Inbox, Typed
from mewcode_cli.chat.mentions import mentioned_files
from mewcode_cli.chat.request import ChatRequest
from mewcode_cli.chat.shell import working_context
from mewcode_cli.chat.start import carry_out, first_opening, open_chat
from mewcode_cli.common.display.person import TerminalPerson
from mewcode_cli.common.display.text import complain, one_line
from mewcode_cli.common.logs import start_logging
from mewcode_cli.common.runner import interrupt_on_signals

_EMPTY = "The prompt is empty. Say what the agent should do, after -p or on stdin."


async def ask_at_terminal(dialog: Dialog) -> Choice | None:
    """None at the end of input."""
    # Keys pressed before the question appeared are no answer to it.
    with suppress(termios.error):
        termios.tcflush(0, termios.TCIFLUSH)
    complain("\n".join(["", *filter(None, [dialog.title, dialog.body.rstrip(), dialog.reason])]))
    for number, option in enumerate(dialog.options, 1):
        complain(f"  {number}. {one_line(f'{option.label}  {option.detail}')}")
    while (typed := await _typed("> ")) is not None:
        if typed and not dialog.options:
            return Choice(typed)
        if chosen := _meant(typed, dialog.options):
            return Choice(chosen.value, (await _typed("Comment: ") or "") if chosen.takes_note else "")
        if dialog.options:
            complain(f"Type a number from 1 to {len(dialog.options)}.")
    return None


def _meant(typed: str, options: Sequence[Option]) -> Option | None:
    typed = typed.lower()
    numbered = [option for number, option in enumerate(options, 1) if typed == str(number)]
    exact = [option for option in options if option.value.lower() == typed]
    matches = numbered or exact or [option for option in options if option.value.lower().startswith(typed)]
    return matches[0] if typed and len(matches) == 1 else None


async def _typed(prompt: str) -> str | None:
    print(prompt, end="", file=sys.stderr, flush=True)
    line = await read_some(0)
    return line.decode(errors="replace").strip() if line else None


def answer_once(request: ChatRequest, prompt: str, output_format: str) -> int:
    """`output_format` is text, json or stream-json."""

    async def main() -> int:
        return await OneShot(request, prompt, output_format).answer()

    start_logging()
    return asyncio.run(main())


class OneShot:
    is_attended = False
    _chat: Chat

    def __init__(self, request: ChatRequest, prompt: str, output_format: str) -> None:
        self._request = request
        # Bytes of an argument that are not UTF-8 arrive as surrogates, which no provider takes.
        self._prompt = prompt.encode(errors="surrogateescape").decode(errors="backslashreplace").strip()
        self._piped = ""
        self._format = output_format
        self._streams = output_format == "stream-json"
        self._stdout = Stdout()
        self._wire = EventWriter(self._stdout)
        self._interrupt = interrupt_on_signals()
        self._turn: TurnOutcome | None = None
        """The one at work."""
        self._last = TurnOutcome()
        self._is_sent = False
        self._person_left = False

    @property
    def _has_message(self) -> bool:
        return bool(self._prompt or self._piped)

    async def answer(self) -> int:
        if self._streams:
            self._wire.greet()
        try:
            result = await self._result()
        except (MewError, OSError) as error:
            result = complain_of(error, self._wire.secrets)
        self._print(self._wire.secrets.redact(result))
        return await exit_code_of(result, self._stdout, self._interrupt)

    async def _result(self) -> Message:
        request = self._request
        piped = await first_of(piped_text(), self._interrupted())
        if piped is None:
            return result_without_run("interrupted")
        self._piped = piped if piped.strip() else ""
        if not (self._has_message or request.continue_latest or request.resume is not None):
            raise UsageError(_EMPTY)
        request = replace(request, has_prompt=self._has_message)
        async with open_chat(request, self, Inbox()) as chat:
            self._chat, chat.interrupt = chat, self._interrupt
            opening = await first_of(first_opening(request, chat), self._interrupted())
            if self._interrupt.is_set():
                return result_without_run("interrupted")
            if opening is None:
                raise UsageError("Nothing was chosen. Name the chat with --resume ID, or use --continue.")
            outcome = self._with_answer(await carry_out(chat, opening))
            unsent = self._has_message and not self._is_sent
            if lines := ending_lines(outcome, is_kept=chat.is_kept, is_unsent=unsent):
                complain(self._wire.secrets.redact_text("\n".join(lines)))
        return outcome.to_json()

    async def _interrupted(self) -> None:
        await self._interrupt.wait()

    def _with_answer(self, outcome: Outcome) -> Outcome:
        if self._turn:
            self._turn.cut_short(outcome.status, outcome.error)
            self._end_turn()
        turn = self._last if self._is_sent or not self._has_message else TurnOutcome()
        if outcome.status == "succeeded" and not self._is_sent:
            if self._has_message:
                raise UsageError("The chat workflow ended without asking for the prompt. Check its `ask`.")
            if not turn.has_reply:
                raise UsageError(f"{_EMPTY} This chat has no unfinished turn.")
        outcome = replace(outcome, outputs=outcome.outputs | {"text": turn.text})
        if turn.error and outcome.status in ("succeeded", "failed"):
            return replace(outcome, status="failed", error=turn.error)
        return outcome

    def _print(self, result: Message) -> None:
        if self._streams:
            self._wire.send({"type": "result", **result})
        elif self._format == "json":
            self._stdout.write(json.dumps(result, indent=2) + "\n")
        elif text := result["outputs"].get("text"):
            self._stdout.write((harmless(text) if self._stdout.is_terminal else text).rstrip("\n") + "\n")

    def show(self, event: Event) -> None:
        if isinstance(event, Opened):
            self._wire.secrets = self._chat.run.secrets
            self._send({"type": "session", "session": event.session})
        elif isinstance(event, Idle):
            self._at_idle()
        elif self._turn is None and starts_reply(event):
            if self._has_message:
                complain("The chat has an unfinished turn, which comes first.")
            self._start_turn()
        if self._turn:
            self._turn.follow(event, self._chat)
        if self._streams:
            self._wire.show(event)
        elif isinstance(event, Notice) and event.level != "denied":
            self._remark(event.level, event.message)
        elif isinstance(event, Said):
            is_the_answer = self._turn and not self._turn.has_reply and event.tone != "warning"
            if not is_the_answer:
                self._remark(event.tone, event.text)

    def _remark(self, level: str, text: str) -> None:
        label = f"{level}: " if level in ("warning", "error") else ""
        complain(label + self._wire.secrets.redact_text(text))

    def _at_idle(self) -> None:
        chat = self._chat
        if self._turn:
            # The chat stores its status by this, so that it agrees with the exit code.
            chat.failure = self._turn.error
            self._end_turn()
        if self._has_message and not self._is_sent:
            chat.failure, self._is_sent = None, True
            chat.inbox.waiting.append(self._message())
            self._start_turn()
        chat.inbox.close()

    def _message(self) -> Typed:
        """Only the prompt can be a command or name a file. It is never a shell command, as `!` is in chat."""
        prompt, piped = self._prompt, self._piped
        if prompt.startswith("/"):
            if piped:
                self._chat.notes.append(f"The user piped this in with their message:\n{_quoted(piped)}")
            return Typed(prompt)
        text = f"{prompt}\n\n{_quoted(piped)}" if prompt and piped else prompt or piped
        files = mentioned_files(prompt, working_context(self._chat).workspace.directory)
        return Typed(text, literal=True, attachments=files)

    def _start_turn(self) -> None:
        self._turn = TurnOutcome("prompt" if self._is_sent else None)
        self._send({"type": "turn_start", "id": self._turn.id})

    def _end_turn(self) -> None:
        assert self._turn
        self._last, self._turn = self._turn, None
        self._send(turn_end_form(self._last))

    def _send(self, message: Message) -> None:
        if self._streams:
            self._wire.send(message)

    async def decide(self, dialog: Dialog) -> Choice | None:
        if self._person_left or not TerminalPerson.is_present():
            return None
        redact = self._wire.secrets.redact_text
        choice = await ask_at_terminal(replace(dialog, title=redact(dialog.title), body=redact(dialog.body)))
        self._person_left = choice is None
        return choice


def _quoted(piped: str) -> str:
    return f"<stdin>\n{piped.removesuffix(chr(10))}\n</stdin>"
