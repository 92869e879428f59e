"""The streams that the SDK's client speaks through."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from mewcode.config.mcp import McpServerSettings
from mewcode.config.settings import expand
from mewcode_steps.agent.mcp.errors import ServerError
from mewcode_steps.agent.mcp.process import MAX_MESSAGE_BYTES, ServerProcess


@asynccontextmanager
async def over_stdio(process: ServerProcess, on_closed: Callable[[], None]) -> AsyncIterator[Any]:
    """The SDK's own transport hides the process, whose id and exit code are needed."""
    received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with received, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            try:
                while line := await process.output.readline():
                    if message := _message(line):
                        await received.send(message)
                    else:
                        # Many servers print a banner or their log here.
                        process.note(line)
            except ValueError:
                process.fault = f"It sent a message of over {MAX_MESSAGE_BYTES // 1_000_000} MB."
            finally:
                on_closed()

    async def write() -> None:
        async for each in to_send:
            process.send(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    await process.attach()
    with incoming, outgoing, to_send:
        async with anyio.create_task_group() as tasks:
            for task in (read, write, process.watch):
                tasks.start_soon(task)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


def _message(line: bytes) -> SessionMessage | None:
    text = line.decode("utf-8-sig", errors="replace")
    with suppress(ValueError):
        return SessionMessage(types.jsonrpc_message_adapter.validate_json(text, by_name=False))
    # JavaScript cuts text in the middle of a character, and writes the half as an escape.
    with suppress(ValueError, RecursionError):
        mended = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
        return SessionMessage(types.jsonrpc_message_adapter.validate_json(mended, by_name=False))
    return None


@asynccontextmanager
async def over_http(
    settings: McpServerSettings, on_response: Callable[[httpx2.Response], Awaitable[None]]
) -> AsyncIterator[Any]:
    needed_for = f"the MCP server '{settings.name}'"
    url = expand(settings.url or "", needed_for).strip()
    headers = {name: expand(value, needed_for).strip() for name, value in settings.headers.items()}
    for name, value in headers.items():
        # The library's own error would quote the value.
        if not (value.isascii() and value.isprintable()):
            raise ServerError(f"Its header {name} holds a line break or a character outside ASCII.")
    # Each request has a deadline of its own, and streams of notifications are silent for long.
    timeout = httpx2.Timeout(settings.start_timeout, read=None, pool=None)
    async with (
        httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks={"response": [on_response]}) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams
