"""Gives an agent the tools of its MCP servers, as it comes to need them."""

import asyncio
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mewcode.base.errors import PhaseFailure, UsageError, suggest
from mewcode.config.rules import parse_rule
from mewcode.engine.preflight import Preflight
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.records import CONVERSATION
from mewcode_steps.agent.tool import ToolError
from mewcode_steps.features.discovery.feature import Discovery, ToolSource
from mewcode_steps.features.mcp.errors import ServerError
from mewcode_steps.features.mcp.names import every_tool_of, server_of
from mewcode_steps.features.mcp.selection import ServerAccess, as_names, check_names, selected
from mewcode_steps.features.mcp.settings import McpKeys
from mewcode_steps.models.messages import ToolCall
from mewcode_steps.models.tokens import cut_to_tokens

if TYPE_CHECKING:
    from mewcode.config.settings import Settings
    from mewcode_steps.features.mcp.server import Server
    from mewcode_steps.features.mcp.servers import Servers

GUIDE_TOKENS = 700


class McpTools(ServerAccess, ToolSource):
    order = Order.MCP

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._patterns: dict[str, list[str]] = {}
        self._held: set[Path] = set()

    @classmethod
    def preflight(cls, options: AgentOptions, preflight: Preflight) -> None:
        if options.mcp or options.tools:
            servers, tools = preflight.render(options.mcp), preflight.render(options.tools)
            check_names(as_names(servers), as_names(tools), preflight.config.settings)

    async def setup(self) -> None:
        agent, context = self.agent, self.agent.context
        settings = context.run.config.settings
        if not agent.parent:
            try:
                check_names(agent.options.mcp, agent.options.tools, settings)
            except UsageError as error:
                raise PhaseFailure("configuration", str(error)) from None
        self._patterns = selected(agent.options, settings)
        if not self._patterns:
            return
        agent.feature(Discovery).sources.append(self)
        # On resume the prefix is on record, and a call starts its server.
        if not context.journal.get(CONVERSATION, context.key):
            try:
                await self._load_named()
            except BaseException:
                await self.close()
                raise

    async def moved(self) -> None:
        await self.close()

    async def close(self) -> None:
        while self._held:
            await self._servers.release(self._held.pop())

    async def route_call(self, requested: ToolCall) -> ToolCall:
        name, tools = requested.name, self.agent.tools
        server = server_of(name)
        if server is None or not self._offers(name):
            return requested
        if self._is_denied(name):
            from mewcode_steps.features.mcp.server_tool import ServerTool

            # The permission gate refuses it and keeps the record. No server need start for that.
            tools[name] = ServerTool(name, self._server(server).settings, {"name": name})
        elif fault := await self._load(server, wanted=name):
            raise ToolError(fault)
        return requested

    def available(self) -> list[str]:
        """The servers that this agent may reach."""
        parent = self.agent.parent and self.agent.parent.feature(McpTools)
        return [
            name
            for name in self._patterns
            if self._servers.is_enabled(name)
            and not self._is_denied(every_tool_of(name))
            and (not parent or name in parent.available())
        ]

    def server(self, name: str) -> "Server":
        if name not in (available := self.available()):
            raise ToolError(f"The MCP server '{name}' is not available here. {suggest(name, available)}")
        return self._server(name)

    def summary(self) -> list[str]:
        described = {each.name: each.description for each in McpKeys.of(self._settings).mcp_servers}
        return [
            f"{every_tool_of(name)}: {described[name] or f'the tools of the MCP server {name}'}"
            for name in self._with_tools()
        ]

    async def load(self, words: Sequence[str]) -> list[str]:
        servers, named = self._with_tools(), {server_of(word) for word in words}
        if named and named <= set(servers):
            servers = [name for name in servers if name in named]
        notes = [fault for fault in await asyncio.gather(*map(self._load, servers)) if fault]
        if changing := sum(map(self._changes_things, self.agent.tools)):
            notes.append(f"{changing} MCP tool(s) may change things, and are left out while you only read.")
        return notes

    def guides(self, names: Sequence[str]) -> dict[str, str]:
        servers = sorted({server for name in names if (server := server_of(name))})
        return {
            every_tool_of(name): f"## What the server {name} says of its tools\n{text}"
            for name in servers
            if (text := cut_to_tokens(self._server(name).instructions.strip(), GUIDE_TOKENS))
        }

    def hides(self, name: str) -> bool:
        if (server := server_of(name)) is None:
            return False
        return not self._servers.is_enabled(server) or self._is_denied(name) or self._changes_things(name)

    @property
    def _settings(self) -> "Settings":
        return self.agent.context.run.config.settings

    @cached_property
    def _servers(self) -> "Servers":
        from mewcode_steps.features.mcp.servers import servers_of

        return servers_of(self.agent.context.run)

    @cached_property
    def _denied(self) -> list[str]:
        texts = (*self._settings.permissions.deny, *self.agent.options.permissions.deny)
        rules = [*map(parse_rule, texts), *self.agent.permissions.limits.deny]
        inherited = self.agent.parent.feature(McpTools)._denied if self.agent.parent else []
        return [rule.tool for rule in rules if rule.pattern is None] + inherited

    def _server(self, name: str) -> "Server":
        context = self.agent.context
        root = context.workspace.root
        # Those of the run's own workspace last, so that a browser keeps its pages between phases.
        if context.workspace_key and root not in self._held:
            self._held.add(root)
            self._servers.hold(root)
        return self._servers.get(name, root)

    def _with_tools(self) -> list[str]:
        return [name for name in self.available() if self._patterns[name]]

    def _offers(self, name: str) -> bool:
        """A child has no tool that its parent lacks."""
        parent = self.agent.parent
        is_own = any(fnmatchcase(name, each) for each in self._patterns.get(server_of(name) or "", ()))
        return is_own and (parent is None or parent.feature(McpTools)._offers(name))

    def _is_denied(self, name: str) -> bool:
        return any(fnmatchcase(name, each) for each in self._denied)

    def _changes_things(self, name: str) -> bool:
        only_reads = self.agent.options.read_only or self.agent.permissions.limits.mode == "plan"
        return bool(only_reads and server_of(name)) and not self.agent.tools[name].read_only

    async def _load(self, server: str, wanted: str | None = None) -> str:
        """Puts the server's tools among the agent's. Returns what went wrong, if anything did."""
        agent = self.agent
        try:
            listed = await self._server(server).tools(wanted=wanted)
        except ServerError as error:
            message = agent.context.run.secrets.redact_text(str(error))
            agent.context.run.notify(agent.context.key, "warning", message, once=True)
            return message
        for name in [name for name in agent.tools if server_of(name) == server and name not in listed]:
            if not self._is_denied(name):
                del agent.tools[name]
        agent.tools.update({name: tool for name, tool in listed.items() if self._offers(name)})
        return ""

    async def _load_named(self) -> None:
        """Requests declare the tools that a phase lists by name, and it cannot do without them."""
        servers = self._with_tools()
        needed = [name for server in servers for name in self._patterns[server] if "*" not in name]
        needed = [name for name in needed if self._offers(name) and not self._is_denied(name)]
        starting = [server for server in servers if server in map(server_of, needed)]
        faults = list(filter(None, await asyncio.gather(*map(self._load, starting))))
        missing = [] if faults else [name for name in needed if name not in self.agent.tools]
        for name in missing:
            known = await self._server(server_of(name) or "").tools()
            faults.append(f"There is no tool '{name}'. {suggest(name, known)}")
        if faults:
            raise PhaseFailure("configuration", "\n".join(faults))
