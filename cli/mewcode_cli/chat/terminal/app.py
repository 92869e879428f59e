"""A chat at a terminal, from the first prompt to the exit code."""

import asyncio
import signal
import termios
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from prompt_toolkit.utils import is_dumb_terminal

from mewcode_cli.chat.request import ChatRequest
from mewcode_cli.chat.terminal.console import Console
from mewcode_cli.chat.terminal.history import PromptHistory, history_file
from mewcode_cli.chat.terminal.loading import in_thread, load_engine, load_sdk
from mewcode_cli.chat.terminal.plain import Plain
from mewcode_cli.chat.terminal.screen import Screen
from mewcode_cli.display.text import complain

if TYPE_CHECKING:
    from mewcode.engine.outcome import Outcome

INTERRUPTED = 130


def chat_in_terminal(request: ChatRequest) -> int:
    return asyncio.run(_main(request))


async def _main(request: ChatRequest) -> int:
    history = PromptHistory(history_file(request.directory), is_saved=not request.no_session)
    console = Plain() if is_dumb_terminal() else Screen(history)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        asyncio.get_running_loop().add_signal_handler(number, console.interrupt)
    interacting = asyncio.create_task(console.interact())
    # A terminal that is gone ends the chat as a hang-up does.
    interacting.add_done_callback(lambda task: task.cancelled() or console.interrupt())
    try:
        # The first frame is drawn before loading begins to compete with it.
        await asyncio.sleep(0)
        outcome = await _talk(request, console)
    finally:
        interacting.cancel()
        with suppress(asyncio.CancelledError, EOFError, OSError, termios.error):
            await interacting
    if outcome is None:
        return INTERRUPTED if console.was_interrupted else 0
    from mewcode_cli.chat.terminal.farewell import farewell

    if lines := farewell(outcome, request, is_kept=bool(console.chat and console.chat.is_kept)):
        complain("\n".join(["", *lines]))
    return outcome.exit_code


async def _talk(request: ChatRequest, console: Console) -> "Outcome | None":
    """None if the person left before a session began."""
    loading, leaving = in_thread(load_engine), asyncio.ensure_future(console.leaving.wait())
    either: list[asyncio.Future[Any]] = [loading, leaving]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    leaving.cancel()
    if console.leaving.is_set():
        loading.cancel()
        return None
    loading.result()
    from mewcode_cli.chat.starting import first_opening, open_chat

    async with open_chat(request, console, console.inbox) as chat:
        console.attach(chat)
        opening = await first_opening(request, chat)
        if opening is None or console.leaving.is_set():
            return None

        async def prepare_model() -> None:
            await console.first_idle.wait()
            load_sdk(chat)

        preparing = asyncio.create_task(prepare_model())
        try:
            return await chat.carry_out(opening)
        finally:
            preparing.cancel()
            for typed in console.inbox.take():
                chat.say(f"Not sent: {typed.text}", "warning")
