"""Opens only what is safe to read, and remembers what a conversation has seen."""

import asyncio
import hashlib
import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TypeVar

from mewcode_steps.agent.tool import ToolContext, ToolError
from mewcode_steps.tools.paths import real, show

MAX_FILE_BYTES = 10_000_000
"""A larger file is never held in memory: it can be read in pages, but not changed."""
INLINE_BYTES = 256 * 1024

T = TypeVar("T")


def open_regular(path: Path, context: ToolContext) -> BinaryIO:
    """Looks before it opens, since opening a device or a pipe can block or have effects."""
    mode = os.stat(path).st_mode
    if stat.S_ISDIR(mode):
        raise ToolError(f"{show(path, context)} is a folder. ListDir shows what is in it.")
    if not stat.S_ISREG(mode):
        raise ToolError(f"{show(path, context)} is a pipe, socket or device. Only regular files can be used.")
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


async def compute(size: int, work: Callable[[], T]) -> T:
    """A thread keeps the event loop free, but costs more than a small file's work does."""
    return work() if size <= INLINE_BYTES else await asyncio.to_thread(work)


def digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def state_key(path: Path) -> str:
    """Where the conversation's state holds the digest of a file as it was last read or written."""
    return "file:" + os.fsencode(real(path)).decode(errors="backslashreplace")


def formatted_key(path: Path) -> str:
    """Likewise, for the file as the hooks left it after the agent's change."""
    return f"formatted {state_key(path)}"
