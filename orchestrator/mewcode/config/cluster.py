"""The `cluster` settings: where PostgreSQL and Temporal are."""

import os
from typing import Annotated

from pydantic import Field

from mewcode.base.units import Duration
from mewcode.files.model import FileModel

DATABASE_VARIABLE = "MEWCODE_DATABASE_URL"


class TlsSettings(FileModel):
    """Paths of PEM files. With none of them, the system's authorities are trusted."""

    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    server_name: str | None = None


class TemporalSettings(FileModel):
    address: str = "localhost:7233"
    namespace: str = "default"
    api_key: str | None = None
    tls: bool | TlsSettings | None = None
    """By default, on when there is an API key."""


class ClusterSettings(FileModel):
    database_url: str | None = None
    temporal: TemporalSettings = Field(default_factory=TemporalSettings)
    task_queue: str = Field(default="mewcode", min_length=1)
    heartbeat_timeout: Annotated[Duration, Field(ge=2)] = 30
    """How long a worker may be silent before another takes its runs."""

    def database(self) -> str | None:
        """None if there is no cluster. The variable wins, even when it is empty."""
        from mewcode.config.variables import expand

        if DATABASE_VARIABLE in os.environ:
            return os.environ[DATABASE_VARIABLE].strip() or None
        return expand(self.database_url, "cluster.database_url") if self.database_url else None
