"""What the agent loop asks of a model provider."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from mewcode.base.errors import MewError
from mewcode.base.usage import Price, Usage
from mewcode_steps.models.messages import Block, Message

Effort = Literal["low", "medium", "high", "xhigh", "max"]
Channel = Literal["text", "thinking", "call"]
"""`call` is a piece of a tool call's arguments."""
Lifetime = Literal["", "prefix", "all"]
OnDelta = Callable[[Channel, str], None]


@dataclass(frozen=True)
class ModelInfo:
    name: str
    """For people: `claude-sonnet-5-6`."""
    identity: str
    """Wire format and model id. Reasoning blocks go back only to the identity that wrote them."""
    context_window: int
    max_output_tokens: int
    price: Price | None
    max_retries: int = 6
    output_ceiling: int = 0
    """How far the output limit may be raised after a reply that it cut off."""


@dataclass(frozen=True)
class ToolDefinition:
    name: str
    description: str
    parameters: dict[str, Any] = field(hash=False)


@dataclass(frozen=True)
class Prefix:
    """The part of every request that is fixed when a conversation starts."""

    system: str
    """The same for every run of a phase; the cache breakpoint follows it."""
    environment: str
    tools: tuple[ToolDefinition, ...]


@dataclass(frozen=True)
class Request:
    prefix: Prefix
    messages: Sequence[Message]
    max_output_tokens: int
    effort: Effort | None = None
    thinking: bool | None = None
    """Overrides the provider's setting."""
    path: str = ""
    """The agent's place in the run. With `attempt` and `turn`, it identifies this call."""
    attempt: int = 1
    turn: int = 1
    cached_long: Lifetime = ""
    """What of it will be sent again only after the cache's usual lifetime."""


@dataclass(frozen=True)
class Reply:
    blocks: tuple[Block, ...]
    stop: Literal["end", "pause", "length", "refusal"]
    """`end` includes a turn that calls tools. After `length` or `refusal`, no tool call is kept."""
    usage: Usage | None
    """Tokens only; None if the server reported none."""
    category: str = ""
    """Of a refusal, if the server names one."""


class ModelError(MewError):
    """A call that gave no reply.

    `billed` is false when the provider refused the request or never got it. A billed call
    costs its reported `usage` if that is complete, and otherwise its whole reservation.
    `mended` says that the fault lay in the request, and that the next one will not have it.
    """

    def __init__(
        self,
        kind: Literal["transient", "overflow", "quota", "auth", "rejected"],
        message: str,
        *,
        billed: bool = False,
        usage: Usage | None = None,
        retry_after: float | None = None,
        status: int | None = None,
        codes: str = "",
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.billed = billed
        self.usage = usage
        self.retry_after = retry_after
        self.status = status
        self.codes = codes
        self.mended = False


class Model(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        """Makes exactly one request. Raises `ModelError` unless the stream reached its terminal event."""

    async def close(self) -> None: ...


class ServedModel(ABC):
    """A model on a server, which has a prompt cache."""

    @abstractmethod
    async def measure(self) -> None:
        """Brings `info` up to date with what the server says of the model."""
