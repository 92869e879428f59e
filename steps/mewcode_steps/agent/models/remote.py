"""A model behind an HTTP server, in any wire format."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator
from concurrent.futures import Future
from contextlib import aclosing

from mewcode.units import format_duration
from mewcode_steps.agent.messages import Image, ToolResult
from mewcode_steps.agent.model import ModelError, ModelInfo, OnDelta, Reply, Request
from mewcode_steps.agent.models.connection import Connection, connected, start_connecting
from mewcode_steps.agent.models.encoding import well_formed
from mewcode_steps.agent.models.endpoint import Endpoint
from mewcode_steps.agent.models.failures import failure, quoted, reported
from mewcode_steps.agent.models.history import withhold_reasoning
from mewcode_steps.agent.models.wire import Reader, StreamFailure, Wire

# After a reply, how long to wait for its usage, and then for the end that frees the connection.
USAGE_WAIT = 10.0
CLOSE_WAIT = 0.25
# More than text and code really take, so that only a request which cannot fit is refused.
_GENEROUS_BYTES_PER_TOKEN = 5
_STALE_REASONING = re.compile(
    r"bound to a different conversation|invalid .?signature.? in .?thinking|encrypted content", re.IGNORECASE
)
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


class RemoteModel:
    def __init__(self, endpoint: Endpoint, info: ModelInfo, wire: Wire) -> None:
        self.endpoint = endpoint
        self.info = info
        self._wire = wire
        self._connection: Future[Connection] | None = None

    def warm(self) -> Future[Connection]:
        """Starts to load the SDK, so that the first call waits less. Nothing is sent."""
        self._connection = self._connection or start_connecting(self.endpoint)
        return self._connection

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        connection = await connected(self.warm())
        body = self._wire.body(request)
        if self.endpoint.is_ollama:
            self._refuse_truncation(request, body)
        reader = self._wire.reader()
        try:
            with connection.client() as client:
                await self._read(connection.events(client, self._wire.path, body), reader, on_delta)
        except ModelError as error:
            if reader.stop is None:
                error.usage = reader.usage
                error.billed |= reader.usage is not None
                self._learn_from(error, request)
                raise
        if reader.stop is None:
            raise failure(self.endpoint, "transient", "closed its stream before the reply ended", billed=True)
        try:
            return reader.reply(reader.stop, request.max_output_tokens)
        except _MALFORMED as error:
            raise self._unreadable(repr(error)) from None

    async def close(self) -> None:
        future, self._connection = self._connection, None
        # One that is still being created has opened nothing.
        if future and future.done() and not future.exception():
            await future.result().close()

    async def _read(self, events: AsyncGenerator[str, None], reader: Reader, on_delta: OnDelta) -> None:
        clock, idle = asyncio.get_running_loop().time, self.endpoint.idle_timeout
        deadline = asyncio.timeout(idle)
        started = False
        try:
            async with deadline, aclosing(events):
                async for data in events:
                    if reader.exhausted or not data or not self._feed(reader, data, started):
                        continue
                    started = True
                    wait = CLOSE_WAIT if reader.exhausted else USAGE_WAIT if reader.stop else idle
                    deadline.reschedule(clock() + min(wait, idle))
                    for kind, text in reader.deltas:
                        on_delta(kind, well_formed(text))
                    reader.deltas.clear()
        except TimeoutError:
            if not deadline.expired():
                raise
            cause = f"made no progress for {format_duration(idle)}"
            remedy = "If the model is only slow, raise the provider's idle_timeout."
            raise failure(self.endpoint, "transient", cause, remedy, billed=True) from None

    def _feed(self, reader: Reader, data: str, started: bool) -> bool:
        try:
            if data.startswith("[DONE]"):
                reader.done()
                return True
            return reader.feed(json.loads(data))
        except StreamFailure as stopped:
            reader.stop = None
            error = reported(self.endpoint, None, stopped.error, {})
            # OpenAI opens a stream before it checks the input's size or the account's credit.
            error.billed = started and error.kind not in ("overflow", "quota", "auth")
            raise error from None
        except _MALFORMED:
            reader.stop = None
            raise self._unreadable(data) from None

    def _unreadable(self, text: str) -> ModelError:
        cause = f"sent an event that could not be read: {quoted(self.endpoint, text)}"
        return failure(self.endpoint, "transient", cause, "Check the provider's protocol.", billed=True)

    def _learn_from(self, error: ModelError, request: Request) -> None:
        """Where the next request can avoid a rejection, asks for that retry at once."""
        if error.kind != "rejected":
            return
        stale = _STALE_REASONING.search(str(error))
        if (stale and withhold_reasoning(request.messages, self.info.identity)) or self._wire.adapt(
            str(error)
        ):
            error.kind, error.retry_after, error.mended = "transient", 0.0, True

    def _refuse_truncation(self, request: Request, body: bytes) -> None:
        """Ollama drops the start of a prompt that is too long, and says nothing."""
        blocks = [block for message in request.messages for block in message.blocks]
        blocks += [image for block in blocks if isinstance(block, ToolResult) for image in block.images]
        images = sum(len(block.data) for block in blocks if isinstance(block, Image))
        size = len(body) - (images if self.endpoint.takes_images else 0)
        tokens, window = size // _GENEROUS_BYTES_PER_TOKEN, self.info.context_window
        if tokens > window:
            cause = f"would silently cut this request of {tokens} tokens or more to its window of {window}"
            remedy = "Set OLLAMA_CONTEXT_LENGTH, such as to 32768, for both the Ollama server and MewCode."
            raise failure(self.endpoint, "overflow", cause, remedy)
