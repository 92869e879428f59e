"""Feeds a running command and reads it, without ever blocking."""

import asyncio
import codecs
import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

# A cut moves this far to fall between lines, which also keeps a secret whole for redaction.
LINE_SEARCH_BYTES = 512
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
CHUNK_BYTES = 64 * 1024
MAX_PIPE_BYTES = 1024 * 1024
LINGER_SECONDS = 0.25
"""Time for a helper such as `> >(tee log)` to finish after the main process has."""
Pipe = IO[bytes] | None


def new_decoder() -> codecs.IncrementalDecoder:
    return codecs.getincrementaldecoder("utf-8")("replace")


class BoundedOutput:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._total = 0
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._tail_size = 0
        self._tail_limit = limit - limit // 2

    @property
    def truncated(self) -> bool:
        return self._total > self._limit

    def add(self, chunk: bytes) -> None:
        self._total += len(chunk)
        if room := self._limit // 2 - len(self._head):
            self._head += chunk[:room]
            chunk = chunk[room:]
        if chunk:
            self._tail.append(chunk)
            self._tail_size += len(chunk)
            while self._tail and self._tail_size - len(self._tail[0]) >= self._tail_limit:
                self._tail_size -= len(self._tail.popleft())

    def text(self) -> str:
        head, tail = bytes(self._head), b"".join(self._tail)
        if not self.truncated:
            return (head + tail).decode(errors="replace")
        tail = tail[len(tail) - self._tail_limit :]
        reach = min(LINE_SEARCH_BYTES, self._limit // 8)
        head = head[: head.rfind(b"\n", len(head) - reach) + 1 or None]
        tail = tail[tail.find(b"\n", 0, reach) + 1 :]
        tail = tail[:3].lstrip(_CONTINUATION_BYTES) + tail[3:]
        decoder = new_decoder()
        start = decoder.decode(head)
        half_a_character = decoder.getstate()[0]
        missing = self._total - len(head) + len(half_a_character) - len(tail)
        line_break = "" if start.endswith("\n") else "\n"
        return f"{start}{line_break}[... {missing:,} bytes omitted ...]\n{tail.decode(errors='replace')}"


@dataclass(frozen=True)
class Completed:
    exit_code: int
    """128 plus the signal's number if a signal ended it."""
    stdout: str
    stderr: str
    timed_out: bool
    truncated: bool
    """Whether the middle of `stdout` was replaced by a note of how much is missing."""


class Pipes:
    def __init__(
        self,
        stdin: Pipe,
        stdout: Pipe,
        stderr: Pipe,
        max_output: int,
        on_output: Callable[[str], None] | None,
    ) -> None:
        self.finished = asyncio.Event()
        """For whoever watches the process to set. A failure of `on_output` sets it too."""
        self._ends = stdin, stdout, stderr
        self._outputs = BoundedOutput(max_output), BoundedOutput(max_output)
        self._on_output = on_output
        self._loop = asyncio.get_running_loop()
        self._streams: dict[IO[bytes], tuple[BoundedOutput, codecs.IncrementalDecoder]] = {}
        self._failure: Exception | None = None

    @property
    def are_open(self) -> bool:
        return bool(self._streams)

    def attend(self, data: bytes) -> None:
        stdin, *readable = self._ends
        for pipe, output in zip(readable, self._outputs, strict=True):
            if pipe:
                os.set_blocking(pipe.fileno(), False)
                self._streams[pipe] = output, new_decoder()
                self._loop.add_reader(pipe.fileno(), self._read, pipe)
        if stdin:
            os.set_blocking(stdin.fileno(), False)
            self._write(stdin, memoryview(data))

    async def wait(self, timeout: float | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self.finished.wait()
        if self._failure:
            raise self._failure

    async def linger(self, has_helpers: Callable[[], object] = bool) -> None:
        deadline = self._loop.time() + LINGER_SECONDS
        self.drain()
        while (self._streams or has_helpers()) and self._loop.time() < deadline:
            await asyncio.sleep(0.01)

    def completed(self, exit_code: int, *, timed_out: bool) -> Completed:
        """What arrives later is dropped."""
        self._on_output = None
        if self._failure:
            raise self._failure
        stdout, stderr = self._outputs
        return Completed(exit_code, stdout.text(), stderr.text(), timed_out, stdout.truncated)

    def close(self) -> None:
        self.drain()
        for pipe in self._ends:
            if pipe and not pipe.closed:
                self._loop.remove_reader(pipe.fileno())
                self._loop.remove_writer(pipe.fileno())
                pipe.close()
        self._streams.clear()

    def _write(self, pipe: IO[bytes], data: memoryview) -> None:
        try:
            data = data[os.write(pipe.fileno(), data) :]
        except BlockingIOError:
            pass
        except OSError:  # The command does not want the rest.
            data = data[:0]
        if data:
            self._loop.add_writer(pipe.fileno(), self._write, pipe, data)
        else:
            self._loop.remove_writer(pipe.fileno())
            pipe.close()

    def _read(self, pipe: IO[bytes]) -> int:
        try:
            chunk = os.read(pipe.fileno(), CHUNK_BYTES)
        except BlockingIOError:
            return 0
        output, decoder = self._streams[pipe]
        output.add(chunk)
        if not chunk:
            del self._streams[pipe]
            self._loop.remove_reader(pipe.fileno())
        if self._on_output and not self._failure and (text := decoder.decode(chunk, final=not chunk)):
            try:
                self._on_output(text)
            except Exception as error:
                self._failure = error
                self.finished.set()
        return len(chunk)

    def drain(self) -> None:
        """Reads what is in the pipes now, and no more: an escaped process may still be writing."""
        for pipe in list(self._streams):
            left = MAX_PIPE_BYTES
            while left > 0 and (size := self._read(pipe)):
                left -= size
