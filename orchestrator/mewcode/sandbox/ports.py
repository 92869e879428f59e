"""Lets this machine's browser reach the servers in a sandbox, which still cannot reach out."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial

from mewcode.sandbox.bubblewrap import Container

POLL_SECONDS = 0.2
MAX_PORTS = 8
PROXY_PORT = 43128


async def forward_ports(container: Container, tell: Callable[[str], None]) -> None:
    """Until it is cancelled. A port that is taken on this machine is offered under another number."""
    servers: dict[int, asyncio.Server] = {}
    try:
        while container.is_alive:
            ports = [each for each in await container.ports() if each != PROXY_PORT][:MAX_PORTS]
            for port in servers.keys() - ports:
                servers.pop(port).close()
            for port in (each for each in ports if each not in servers):
                connect = partial(_connect, container, port)
                try:
                    servers[port] = await asyncio.start_server(connect, "127.0.0.1", port)
                except OSError:
                    servers[port] = await asyncio.start_server(connect, "127.0.0.1", 0)
                outside = servers[port].sockets[0].getsockname()[1]
                tell(f"The sandbox's port {port} is at http://127.0.0.1:{outside}")
            await asyncio.sleep(POLL_SECONDS)
    finally:
        for server in servers.values():
            server.close()


async def _connect(
    container: Container, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with suppress(OSError, asyncio.CancelledError), ExitStack() as stack:
        stack.callback(writer.close)
        inner_reader, inner_writer = await asyncio.open_connection(sock=await container.dial(port))
        with closing(inner_writer):
            await asyncio.gather(relay(reader, inner_writer), relay(inner_reader, writer))


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while chunk := await reader.read(65536):
            writer.write(chunk)
            await writer.drain()
    with suppress(OSError, NotImplementedError):  # TLS cannot be half closed.
        writer.write_eof()
