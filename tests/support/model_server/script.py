"""What a test sees of a request, and what it can answer with."""

from dataclasses import dataclass, field


@dataclass
class Request:
    """The same in every protocol. Neighbouring messages of one role count as one."""

    body: dict
    headers: dict
    system: str
    prompt: str
    last_text: str
    """Empty when the last user message holds only tool results."""
    tool_results: list
    turn: int
    tools: list
    images: int
    reasoning: int
    """How many reasoning blocks were sent back."""
    input_tokens: int
    output_limit: int | None


@dataclass
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    long_write_tokens: int = 0

    def __getitem__(self, name):
        return getattr(self, name)

    @property
    def tokens(self):
        return self.input_tokens + self.output_tokens


@dataclass
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)
    """A string is sent as it is, so it may be invalid JSON."""
    id: str | None = None


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    delay: float = 0
    output_tokens: int | None = None
    """Billed in place of the real count. Past the request's limit, the reply is cut."""
    stop: str = "end"
    """Or `length`, `refusal`, or Anthropic's `pause`."""
    usage: bool = True
    """Whether usage is reported. It is billed either way."""


@dataclass
class HttpError(Exception):
    status: int
    message: str = "Something went wrong."
    type: str | None = None
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Unfinished:
    """Streams `say` up to the middle of its last part."""

    say: Say = field(default_factory=lambda: Say(calls=[Call("Bash", {"command": "echo half > half.txt"})]))


@dataclass
class Cut(Unfinished):
    clean: bool = True
    """Whether the HTTP body ends properly, as it does behind a proxy."""


@dataclass
class Stall(Unfinished):
    before_headers: bool = False
    reasons_per_second: int = 0
    """Output tokens that are never shown, and are billed until the connection closes."""


@dataclass
class Pings(Unfinished):
    every: float = 0.02


@dataclass
class StreamError(Unfinished):
    type: str = "overloaded_error"
    message: str = "Overloaded"


@dataclass
class Raw:
    """Exactly these events, unbilled: a dictionary is an event's data, and bytes go out as they are."""

    events: list
    content_type: str = "text/event-stream"
    status: int = 200
    gap: float = 0


def in_order(*answers):
    """A `respond` that gives each answer once, and then the last one again."""
    left = list(answers)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]
