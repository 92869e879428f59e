"""Connections to PostgreSQL that last through an outage."""

import asyncio
import logging
import os
import random
import secrets
import ssl
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from mewcode.base.errors import JournalError, UsageError
from mewcode.config import database as address
from mewcode.config.database import for_driver
from mewcode.journal.postgres.schema import migrate

if TYPE_CHECKING:
    from asyncpg import Connection, Record

MOST_CONNECTIONS = 4
CONNECT_SECONDS = 10
STATEMENT_SECONDS = 120
LOCK_SECONDS = 3
_SETTINGS = {
    "synchronous_commit": "on",
    # A statement that waited for a row must then see that row's new version.
    "default_transaction_isolation": "read committed",
    "lock_timeout": f"{LOCK_SECONDS}s",
    # So that the server notices within a minute that a client's machine is gone.
    "tcp_keepalives_idle": "20",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
# Prefixes of SQLSTATE: connection, rollback, resources, operator intervention, and a standby's refusal.
_PASSING = ("08", "40", "53", "55P03", "57", "25006")
# A client can freeze within the few bytes between a statement and its commit. If it wakes, it retries.
_END_STALLED = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name LIKE 'mewcode %' AND datname = current_database() AND usename = current_user
        AND wait_event_type = 'Client' AND xact_start < now() - interval '{LOCK_SECONDS} seconds'"""
T = TypeVar("T")
log = logging.getLogger(__name__)


class Unreachable(JournalError):
    """The database stayed away for longer than the caller would wait."""


class Database:
    """There are no transactions but single statements, which the server finishes without the client.
    So a frozen client holds no row, and a statement that is safe to repeat is all that a retry needs.
    """

    def __init__(self, url: str) -> None:
        self._url = address.checked(url)
        self.name = address.shown(self._url)
        self.process = f"mewcode {secrets.token_hex(12)}"
        """Others look for it among the server's sessions, to learn whether this process is there."""
        self._idle: list[Connection] = []
        self._slots = asyncio.Semaphore(MOST_CONNECTIONS)
        self._owed: list[tuple[Any, ...]] = []
        self._has_connected = False

    async def run(self, patience: float, statement: str, *values: Any) -> list["Record"]:
        """Repeats it for `patience` seconds of outage. A database that never answered fails at once."""
        try:
            import asyncpg
        except ImportError:
            raise UsageError(
                "cluster.database_url is set, but its driver is missing. "
                "In MewCode's checkout, run: pip install '.[cluster]'"
            ) from None
        give_up, pause = None, 0.05
        while True:
            try:
                return await self._run_once(statement, values)
            except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError) as e:
                detail = self._describe(e)
                if not _may_pass(e):
                    raise JournalError(
                        f"Cannot use the cluster's database {self.name}: {detail}. Check the password and "
                        "cluster.database_url, and that its user may create and use the schema `mewcode`."
                    ) from None
            if give_up is None:
                give_up = time.monotonic() + patience * self._has_connected
                log.info("Lost the database %s: %s", self.name, detail)
            if time.monotonic() >= give_up:
                raise Unreachable(
                    f"Cannot reach the cluster's database {self.name}: {detail}. Check that PostgreSQL is "
                    "running and that cluster.database_url names it. What was committed before is safe."
                )
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, 2)

    def run_later(self, statement: str, *values: Any) -> None:
        """Before the next statement."""
        self._owed.append((statement, *values))

    async def _run_once(self, statement: str, values: tuple[Any, ...]) -> list["Record"]:
        async with self._slots:
            connection = await self._connection()
            try:
                for owed in list(self._owed):
                    await connection.execute(*owed)
                    self._owed = [each for each in self._owed if each is not owed]
                return await _unblocked(connection, lambda: connection.fetch(statement, *values))
            except Exception:
                # Not on cancellation: without its last connection, this process would seem to be gone.
                connection.terminate()
                raise
            finally:
                self._idle.append(connection)

    async def _connection(self) -> "Connection":
        import asyncpg

        while self._idle:
            if not (idle := self._idle.pop()).is_closed():
                return idle
        try:
            connection: Connection = await asyncpg.connect(
                for_driver(self._url),
                timeout=CONNECT_SECONDS,
                command_timeout=STATEMENT_SECONDS,
                server_settings=_SETTINGS | {"application_name": self.process},
            )
        except (ValueError, IndexError, OverflowError) as error:
            if isinstance(error, ssl.SSLError):
                raise
            raise UsageError(
                f"The URL in cluster.database_url is invalid: {self._describe(error)}."
            ) from None
        try:
            await _unblocked(connection, lambda: migrate(connection))
        except BaseException:
            connection.terminate()
            raise
        self._has_connected = True
        return connection

    def _describe(self, error: Exception) -> str:
        text = str(error).partition("\n")[0].rstrip(".") or "it does not answer"
        if isinstance(error, FileNotFoundError):
            text = "a socket or certificate file that it needs does not exist"
        for password in filter(None, [*address.passwords_in(self._url), os.environ.get("PGPASSWORD")]):
            text = text.replace(password, "***")
        return text

    async def close(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(each.close(timeout=2) for each in idle), return_exceptions=True)


async def _unblocked(connection: "Connection", attempt: Callable[[], Awaitable[T]]) -> T:
    import asyncpg

    for _ in range(STATEMENT_SECONDS // LOCK_SECONDS):
        try:
            return await attempt()
        except asyncpg.LockNotAvailableError:
            await connection.execute(_END_STALLED)
    return await attempt()


def _may_pass(error: Exception) -> bool:
    if isinstance(error, ssl.SSLCertVerificationError):
        return False
    state: str | None = getattr(error, "sqlstate", None)
    return state is None or state.startswith(_PASSING)
