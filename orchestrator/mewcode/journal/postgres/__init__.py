"""The journal in PostgreSQL. The driver is imported at the first statement."""

from mewcode.journal.postgres.store import Lease, LeasedStore, PostgresStore
from mewcode.journal.store import LeaseLost

__all__ = ["Lease", "LeaseLost", "LeasedStore", "PostgresStore"]
