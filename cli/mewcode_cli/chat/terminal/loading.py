"""Loads what is slow behind the prompt."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat

_MODULES = (
    "chat.starting",
    "chat.drawing.transcript",
    "chat.modes",
    "chat.terminal.status_line",
    "chat.terminal.completion",
    "chat.terminal.farewell",
)
_PLUGINS = ("mewcode.kinds", "mewcode.features", "mewcode.tools", "mewcode.commands", "mewcode.observers")
log = logging.getLogger("mewcode.chat")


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
    from mewcode import plugins
    from mewcode_cli.logs import start_logging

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
    from mewcode.errors import PhaseFailure
    from mewcode_cli.chat.partner import partner_phase
    from mewcode_steps.agent.models.remote import RemoteModel
    from mewcode_steps.agent.routing.choosing import model_for

    if chat.is_open and chat.is_idle and (phase := partner_phase(chat)):
        with suppress(PhaseFailure):
            model = model_for(phase, chat.context).candidates[0].model
            if isinstance(model, RemoteModel):
                model.warm()
