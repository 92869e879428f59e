"""Puts dialogs to an RPC client, and checks its answers."""

import asyncio

from mewcode_cli.chat.frontend import Choice, Dialog
from mewcode_cli.chat.headless.requests import Answer, Approve, Refusal
from mewcode_cli.chat.headless.wire import Wire, dialog_form


class OpenDialogs:
    def __init__(self, wire: Wire) -> None:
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

    def settle(self, request: Approve | Answer) -> None:
        """Raises `Refusal`, which leaves the dialog open."""
        if request.dialog not in self._open or self._open[request.dialog][1].done():
            raise Refusal("no_dialog", f"Dialog {request.dialog} is not open.", request.id)
        dialog, chosen = self._open[request.dialog]
        value = request.value if isinstance(request, Answer) else "yes" if request.allow else "no"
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
