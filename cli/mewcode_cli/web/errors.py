"""Refusals that have an HTTP status of their own."""

from mewcode.errors import UsageError


class NotFound(UsageError):
    pass


class Conflict(UsageError):
    """The request is well formed, but the state of things does not allow it."""
