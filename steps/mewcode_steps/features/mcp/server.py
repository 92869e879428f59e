"""A configured server: started when first needed, and again when its connection is lost."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from mewcode.base.errors import MewError, suggest
from mewcode.base.secrets import Secrets
from mewcode.process.descendants import ProcessList
from mewcode_steps.features.mcp.errors import ServerError, SessionExpired, Unanswered
from mewcode_steps.features.mcp.names import full_names
from mewcode_steps.features.mcp.process import ServerProcess
from mewcode_steps.features.mcp.server_tool import ServerTool
from mewcode_steps.features.mcp.settings import McpServerSettings

if TYPE_CHECKING:
    from mewcode_steps.features.mcp.connection import Connection

T = TypeVar("T")
Json = dict[str, Any]
State = Literal["idle", "connected", "failed", "disabled"]
# Without a rest, a silent server would cost its whole deadline at every search.
FIRST_REST_SECONDS = 30
LONGEST_REST_SECONDS = 900


class Server:
    def __init__(
        self, settings: McpServerSettings, root: Path, secrets: Secrets, registry: ProcessList | None
    ) -> None:
        self.settings = settings
        self.is_enabled = settings.enabled
        self.fault = ""
        """Why the latest start failed."""
        self._root, self._secrets, self._registry = root, secrets, registry
        self._connection: Connection | None = None
        self._starting = asyncio.Lock()
        self._failures = 0
        self._rest_until = 0.0
        self._restarted = False
        self._listed: list[Json] | None = None
        self._tools: dict[str, ServerTool] = {}

    @property
    def state(self) -> State:
        if not self.is_enabled:
            return "disabled"
        if self._connection and self._connection.is_ready:
            return "connected"
        return "failed" if self.fault else "idle"

    @property
    def instructions(self) -> str:
        return self._connection.instructions if self._connection else ""

    async def tools(self, *, wanted: str | None = None) -> dict[str, ServerTool]:
        """By full name. Not all servers tell of changes, so one that lacks `wanted` is asked again."""

        async def listed(connection: "Connection") -> list[Json]:
            is_known = connection.tools is self._listed
            if connection.tools_changed or (is_known and wanted and wanted not in self._tools):
                await connection.refresh_tools()
            return connection.tools

        if (tools := await self.ask(listed)) is not self._listed:
            names = full_names(self.settings.name, [each["name"] for each in tools])
            made = [ServerTool(names[each["name"]], self.settings, each) for each in tools]
            self._listed, self._tools = tools, {tool.name: tool for tool in made}
        return self._tools

    async def resources(self) -> list[Json]:
        """Those with a `uri`, then those with a `uriTemplate`."""
        fixed = await self.ask(lambda connection: connection.listing("resources"))
        return fixed + await self.ask(lambda connection: connection.listing("resource_templates"))

    async def read_resource(self, uri: str) -> Json:
        return await self.ask(lambda connection: connection.read_resource(uri))

    async def prompts(self) -> list[Json]:
        return await self.ask(lambda connection: connection.listing("prompts"))

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> Json:
        prompts = {each["name"]: each for each in await self.prompts()}
        if name not in prompts:
            hint = suggest(name, prompts)
            raise ServerError(f"The MCP server '{self.settings.name}' has no prompt '{name}'. {hint}")
        required = [each["name"] for each in prompts[name].get("arguments", ()) if each.get("required")]
        if missing := [each for each in required if each not in arguments]:
            raise ServerError(f"The prompt '{name}' needs the argument(s) {', '.join(missing)}.")
        return await self.ask(lambda connection: connection.get_prompt(name, arguments))

    async def ask(self, request: Callable[["Connection"], Awaitable[T]], *, may_repeat: bool = True) -> T:
        """Sends again, once, only what the server has not acted on or what changes nothing."""
        try:
            return await request(await self._connect())
        except SessionExpired:
            pass
        except Unanswered:
            if not may_repeat:
                raise
        return await request(await self._connect())

    def take_restart(self) -> bool:
        """Whether the connection was replaced since this was last asked."""
        restarted, self._restarted = self._restarted, False
        return restarted

    async def close(self) -> None:
        """It starts again, at once, when it is next needed."""
        if self._connection:
            # First, since a start in progress holds the lock.
            await self._connection.close()
        async with self._starting:
            if self._connection:
                await self._connection.close()
            self.fault, self._failures, self._rest_until = "", 0, 0.0

    async def _connect(self) -> "Connection":
        name = self.settings.name
        async with self._starting:
            if not self.is_enabled:
                raise ServerError(f"The MCP server '{name}' is disabled.")
            if time.monotonic() < self._rest_until:
                raise ServerError(self.fault)
            try:
                connection = await self._usable()
                await connection.started()
                if not connection.fault:
                    self.fault, self._failures = "", 0
                    return connection
                reason = connection.fault
            except (MewError, OSError) as error:
                reason = str(error)
            self.fault = self._secrets.redact_text(f"The MCP server '{name}' did not start. {reason}")
            rest = min(FIRST_REST_SECONDS * 2**self._failures, LONGEST_REST_SECONDS)
            self._failures, self._rest_until = self._failures + 1, time.monotonic() + rest
            raise ServerError(self.fault)

    async def _usable(self) -> "Connection":
        from mewcode_steps.features.mcp.connection import Connection

        if self._connection and self._connection.is_usable:
            return self._connection
        if self._connection:
            self._restarted |= not self._connection.fault
            await self._connection.close()
        settings = self.settings
        process = None if settings.url else ServerProcess(settings, self._root, self._secrets, self._registry)
        self._connection = Connection(settings, process)
        return self._connection
