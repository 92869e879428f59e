"""Runs what a person types that is no message: slash commands and `!` lines."""

import asyncio
import logging
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

from mewcode.base.errors import JournalError, MewError, UsageError
from mewcode.engine.branches import cancel_and_wait
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.registry import find_command
from mewcode_cli.chat.frontend import UserSaid
from mewcode_cli.chat.inbox import Typed
from mewcode_cli.chat.shell import run_shell

T = TypeVar("T")
log = logging.getLogger("mewcode.chat")


class Dispatcher:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat

    async def cancellably(self, work: Coroutine[Any, Any, str | None]) -> str | None:
        self._chat.command = task = asyncio.create_task(self.reporting(work))
        try:
            await asyncio.wait([task])
        finally:
            await cancel_and_wait([task])
            self._chat.command = None
            # In case it was cancelled before it began.
            work.close()
        if task.cancelled():
            self._chat.say("Cancelled.", "info")
            return None
        return task.result()

    async def run_line(self, line: str) -> str | None:
        if line.startswith("!"):
            await run_shell(self._chat, line[1:].strip())
            return None
        if (found := find_command(self._chat, line)) is None:
            return line
        command, arguments = found
        return await command.run(self._chat, arguments)

    def run_during_turn(self, typed: Typed) -> bool:
        if self._chat.is_idle or not self._chat.is_open or typed.is_message or typed.text.startswith("!"):
            return False
        try:
            found = find_command(self._chat, typed.text)
        except UsageError as error:
            self._chat.say(str(error), "error")
            return True
        if found is None or not found[0].only_reads(found[1]):
            return False

        async def run_now() -> None:
            self._chat.frontend.show(UserSaid(self._chat.context.key, typed.text))
            await self.reporting(found[0].run(self._chat, found[1]))

        self._chat.in_background(run_now())
        return True

    async def reporting(self, work: Awaitable[T]) -> T | None:
        """A command that fails must not end the chat."""
        try:
            return await work
        except JournalError:
            raise
        except (MewError, OSError) as error:
            self._chat.say(str(error), "error")
        except Exception as error:
            log.error("A command failed unexpectedly", exc_info=error)
            self._chat.say(
                f"Unexpected {type(error).__name__}: {error}. The log file has the traceback.", "error"
            )
        return None
