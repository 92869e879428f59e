"""Keeps the start and the end of a stream of any length."""

import codecs
from collections import deque

# A cut moves this far to fall between lines, which also keeps a secret whole for redaction.
LINE_SEARCH_BYTES = 512
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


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
