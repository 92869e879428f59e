"""Which hosts a user's list names, and which addresses only a host that is named exactly may have."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import Iterable
from contextlib import suppress

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_PATTERN = re.compile(r"(\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*|\[[0-9a-f:.]+\])(?::(\d{1,5}))?")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class HostRefused(Exception):
    pass


def address_of(host: str) -> Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None


def host_pattern(text: str) -> str:
    """In the form that the rest of this module takes. Raises `ValueError`."""
    if not _PATTERN.fullmatch(pattern := text.strip().lower().rstrip(".")) or not pattern.isascii():
        raise ValueError(
            f"{text[:80]!r} is not a host. Write example.com, *.example.com or localhost:8000, "
            "in ASCII and without https:// or a path."
        )
    return pattern


def spelt(host: str) -> str:
    host = host.lower().rstrip(".")
    return f"[{host}]" if ":" in host else host


def covers(pattern: str, host: str, port: int, *, exactly: bool = False) -> bool:
    found = _PATTERN.fullmatch(pattern)
    if not found or int(found[2] or port) != port:
        return False
    if found[1].startswith("*"):
        return not exactly and spelt(host).endswith(found[1][1:])
    return found[1] == spelt(host)


def is_public(address: Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(int(address) % 2**32) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(inner)
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def check_addresses(host: str, port: int, addresses: Iterable[str], patterns: Iterable[str]) -> None:
    """Whoever owns a name below a wildcard can point it anywhere, so a wildcard opens nothing private."""
    private = [each for each in addresses if not is_public(ipaddress.ip_address(each))]
    if private and not any(covers(each, host, port, exactly=True) for each in patterns):
        raise HostRefused(
            f"{host} has the private address {private[0]}, and no rule names that host exactly."
        )


async def resolve(host: str, port: int, patterns: Iterable[str], *, is_proxied: bool) -> list[str]:
    """The addresses to connect to, since a second look-up could give others. Raises `OSError` too."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        if not is_proxied:
            raise
        found = []  # Behind a proxy, outside names often cannot be looked up.
    addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
    check_addresses(host, port, addresses, patterns)
    return addresses
