"""How talking to a server fails."""

from mewcode.base.errors import MewError


class ServerError(MewError):
    """The server could not be reached, or answered with an error."""


class OutcomeUnknown(ServerError):
    """No usable answer came. The server may have acted on the request, and may still be at it."""


class Unanswered(OutcomeUnknown):
    """The connection broke after the request was sent."""


class SessionExpired(ServerError):
    """The server turned the request away without acting on it."""
