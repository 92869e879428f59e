"""The servers of a session, and what commands show of them and do to them."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mewcode.base.errors import UsageError
from mewcode.config.loader import Config
from mewcode.process.descendants import ProcessList
from mewcode_steps.features.mcp.errors import ServerError
from mewcode_steps.features.mcp.selection import no_such_server
from mewcode_steps.features.mcp.server import Server, State
from mewcode_steps.features.mcp.settings import McpKeys

if TYPE_CHECKING:
    from mewcode.engine.run import Run


@dataclass
class Report:
    name: str
    transport: str
    source: str
    """The file and line that define it."""
    status: State
    error: str | None = None
    tools: list[dict[str, Any]] = field(default_factory=list)
    resources: list[dict[str, Any]] = field(default_factory=list)
    prompts: list[dict[str, Any]] = field(default_factory=list)


class Servers:
    """A program starts once for each workspace `root`, so that it works on its caller's files."""

    def __init__(self, config: Config, registry: ProcessList | None = None) -> None:
        self._config, self._registry, self._secrets = config, registry, config.secrets()
        self._settings = {each.name: each for each in McpKeys.of(config.settings).mcp_servers}
        self._servers: dict[tuple[str, Path | None], Server] = {}
        self._disabled = {name for name, each in self._settings.items() if not each.enabled}
        self._holders = Counter[Path]()

    def get(self, name: str, root: Path) -> Server:
        """Starts nothing."""
        if name not in self._settings:
            raise UsageError(no_such_server(name, self._settings))
        key = (name, None if self._settings[name].url else root)
        if key not in self._servers:
            self._servers[key] = Server(self._settings[name], root, self._secrets, self._registry)
            self._servers[key].is_enabled = self.is_enabled(name)
        return self._servers[key]

    def is_enabled(self, name: str) -> bool:
        return name not in self._disabled

    async def survey(self, root: Path, names: Iterable[str] = ()) -> list[Report]:
        """Starts those named, or else all that are enabled, and says what each offers."""
        servers = [self.get(name, root) for name in list(names) or self._settings]
        return await asyncio.gather(*map(self._report, servers))

    async def reconnect(self, name: str, root: Path) -> Report:
        """Also enables it, for this session."""
        settings = self.get(name, root).settings
        await self._switch(name, is_enabled=bool(settings.command or settings.url))
        return await self._report(self.get(name, root))

    async def disable(self, name: str) -> None:
        """For this session."""
        if name not in self._settings:
            raise UsageError(no_such_server(name, self._settings))
        await self._switch(name, is_enabled=False)

    def hold(self, root: Path) -> None:
        self._holders[root] += 1

    async def release(self, root: Path) -> None:
        """Once nobody holds a workspace, the programs that were started in it end."""
        self._holders[root] -= 1
        if not self._holders[root]:
            await _close([self._servers.pop(key) for key in list(self._servers) if key[1] == root])

    async def close(self) -> None:
        self._disabled = set(self._settings)
        for server in self._servers.values():
            server.is_enabled = False
        await _close(self._servers.values())

    async def _switch(self, name: str, *, is_enabled: bool) -> None:
        self._disabled = self._disabled - {name} if is_enabled else self._disabled | {name}
        servers = [server for server in self._servers.values() if server.settings.name == name]
        for server in servers:
            server.is_enabled = is_enabled
        await _close(servers)

    async def _report(self, server: Server) -> Report:
        name = server.settings.name
        source = self._config.source(("mcp_servers", list(self._settings).index(name)))
        report = Report(name, "http" if server.settings.url else "stdio", source, server.state)
        if server.is_enabled:
            try:
                report.tools = [
                    {"name": tool.name, "description": tool.description, "read_only": tool.read_only}
                    for tool in (await server.tools()).values()
                ]
                report.resources, report.prompts = await server.resources(), await server.prompts()
            except ServerError as error:
                report.error = str(error)
            report.status = server.state
        return Report(**self._secrets.redact(vars(report)))


def servers_of(run: "Run") -> Servers:
    """They end with the run's session."""

    def create() -> Servers:
        servers = Servers(run.config, ProcessList(run.folder / "processes"))
        run.cleanup.push_async_callback(servers.close)
        return servers

    return run.shared("mcp servers", create)


async def _close(servers: Iterable[Server]) -> None:
    await asyncio.gather(*(server.close() for server in servers))
