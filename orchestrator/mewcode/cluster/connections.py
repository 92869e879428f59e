"""Reaches a cluster's two servers."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from mewcode.base.errors import MewError, UsageError
from mewcode.config.cluster import DATABASE_VARIABLE, ClusterSettings, TemporalSettings, TlsSettings
from mewcode.config.loader import load_config
from mewcode.config.variables import expand
from mewcode.journal.postgres import PostgresStore

if TYPE_CHECKING:
    from temporalio.client import Client, TLSConfig

CONNECT_SECONDS = 30


@dataclass(frozen=True)
class Cluster:
    settings: ClusterSettings
    store: PostgresStore
    temporal: "Client"


@asynccontextmanager
async def open_database(directory: Path) -> AsyncIterator[PostgresStore]:
    _require("asyncpg")
    config = load_config(directory)
    if not (url := config.settings.cluster.database()):
        remedy = f"Set cluster.database_url in the configuration, or {DATABASE_VARIABLE}."
        raise UsageError(f"No cluster is configured. {remedy} {config.notice}".strip())
    store = PostgresStore(url)
    try:
        await store.check()
        yield store
    finally:
        await store.close()


@asynccontextmanager
async def open_cluster(directory: Path) -> AsyncIterator[Cluster]:
    """With the settings in force in `directory`. Both servers have answered."""
    _require("temporalio")
    async with open_database(directory) as store:
        settings = load_config(directory).settings.cluster
        cluster = Cluster(settings, store, await connect_temporal(settings.temporal))
        with temporal_errors(settings.temporal):
            yield cluster


async def connect_temporal(settings: TemporalSettings) -> "Client":
    from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
    from temporalio.client import Client

    key = expand(settings.api_key, "cluster.temporal.api_key") if settings.api_key else None
    address = expand(settings.address, "cluster.temporal.address")
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            client = await Client.connect(
                address, namespace=settings.namespace, api_key=key, tls=_tls(settings)
            )
            with temporal_errors(settings):
                await client.workflow_service.describe_namespace(
                    DescribeNamespaceRequest(namespace=settings.namespace)
                )
    except (RuntimeError, ValueError, TimeoutError) as error:
        raise MewError(
            f"Cannot reach Temporal at {address}. Start it, or correct cluster.temporal. {error}".strip()
        ) from None
    return client


@contextmanager
def temporal_errors(settings: TemporalSettings) -> Iterator[None]:
    from temporalio.service import RPCError

    try:
        yield
    except RPCError as error:
        raise MewError(
            f"Temporal at {settings.address} answered {error.status.name}: {error.message.rstrip('.')}. "
            "Check the server and cluster.temporal."
        ) from None


def _tls(settings: TemporalSettings) -> "bool | TLSConfig":
    from temporalio.client import TLSConfig

    tls = settings.tls
    if not isinstance(tls, TlsSettings):
        return bool(settings.api_key) if tls is None else tls
    if bool(tls.cert) != bool(tls.key):
        raise UsageError("cluster.temporal.tls has only one of `cert` and `key`. Give both, or neither.")
    return TLSConfig(
        server_root_ca_cert=_pem(tls.ca, "ca"),
        domain=tls.server_name,
        client_cert=_pem(tls.cert, "cert"),
        client_private_key=_pem(tls.key, "key"),
    )


def _pem(file: str | None, name: str) -> bytes | None:
    key = f"cluster.temporal.tls.{name}"
    try:
        return Path(expand(file, key)).expanduser().read_bytes() if file else None
    except OSError as error:
        raise UsageError(f"{key} cannot be read: {error.strerror}. Give the path of a PEM file.") from None


def _require(package: str) -> None:
    if find_spec(package) is None:
        raise UsageError(f"A cluster needs {package}. In MewCode's checkout, run: pip install '.[cluster]'")
