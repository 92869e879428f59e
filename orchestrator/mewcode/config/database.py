"""A database's URL, which may hold a password."""

import re
from urllib.parse import parse_qsl, unquote

from mewcode.base.errors import UsageError

SCHEMES = ("postgresql://", "postgres://")
_LIBPQ_ONLY = re.compile(r"(channel_binding|connect_timeout|keepalives\w*|gssencmode|sslsni|sslcompression)=")
_PASSWORD_PARAMETERS = ("password", "sslpassword")


def checked(url: str) -> str:
    """Refuses what a parser would misread, and so quote a part of the password as a host or port."""
    url = url.strip()
    if not url.startswith(SCHEMES):
        raise UsageError(
            "cluster.database_url must be a URL such as postgresql://USER:PASSWORD@HOST:5432/NAME."
        )
    authority = re.split("[/?#]", url.partition("://")[2])[0]
    if url.count("@") > min(authority.count("@"), 1) or re.search(r"[\[\]].*@", authority):
        raise UsageError(
            "The URL in cluster.database_url is ambiguous. In a name or password, write @ as %40, / as %2F, "
            "? as %3F, # as %23 and [ ] as %5B %5D. Or leave the password out, and set PGPASSWORD."
        )
    hosts = authority.rpartition("@")[2].split(",")
    if not all(re.fullmatch(r"(\[[^\]]+\]|[^:\[\]]*)(:\d{1,5})?", host) for host in hosts):
        raise UsageError("The URL in cluster.database_url needs HOST or HOST:PORT, with a numeric port.")
    query = url.partition("?")[2]
    if query and not all("=" in parameter for parameter in query.split("&")):
        raise UsageError(
            "In cluster.database_url, each parameter after ? must be NAME=VALUE. Write & as %26."
        )
    return url


def for_driver(url: str) -> str:
    """Without libpq's own parameters, which asyncpg would send to the server as settings."""
    address, _, query = url.partition("?")
    kept = [each for each in query.split("&") if each and not _LIBPQ_ONLY.match(each)]
    return f"{address}?{'&'.join(kept)}" if kept else address


def shown(url: str) -> str:
    """Only the host, port and database."""
    return re.split("[?#]", url.partition("://")[2].rpartition("@")[2])[0]


def passwords_in(url: str) -> list[str]:
    """Both as written and as meant, longest first."""
    written = url.partition("://")[2].rpartition("@")[0].partition(":")[2]
    query = url.partition("?")[2]
    found = {written, unquote(written)}
    found.update(value for name, value in parse_qsl(query) if name in _PASSWORD_PARAMETERS)
    found.update(re.findall(r"(?:^|&)(?:ssl)?password=([^&]*)", query))
    return sorted(found - {""}, key=lambda each: (-len(each), each))
