"""The one way out of a sandbox whose `network` is a list: an HTTP proxy that runs outside it."""

import asyncio
import re
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from mewcode.base.hosts import HostRefused, covers, resolve
from mewcode.engine.branches import cancel_and_wait
from mewcode.sandbox.bubblewrap import Container
from mewcode.sandbox.ports import PROXY_PORT, relay

CONNECT_SECONDS = 30
MAX_CONNECTIONS = 256
_REQUEST = re.compile(rb"([A-Z]+) ([!-~]+) (HTTP/1\.[01])\r\n(.*)\r\n", re.DOTALL)
_FOR_THE_PROXY = re.compile(rb"(?im)^(proxy-[\w-]+|connection|host):.*\n")
Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def proxy_variables(hosts: Sequence[str]) -> dict[str, str]:
    """Loopback is the sandbox's own, unless the list names this machine's."""
    url, named = f"http://127.0.0.1:{PROXY_PORT}", {re.sub(r":\d+$", "", each).strip("[]") for each in hosts}
    own = ",".join(each for each in ("localhost", "127.0.0.1", "::1") if each not in named)
    usual = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": own}
    return usual | {name.upper(): value for name, value in usual.items()} | {"NODE_USE_ENV_PROXY": "1"}


@asynccontextmanager
async def proxying(
    container: Container, hosts: Sequence[str], warn: Callable[[str], None]
) -> AsyncIterator[None]:
    tasks: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(tasks) >= MAX_CONNECTIONS:
            return writer.close()
        tasks.add(task := asyncio.create_task(_serve(reader, writer, hosts, warn)))
        return task.add_done_callback(tasks.discard)

    server = await asyncio.start_server(accept, sock=await container.listen(PROXY_PORT))
    try:
        yield
    finally:
        server.close()
        await cancel_and_wait(list(tasks))


async def _serve(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    hosts: Sequence[str],
    warn: Callable[[str], None],
) -> None:
    with closing(writer), suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        head = await reader.readuntil(b"\r\n\r\n")
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                far_reader, far_writer = await _connect(head, hosts, writer)
        except HostRefused as refused:
            warn(f"A command was kept from the network: {refused}")
            writer.write(_answer("403 Forbidden", str(refused)))
        except (OSError, ValueError) as error:
            writer.write(_answer("502 Bad Gateway", str(error) or type(error).__name__))
        else:
            with closing(far_writer):
                await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer))


async def _connect(head: bytes, hosts: Sequence[str], writer: asyncio.StreamWriter) -> Streams:
    from urllib.request import getproxies

    import httpx2

    from mewcode.base.http import proxy_for

    if not (request := _REQUEST.fullmatch(head)):
        raise ValueError("That is not an HTTP request.")
    method, target, version, headers = request.groups()
    is_tunnel = method == b"CONNECT"
    url = urlsplit(("https://" if is_tunnel else "") + target.decode())
    host, port = url.hostname or "", url.port or (443 if is_tunnel else 80)
    if not re.fullmatch(r"[\w.:-]+", host) or not (is_tunnel or url.scheme == "http"):
        raise ValueError("A proxy needs a whole http address, or CONNECT.")
    if not any(covers(each, host, port) for each in hosts):
        raise HostRefused(f"{host[:200]}:{port} is not among the hosts in `network`.")
    # Written anew, so that the next proxy cannot read another host out of it.
    authority = f"[{host}]" if ":" in host else host
    authority += f":{port}" if is_tunnel or port != 80 else ""
    proxy = proxy_for(httpx2.URL(scheme=url.scheme, host=host, port=port), getproxies())
    addresses = await resolve(host, port, hosts, is_proxied=bool(proxy))
    path = url._replace(scheme="", netloc="", fragment="", path=url.path or "/").geturl()
    own = f"Host: {authority}\r\n" + ("" if is_tunnel else "Connection: close\r\n")
    if proxy and proxy.startswith("socks5"):
        streams, proxy = await _through_socks(proxy, host, port), None
    elif proxy:
        streams, login = await _next_proxy(proxy)
        path, own = authority if is_tunnel else f"http://{authority}{path}", own + login
    else:
        streams = await _first_to_answer(addresses, port)
    if is_tunnel and not proxy:
        writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
    else:
        rest = b"" if is_tunnel else _FOR_THE_PROXY.sub(b"", headers)
        streams[1].write(b"%b %b %b\r\n%b%b\r\n" % (method, path.encode(), version, own.encode(), rest))
    if is_tunnel and proxy:
        writer.write(answer := await streams[0].readuntil(b"\r\n\r\n"))
        if not re.match(rb"\S+ 2", answer):
            streams[1].close()  # Or the command could put requests of its own to that proxy.
    return streams


async def _first_to_answer(addresses: list[str], port: int) -> Streams:
    for address in addresses[:-1]:
        with suppress(OSError):
            async with asyncio.timeout(CONNECT_SECONDS / 6):
                return await asyncio.open_connection(address, port)
    return await asyncio.open_connection(addresses[-1], port)


async def _through_socks(proxy: str, host: str, port: int) -> Streams:
    """A connection to the host, which reads like a direct one."""
    from socksio import SOCKSError, socks5

    url, talk = urlsplit(proxy), socks5.SOCKS5Connection()
    reader, writer = await asyncio.open_connection(url.hostname, url.port or 1080)

    async def ask(request: object) -> Any:
        talk.send(request)
        writer.write(talk.data_to_send())
        return talk.receive_data(await reader.read(4096))

    async def log_in() -> bool:
        methods = socks5.SOCKS5AuthMethod
        method = methods.USERNAME_PASSWORD if url.username else methods.NO_AUTH_REQUIRED
        if (await ask(socks5.SOCKS5AuthMethodsRequest([method]))).method != method:
            return False
        login = (unquote(each or "").encode() for each in (url.username, url.password))
        return not url.username or (await ask(socks5.SOCKS5UsernamePasswordRequest(*login))).success

    with ExitStack() as failure, suppress(SOCKSError):
        failure.callback(writer.close)
        if await log_in():
            connect = socks5.SOCKS5CommandRequest.from_address(socks5.SOCKS5Command.CONNECT, (host, port))
            if (await ask(connect)).reply_code == socks5.SOCKS5ReplyCode.SUCCEEDED:
                failure.pop_all()
                return reader, writer
    raise OSError("This machine's SOCKS proxy refused the login or the host.")


async def _next_proxy(proxy: str) -> tuple[Streams, str]:
    """This machine's own proxy, and the header that logs in to it."""
    from mewcode.base.http import certificates

    url = urlsplit(proxy)
    if url.scheme not in ("http", "https"):
        raise HostRefused("the proxy in the environment is not an http://, https:// or socks5:// address.")
    secure = certificates() if url.scheme == "https" else None
    streams = await asyncio.open_connection(url.hostname, url.port or (443 if secure else 80), ssl=secure)
    login = b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
    return streams, f"Proxy-Authorization: Basic {login}\r\n" if url.username else ""


def _answer(status: str, reason: str) -> bytes:
    return f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n{reason}\n".encode()
