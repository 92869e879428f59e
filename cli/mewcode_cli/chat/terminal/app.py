"""A chat at a terminal, from the first prompt to the exit code."""

import asyncio
import logging
import signal
import termios
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from prompt_toolkit.utils import is_dumb_terminal

from mewcode_cli.chat.request import ChatRequest
from mewcode_cli.chat.terminal.console import Console
from mewcode_cli.chat.terminal.history import PromptHistory, history_file
from mewcode_cli.chat.terminal.plain import Plain
from mewcode_cli.chat.terminal.screen import Screen
from mewcode_cli.common.display.text import complain

if TYPE_CHECKING:
    from mewcode.engine.outcome import Outcome
    from mewcode_cli.chat.chat import Chat

_MODULES = (
    "chat.start",
    "chat.display.transcript",
    "chat.modes",
    "chat.terminal.status_line",
    "chat.terminal.completion",
    "chat.terminal.farewell",
)
_PLUGINS = ("mewcode.kinds", "mewcode.features", "mewcode.tools", "mewcode.commands", "mewcode.observers")
log = logging.getLogger("mewcode.chat")
INTERRUPTED = 130


def in_thread(work: Callable[[], None]) -> asyncio.Future[None]:
    """A daemon thread, which does not delay an exit."""
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            work()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="mewcode-loading", daemon=True).start()
    return asyncio.wrap_future(future)


def load_engine() -> None:
    from mewcode.base import plugins
    from mewcode_cli.common.logs import start_logging

    start_logging()
    # On stderr they would tear the screen.
    logging.captureWarnings(True)
    for module in _MODULES:
        import_module(f"mewcode_cli.{module}")
    for group in _PLUGINS:
        for name in plugins.names(group):
            # Whoever needs a broken one reports it.
            with suppress(Exception):
                plugins.load(group, name)


def load_sdk(chat: "Chat") -> None:
    """So that the first reply need not wait for it. Nothing is sent."""
    from mewcode.base.errors import PhaseFailure
    from mewcode_cli.chat.partner import partner_phase
    from mewcode_steps.agent.model_choice import model_for
    from mewcode_steps.models.providers.remote import RemoteModel

    if chat.is_open and chat.is_idle and (phase := partner_phase(chat)):
        with suppress(PhaseFailure):
            model = model_for(phase, chat.context).candidates[0].model
            if isinstance(model, RemoteModel):
                model.warm()


def chat_in_terminal(request: ChatRequest) -> int:
    return asyncio.run(_main(request))


async def _main(request: ChatRequest) -> int:
    history = PromptHistory(history_file(request.directory), is_saved=not request.no_session)
    console = Plain() if is_dumb_terminal() else Screen(history, request.directory.name)
    if request.message.strip():
        console.send(request.message, steers=False)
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
    from mewcode_cli.chat.start import carry_out, first_opening, open_chat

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
            return await carry_out(chat, opening)
        finally:
            preparing.cancel()
            for typed in console.inbox.take():
                chat.say(f"Not sent: {typed.text}", "warning")
