"""`mewcode chat --rpc`: a chat in JSON lines, for editors."""

import asyncio

from mewcode.base.errors import MewError
from mewcode.base.events import Event
from mewcode.engine.branches import cancel_and_wait, first_of
from mewcode.engine.deadlines import CANCELLED
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.frontend import Choice, Dialog, Idle, Opened, UserSaid
from mewcode_cli.chat.headless.report import complain_of, exit_code_of
from mewcode_cli.chat.headless.requests import (
    AnswerRequest,
    Approve,
    PromptRequest,
    Refusal,
    Steer,
    parse_request,
)
from mewcode_cli.chat.headless.stdin import lines, take_stdin
from mewcode_cli.chat.headless.stdout import Stdout
from mewcode_cli.chat.headless.turns import RequestId, TurnOutcome, starts_reply
from mewcode_cli.chat.headless.wire import (
    EventWriter,
    Message,
    dialog_form,
    history_form,
    result_without_run,
    turn_end_form,
)
from mewcode_cli.chat.inbox import Inbox, Typed
from mewcode_cli.chat.request import ChatRequest
from mewcode_cli.chat.start import carry_out, first_opening, open_chat
from mewcode_cli.common.logs import start_logging
from mewcode_cli.common.runner import interrupt_on_signals

CANCEL_AGAIN_SECONDS = 0.02


class OpenDialogs:
    def __init__(self, wire: EventWriter) -> None:
        self._wire = wire
        self._count = 0
        self._open: dict[int, tuple[Dialog, asyncio.Future[Choice | None]]] = {}
        self._client_left = False

    async def decide(self, dialog: Dialog) -> Choice | None:
        if self._client_left:
            return None
        # Never used twice, so that a late answer cannot approve something else.
        number = self._count = self._count + 1
        chosen: asyncio.Future[Choice | None] = asyncio.get_running_loop().create_future()
        self._open[number] = dialog, chosen
        self._wire.send(dialog_form(number, dialog))
        try:
            return await chosen
        finally:
            del self._open[number]
            self._wire.send({"type": "dialog_end", "dialog": number})

    def settle(self, request: Approve | AnswerRequest) -> None:
        """Raises `Refusal`, which leaves the dialog open."""
        if request.dialog not in self._open or self._open[request.dialog][1].done():
            raise Refusal("no_dialog", f"Dialog {request.dialog} is not open.", request.id)
        dialog, chosen = self._open[request.dialog]
        value = request.value if isinstance(request, AnswerRequest) else "yes" if request.allow else "no"
        if isinstance(request, Approve) and dialog.kind != "approval":
            raise Refusal("invalid", f"Dialog {request.dialog} is no approval. Send 'answer'.", request.id)
        values = [option.value for option in dialog.options]
        if value is not None and values and value not in values:
            raise Refusal("invalid", f"The 'value' must be null or one of {values}.", request.id)
        chosen.set_result(None if value is None else Choice(value, request.note))

    def dismiss(self, *, for_good: bool = False) -> bool:
        """Says whether any was open."""
        self._client_left |= for_good
        unsettled = [chosen for _, chosen in self._open.values() if not chosen.done()]
        for chosen in unsettled:
            chosen.set_result(None)
        return bool(unsettled)


def serve_rpc(request: ChatRequest) -> int:
    async def main() -> int:
        return await Rpc(request).serve()

    start_logging()
    return asyncio.run(main())


class Rpc:
    """Each `prompt` or `steer` that is acknowledged ends in one `turn_end` or `steered` with its id."""

    is_attended = True
    _chat: Chat

    def __init__(self, request: ChatRequest) -> None:
        self._request = request
        self._stdin = take_stdin()
        self._stdout = Stdout()
        self._wire = EventWriter(self._stdout)
        self._dialogs = OpenDialogs(self._wire)
        self._inbox = Inbox()
        self._interrupt = interrupt_on_signals()
        self._stdout.on_error = self._interrupt.set
        self._untaken: list[tuple[RequestId, Typed]] = []
        self._turn: TurnOutcome | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def serve(self) -> int:
        self._wire.greet()
        try:
            result = await self._result()
        except (MewError, OSError) as error:
            result = complain_of(error, self._wire.secrets)
        if self._turn:
            self._turn.cut_short(result["status"], result["error"])
            self._end_turn()
        self._give_up_untaken("The chat ended before this was taken.")
        self._wire.send({"type": "result", **result})
        return await exit_code_of(result, self._stdout, self._interrupt)

    async def _result(self) -> Message:
        async with open_chat(self._request, self, self._inbox) as chat:
            self._chat, chat.interrupt = chat, self._interrupt
            # A command waits its turn too, or nothing would mark the end of its output.
            self._inbox.intercept = lambda typed: False
            self._tasks.add(asyncio.create_task(self._listen()))
            try:
                opening = await first_of(first_opening(self._request, chat), self._interrupted())
                if opening is None:
                    return result_without_run("interrupted" if self._interrupt.is_set() else "succeeded")
                return (await carry_out(chat, opening)).to_json()
            finally:
                await cancel_and_wait(self._tasks)

    async def _interrupted(self) -> None:
        await self._interrupt.wait()

    async def _listen(self) -> None:
        try:
            async for line in lines(self._stdin):
                try:
                    if line.strip():
                        self._obey(line)
                except Refusal as refusal:
                    why = {"code": refusal.code, "message": str(refusal)}
                    self._wire.send({"type": "error", "id": refusal.request_id, **why})
        finally:
            self._inbox.close()
            self._dialogs.dismiss(for_good=True)

    def _obey(self, line: bytes) -> None:
        request = parse_request(line)
        if isinstance(request, Approve | AnswerRequest):
            self._dialogs.settle(request)
        self._wire.send({"type": "ack", "id": request.id})
        if isinstance(request, PromptRequest):
            typed = Typed(request.text, isinstance(request, Steer), request.literal, request.attachments)
            self._untaken.append((request.id, typed))
            self._inbox.put(typed)
        elif not isinstance(request, Approve | AnswerRequest):
            self._cancel()

    def _cancel(self) -> None:
        self._inbox.take()
        self._give_up_untaken("Cancelled.")
        if self._turn:
            task = asyncio.create_task(self._keep_cancelling(self._turn))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        elif not self._chat.cancel():
            self._dialogs.dismiss()

    async def _keep_cancelling(self, turn: TurnOutcome) -> None:
        """A client is quick enough to cancel between two phases, when there is nothing to end yet."""
        while self._turn is turn:
            if self._chat.cancel():
                # A phase records its own cancellation, and a command does not.
                if not turn.has_reply:
                    turn.fail(CANCELLED, "Cancelled.")
                return
            await asyncio.sleep(CANCEL_AGAIN_SECONDS)

    def _give_up_untaken(self, message: str) -> None:
        for request_id, _ in self._untaken:
            turn = TurnOutcome(request_id)
            turn.fail(CANCELLED, message)
            self._wire.send(turn_end_form(turn))
        self._untaken.clear()

    def show(self, event: Event) -> None:
        match event:
            case Opened():
                self._wire.secrets = self._chat.run.secrets
                self._wire.send({"type": "session", "session": event.session, "history": history_form(event)})
            case Idle() if self._turn:
                self._end_turn()
            case UserSaid(steering=True):
                self._wire.send({"type": "steered", "id": self._id_of_taken(event.text)})
            case UserSaid() if self._turn is None:
                self._start_turn(self._id_of_taken(event.text))
            case _ if self._turn is None and starts_reply(event):
                self._start_turn(None)
        if self._turn:
            self._turn.follow(event, self._chat)
        self._wire.show(event)

    def _id_of_taken(self, text: str) -> RequestId:
        waiting = {id(typed) for typed in self._inbox.waiting}
        for index, (_, typed) in enumerate(self._untaken):
            if id(typed) not in waiting and typed.text == text:
                return self._untaken.pop(index)[0]
        return None

    def _start_turn(self, request_id: RequestId) -> None:
        self._turn = TurnOutcome(request_id)
        self._wire.send({"type": "turn_start", "id": request_id})

    def _end_turn(self) -> None:
        assert self._turn
        self._wire.send(turn_end_form(self._turn))
        self._turn = None

    async def decide(self, dialog: Dialog) -> Choice | None:
        return await self._dialogs.decide(dialog)
