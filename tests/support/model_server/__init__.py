"""Loopback model servers that reject what the real services reject. Standard library only.

with ModelServer("anthropic", lambda request: Say("Hello")) as server:
    config = {"providers": [server.provider()]}
"""

from .script import Call, Cut, HttpError, Pings, Raw, Request, Say, Stall, StreamError, Usage, in_order
from .server import PROTOCOLS, ModelServer

__all__ = [
    "PROTOCOLS",
    "Call",
    "Cut",
    "HttpError",
    "ModelServer",
    "Pings",
    "Raw",
    "Request",
    "Say",
    "Stall",
    "StreamError",
    "Usage",
    "in_order",
]
