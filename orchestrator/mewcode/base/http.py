"""The one HTTP set-up: proxies and certificate authorities. Slow to import, so do that when it is needed."""

import ipaddress
import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.request import getproxies

import httpx2

from mewcode.base.hosts import address_of

# Beside the system's authorities, or those in SSL_CERT_FILE and SSL_CERT_DIR.
_MORE_AUTHORITIES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def http_client(
    *, verify: ssl.SSLContext | None = None, is_direct: bool = False, **options: Any
) -> httpx2.AsyncClient:
    routes = _Routes(verify or certificates(), {} if is_direct else getproxies())
    return httpx2.AsyncClient(transport=routes, **options)


def certificates() -> ssl.SSLContext:
    context = httpx2.create_ssl_context()
    for file in filter(None, map(os.environ.get, _MORE_AUTHORITIES)):
        # They are other programs' settings, and may be stale.
        with suppress(OSError):
            context.load_verify_locations(file)
    return context


def proxy_for(url: httpx2.URL, proxies: Mapping[str, str]) -> str | None:
    """`proxies` are by scheme, with `all` and `no`."""
    host = url.host.lower().rstrip(".")
    address = address_of(host)
    is_local = address.is_loopback or address.is_unspecified if address else f".{host}".endswith(".localhost")
    port = url.port or (443 if url.scheme == "https" else 80)
    if is_local or any(_excepts(each, host, port) for each in re.findall(r"[^,\s]+", proxies.get("no", ""))):
        return None
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if proxy and "://" not in proxy:
        return f"http://{proxy}"
    # Desktop settings write SOCKS 5 without its number.
    return re.sub("^socks://", "socks5://", proxy) if proxy else None


def _excepts(entry: str, host: str, port: int) -> bool:
    name = entry.lower().rpartition("://")[2]
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", name):
        if int(with_port[2]) != port:
            return False
        name = with_port[1]
    if address := address_of(host):
        with suppress(ValueError):
            return address in ipaddress.ip_network(re.sub(r"[\[\]]", "", name), strict=False)
    return name == "*" or f".{host}".endswith("." + name.lstrip("*."))


class _Routes(httpx2.AsyncBaseTransport):
    """The library builds every proxy in the environment at once, so one that it cannot use fails all."""

    def __init__(self, verify: ssl.SSLContext, proxies: Mapping[str, str]) -> None:
        self._verify, self._proxies = verify, proxies
        self._transports: dict[str | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if (proxy := proxy_for(request.url, self._proxies)) not in self._transports:
            try:
                self._transports[proxy] = httpx2.AsyncHTTPTransport(verify=self._verify, proxy=proxy)
            except (ValueError, httpx2.InvalidURL):
                # The library's message has the address, and so perhaps a password.
                message = "The proxy in the environment is not an http://, https:// or socks5:// address"
                raise httpx2.ProxyError(message, request=request) from None
        return await self._transports[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()
