"""One session with a server, from its start to its end. Results leave here as plain JSON."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.metadata import version
from typing import TypeVar

import anyio
import httpx2
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from mewcode.config.mcp import McpServerSettings
from mewcode.errors import MewError
from mewcode.units import format_duration
from mewcode_steps.agent.mcp.errors import OutcomeUnknown, ServerError, SessionExpired, Unanswered
from mewcode_steps.agent.mcp.listings import Json, Listing, all_pages, mend_tools, plain
from mewcode_steps.agent.mcp.process import ServerProcess
from mewcode_steps.agent.mcp.transports import over_http, over_stdio

TIMEOUTS_UNTIL_RESTART = 2
log = logging.getLogger("mewcode.mcp")

T = TypeVar("T")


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
        except (MCPError, ValidationError, RuntimeError) as error:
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
        if response.request.method == "POST":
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
        if isinstance(error, httpx2.RequestError | httpx2.InvalidURL):
            return f"{text}. Check its `url`, and that it is running."
        if self._status >= 400 and not isinstance(error, MewError):
            hints = {401: "headers", 403: "headers", 404: "url", 405: "url"}
            hint = f" Check its `{hints[self._status]}`." if self._status in hints else ""
            return f"{text} (HTTP {self._status}).{hint}"
        return f"{text}."
