"""One session with a server, from its start to its end. Results leave here as plain JSON."""

import asyncio
import json
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any, Literal, TypeVar

import anyio
import httpx2
from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.message import SessionMessage
from pydantic import BaseModel, ValidationError

from mewcode.base.errors import MewError
from mewcode.base.http import http_client
from mewcode.base.units import format_duration
from mewcode.config.variables import expand
from mewcode_steps.features.mcp.errors import OutcomeUnknown, ServerError, SessionExpired, Unanswered
from mewcode_steps.features.mcp.login import stored_login
from mewcode_steps.features.mcp.process import MAX_MESSAGE_BYTES, ServerProcess
from mewcode_steps.features.mcp.settings import McpServerSettings

MAX_PAGES = 1000
log = logging.getLogger("mewcode.mcp")
Json = dict[str, Any]
Listing = Literal["tools", "prompts", "resources", "resource_templates"]
TIMEOUTS_UNTIL_RESTART = 2
T = TypeVar("T")


async def mend_tools(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
    """The SDK refuses a whole list for one malformed tool."""
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    return result | {"tools": list(filter(None, map(_mended, result["tools"])))}


def _mended(tool: Any) -> Json | None:
    try:
        # Results are not checked, so a fault in their schema need not matter.
        mended = {key: value for key, value in tool.items() if key != "outputSchema" and value is not None}
        schema = mended["inputSchema"] = mended.get("inputSchema", {}) | {"type": "object"}
        properties, required = schema.pop("properties", None) or {}, schema.pop("required", None) or []
        schema["properties"] = {
            name: each if isinstance(each, dict | bool) else {} for name, each in properties.items()
        }
        # Schemas made with zod require what has a default, though their servers do not.
        optional = {name for name, each in properties.items() if isinstance(each, dict) and "default" in each}
        if required := [name for name in required if isinstance(name, str) and name not in optional]:
            schema["required"] = required
        types.Tool.model_validate(mended)
    except (AttributeError, TypeError, ValidationError):
        log.warning("A malformed MCP tool was left out: %.200r", tool)
        return None
    return mended


async def all_pages(client: Client, kind: Listing) -> list[Json]:
    if getattr(client.server_capabilities, "resources" if kind == "resource_templates" else kind) is None:
        return []
    items: list[Json] = []
    cursors: list[str | None] = [None]
    while len(cursors) <= MAX_PAGES:
        try:
            page = await getattr(client, f"list_{kind}")(cursor=cursors[-1])
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND and not isinstance(error, SessionNotFoundError):
                return items
            raise
        items += map(plain, getattr(page, kind))
        # None is among them, so the last page ends this as a server that goes in circles does.
        if (page.next_cursor or None) in cursors:
            return items
        cursors.append(page.next_cursor)
    raise RuntimeError(f"Its list of {kind.replace('_', ' ')} has over {MAX_PAGES:,} pages")


def plain(result: BaseModel) -> Json:
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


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
    auth, hooks = await stored_login(settings), {"response": [on_response]}
    http = http_client(headers=headers, timeout=timeout, auth=auth, event_hooks=hooks)
    if settings.type == "sse":
        async with sse_client(
            url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_MESSAGE_BYTES
        ) as streams:
            yield streams
        return
    async with (
        http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


class Connection:
    """The SDK's client must be entered and left in one task, so each connection has its own."""

    def __init__(self, settings: McpServerSettings, process: ServerProcess | None) -> None:
        self.tools: list[Json] = []
        self.tools_changed = False
        self.instructions = ""
        self.fault = ""
        """Why it did not start."""
        self._settings, self._process = settings, process
        self._client: Client | None = None
        self._is_broken = False
        self._timeouts = 0
        self._status = 0
        """Of the latest HTTP request."""
        self._settled = asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + settings.start_timeout)
        self._owner = asyncio.create_task(self._own())

    @property
    def is_usable(self) -> bool:
        """True while it starts, too."""
        is_gone = self._process is not None and not self._process.is_running
        return not self._settled.is_set() or not (self._client is None or self._is_broken or is_gone)

    @property
    def is_ready(self) -> bool:
        return self._settled.is_set() and self.is_usable

    async def started(self) -> None:
        await self._settled.wait()

    async def close(self) -> None:
        self._is_broken = True
        self._scope.cancel()
        await asyncio.shield(self._owner)

    async def listing(self, kind: Listing) -> list[Json]:
        return await self._request(lambda client: all_pages(client, kind))

    async def refresh_tools(self) -> None:
        # Cleared first, so that a change during the listing is not lost.
        self.tools_changed = False
        try:
            self.tools = await self.listing("tools")
        except BaseException:
            self.tools_changed = True
            raise

    async def call_tool(self, name: str, arguments: Json, on_progress: Callable[[str], None]) -> Json:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            on_progress(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"))

        return plain(await self._request(lambda each: each.call_tool(name, arguments, None, report)))

    async def read_resource(self, uri: str) -> Json:
        return plain(await self._request(lambda client: client.read_resource(uri)))

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> Json:
        return plain(await self._request(lambda client: client.get_prompt(name, arguments)))

    async def _request(self, send: Callable[[Client], Awaitable[T]]) -> T:
        server = f"The MCP server '{self._settings.name}'"
        if self._client is None:
            raise SessionExpired(f"{server} has been disconnected.")
        try:
            async with asyncio.timeout(self._settings.timeout):
                answer = await send(self._client)
        except TimeoutError:
            self._timeouts += 1
            self._is_broken |= self._timeouts >= TIMEOUTS_UNTIL_RESTART
            limit = format_duration(self._settings.timeout)
            raise OutcomeUnknown(f"{server} did not answer within {limit} (its `timeout`).") from None
        except SessionNotFoundError:
            self._is_broken = True
            raise SessionExpired(f"{server} no longer knows this session.") from None
        except ConnectionClosedError as error:
            raise Unanswered(f"{server} stopped answering. {await self._explain(error)}") from None
        except (MCPError, ValidationError, RuntimeError, OAuthError) as error:
            # A gateway gives up while the server behind it goes on.
            is_refusal = isinstance(error, MCPError) and self._status < 500
            raise (ServerError if is_refusal else OutcomeUnknown)(
                f"{server} failed: {self._describe(error)}"
            ) from None
        self._timeouts = 0
        return answer

    async def _own(self) -> None:
        fault = "It was stopped."
        try:
            with self._scope:
                await self._hold()
            if not self._is_broken:
                limit = format_duration(self._settings.start_timeout)
                fault = f"It was not ready within {limit} (its `start_timeout`). {self._account()}".strip()
        except Exception as error:
            log.debug("%s: the connection ended", self._settings.name, exc_info=True)
            fault = await self._explain(error)
        finally:
            self._client = None
            try:
                if self._process:
                    await self._process.end()
            finally:
                self.fault = "" if self._settled.is_set() else fault
                self._settled.set()

    async def _hold(self) -> None:
        client = Client(
            over_stdio(self._process, self._break)
            if self._process
            else over_http(self._settings, self._seen),
            client_info=types.Implementation(name="mewcode", version=version("mewcode")),
            message_handler=self._on_message,
            middleware=[mend_tools],
            cache=None,
            # The tool has run by then, and an untidy result tells the model more than none.
            validate_tool_results=False,
        )
        async with client, anyio.create_task_group() as tasks:
            if (tools := client.server_capabilities.tools) and tools.list_changed:
                tasks.start_soon(self._listen, client)
            self.tools = await all_pages(client, "tools")
            self.instructions = client.instructions or ""
            self._client, self._scope.deadline = client, math.inf
            self._settled.set()
            await anyio.sleep_forever()

    async def _listen(self, client: Client) -> None:
        """Servers of the newer protocol tell of changes only when asked to. Others refuse this."""
        with suppress(Exception):
            async with client.listen(tools_list_changed=True) as changes:
                async for _ in changes:
                    self.tools_changed = True

    async def _on_message(self, message: object) -> None:
        self.tools_changed |= isinstance(message, types.ToolListChangedNotification)

    async def _seen(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" or self._settings.type == "sse":
            self._status = response.status_code
            # Many servers say 400, not 404, to a session that they have forgotten.
            self._is_broken |= self._status == 400 and "mcp-session-id" in response.request.headers

    def _break(self) -> None:
        self._is_broken |= self._settled.is_set()

    def _account(self) -> str:
        return self._process.account() if self._process else ""

    async def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self._process and isinstance(error, ConnectionClosedError):
            await self._process.wait_briefly()
            return self._account() or "It closed its output."
        return f"{self._describe(error.__cause__ or error)} {self._account()}".strip()

    def _describe(self, error: BaseException) -> str:
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            return f"Its answer breaks the protocol at {'.'.join(map(str, first['loc']))}: {first['msg']}."
        text = (str(error)[:2000] or type(error).__name__).rstrip(".")
        has_key = "authorization" in map(str.lower, self._settings.headers)
        if isinstance(error, AuthorizationRequiredError) or (self._status == 401 and not has_key):
            login = f"mewcode mcp login {self._settings.name}"
            return f"It wants a login (HTTP 401). Check its `headers`, or run: {login}"
        if isinstance(error, httpx2.RequestError | httpx2.InvalidURL):
            return f"{text}. Check its `url`, and that it is running."
        if self._status >= 400 and not isinstance(error, MewError):
            hints = {401: "headers", 403: "headers", 404: "url", 405: "url"}
            hint = f" Check its `{hints[self._status]}`." if self._status in hints else ""
            return f"{text} (HTTP {self._status}).{hint}"
        return f"{text}."
