"""Reads stdin, be it a pipe, a file or a socket, without holding the event loop up."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator

from mewcode.base.errors import UsageError
from mewcode.files.encodings import Encoding, marked_encoding
from mewcode_cli.common.display.text import complain

MAX_BYTES = 10_000_000
"""Of piped input, and of one request."""
PATIENCE_SECONDS = 3


async def read_some(descriptor: int) -> bytes:
    """Empty at the end."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(descriptor, readable.set)
    except OSError:
        # A file cannot be polled, and never makes its reader wait.
        await asyncio.sleep(0)
    else:
        try:
            await readable.wait()
        finally:
            loop.remove_reader(descriptor)
    try:
        return os.read(descriptor, 1 << 16)
    except OSError:
        return b""


async def piped_text() -> str:
    """Waits for the end however long it takes: an answer to half of the input would look like a whole one."""
    if sys.stdin is None or os.isatty(0):
        return ""
    reminder = asyncio.get_running_loop().call_later(
        PATIENCE_SECONDS,
        complain,
        "Waiting for the end of the piped input. If there is none, close stdin or add: < /dev/null",
    )
    data = bytearray()
    try:
        while piece := await read_some(0):
            data += piece
            if len(data) > MAX_BYTES:
                raise UsageError(
                    f"The piped input is over {MAX_BYTES // 1_000_000} MB. "
                    "Save it to a file and name that in the prompt, so that the agent can search it."
                )
    finally:
        reminder.cancel()
    return decoded(bytes(data))


def decoded(data: bytes) -> str:
    marked = marked_encoding(data) or Encoding()
    encoding, data = marked.name, data.removeprefix(marked.mark)
    try:
        text, is_damaged = data.decode(encoding), False
    except UnicodeDecodeError:
        text, is_damaged = data.decode(encoding, "backslashreplace"), True
    if "\0" in text:
        raise UsageError(
            "The piped input has NUL bytes, so it is not text. Attach a file with @PATH in the prompt, "
            "or convert it to UTF-8."
        )
    if is_damaged:
        complain("warning: The piped input is not valid UTF-8. Its other bytes are sent as \\xNN.")
    return text


def take_stdin() -> int:
    """A descriptor for this reader alone: a plugin or a child that reads stdin finds it empty."""
    if sys.stdin is None:
        raise UsageError("Stdin is closed. Connect it to the program that sends the requests.")
    descriptor, nothing = os.dup(0), os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    return descriptor


async def lines(descriptor: int, limit: int = MAX_BYTES) -> AsyncIterator[bytes]:
    """A line over the limit comes cut to one byte more, and the rest of it is not kept."""
    line = bytearray()
    while piece := await read_some(descriptor):
        *ended, rest = piece.split(b"\n")
        for part in ended:
            yield bytes(line + part[: limit + 1 - len(line)])
            line.clear()
        line += rest[: limit + 1 - len(line)]
    if line:
        yield bytes(line)
