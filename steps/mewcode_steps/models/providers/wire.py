"""What a wire format provides: request bodies, and a reader for its stream."""

import hashlib
import re
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Literal

from mewcode.base.usage import Usage
from mewcode_steps.models.messages import Block, Image, Text, ToolCall
from mewcode_steps.models.protocol import Channel, Prefix, Reply, Request
from mewcode_steps.models.providers.endpoint import Endpoint
from mewcode_steps.models.providers.history import WireHistory, WireTurn, distinct_id
from mewcode_steps.models.providers.json_encoder import Json, dump, parse_object, well_formed
from mewcode_steps.models.providers.known_models import traits_of

Stop = Literal["end", "pause", "length", "refusal"]
EncodedPrefix = tuple[bytes | None, bytes | None]
"""The system prompt and the tools, each None if there is none."""

_PREFIXES_KEPT = 512

_NOT_TAKEN = re.compile(
    r"(?i)unsupported|not support|unknown (param|field|name)|unrecognized|extra inputs"
    r"|not (allowed|permitted)|invalid value|must be one of|cannot be disabled"
)
# By each option that a request can do without, how servers name it.
_OPTIONAL = {
    "reasoning_effort": r"reasoning.effort|support thinking",
    "reasoning": r"['\"`]reasoning\b|reasoning\.\w|support thinking",
    "thinking": r"['\"`]thinking['\"`]|thinking(\.type|:| is)",
    "output_config": r"output_config|effort parameter",
    "stream_options": "stream_options",
    "prompt_cache_key": "prompt_cache_key",
    "eager_input_streaming": "eager_input_streaming",
    "cache_control": "cache_control",
    "ttl": r"\bttl\b",
    "prompt_cache_breakpoint": "prompt_cache_breakpoint",
}
_INSTEAD = {"none": "low", "max": "xhigh", "xhigh": "high"}


class StreamFailure(Exception):
    """An error that the server reported inside a stream."""

    def __init__(self, error: Any) -> None:
        super().__init__(error)
        self.error = error


class Reader(ABC):
    """Builds one reply from a stream's events."""

    def __init__(self) -> None:
        self.stop: Stop | None = None
        """Set by the terminal event, and by nothing else."""
        self.exhausted = False
        """No later event can matter."""
        self.usage: Usage | None = None
        """Set only once the counts are final."""
        self.reports_limit = True
        """Whether the server says so when the output limit cuts a reply."""
        self.has_output = False
        self.category = ""
        """Of a refusal."""
        self.deltas: list[tuple[Channel, str]] = []

    @abstractmethod
    def feed(self, event: Json) -> bool:
        """Returns whether the event was progress, as opposed to a keep-alive."""

    @abstractmethod
    def blocks(self) -> list[Block]: ...

    def done(self) -> None:
        """The `[DONE]` marker arrived."""
        self.exhausted = True

    def reply(self, stop: Stop, output_limit: int) -> Reply:
        blocks = self.blocks()
        at_limit = self.usage is not None and self.usage.output_tokens >= output_limit
        # Even a server that reports the limit may put "tool_calls" in its place.
        if stop == "end" and at_limit and (not self.reports_limit or broken_call(blocks)):
            stop = "length"
        kept: list[Block] = []
        taken: set[str] = set()
        for block in blocks:
            if isinstance(block, ToolCall):
                if stop in ("end", "pause"):
                    arguments = well_formed(block.arguments) if block.arguments.strip() else "{}"
                    kept.append(replace(block, id=distinct_id(block.id, True, taken), arguments=arguments))
            elif not isinstance(block, Text):
                kept.append(block)
            elif block.text:
                kept.append(replace(block, text=well_formed(block.text)))
        return Reply(tuple(kept), stop, self.usage, self.category)


class Wire(ABC):
    path: ClassVar[str]

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.takes_images = endpoint.takes_images
        self._prefixes: dict[int, tuple[Prefix, EncodedPrefix]] = {}
        self._offered: set[str] = set()
        self.traits = traits_of(endpoint.model)
        self._refused = set(self.traits.lacks)

    @abstractmethod
    def body(self, request: Request) -> bytes: ...

    @abstractmethod
    def reader(self) -> Reader: ...

    @abstractmethod
    def encode_prefix(self, prefix: Prefix) -> EncodedPrefix: ...

    @abstractmethod
    def encode_blocks(self, role: str, blocks: list[Block]) -> tuple[list[Json], list[Json]]:
        """One message's items: its tool results, and the rest."""

    def adapt(self, complaint: str) -> bool:
        """Learns from a rejection. True if the next request will be one that the server takes.

        Calls already in flight get the same rejection, so this stays true after the change.
        """
        if not _NOT_TAKEN.search(complaint):
            return False
        for effort in self._offered & _INSTEAD.keys():
            is_named = re.search(rf"(?i)(value:?|support|effort) \W?{effort}\b", complaint)
            if is_named or (effort == "none" and "cannot be disabled" in complaint):
                self._refused.add(effort)
                return True
        named = {name for name in self._offered & _OPTIONAL.keys() if re.search(_OPTIONAL[name], complaint)}
        if named - self._refused:
            self._refused |= named
            self._prefixes.clear()
        return bool(named)

    def takes(self, option: str) -> bool:
        """Ask before sending an option that some servers refuse."""
        if option not in self._refused:
            self._offered.add(option)
        return option not in self._refused

    def taken(self, effort: str | None) -> str | None:
        """The nearest effort that the server has not refused."""
        while effort and not self.takes(effort):
            effort = _INSTEAD[effort]
        return effort

    def encode_options(self, options: Json) -> bytes:
        kept = {name: value for name, value in options.items() if name not in _OPTIONAL or self.takes(name)}
        return dump(kept | dict(self.endpoint.extra_body))

    @property
    def form(self) -> object:
        return self.takes_images, len(self._refused)

    def mark(self, block: Text) -> Json:
        """In OpenAI's formats. From GPT-5.6, the cache holds a message's start only if that is marked."""
        marks = {"prompt_cache_breakpoint": {"mode": "explicit"}, "cache_control": {"type": "ephemeral"}}
        return {name: mark for name, mark in marks.items() if block.ends_shared_part and self.takes(name)}

    def cache_key(self, prefix: Prefix) -> Json:
        """Sends requests with one system prompt to the machine that has it cached."""
        if not self.takes("prompt_cache_key"):
            return {}
        return {"prompt_cache_key": hashlib.sha256(prefix.system.encode(errors="replace")).hexdigest()[:32]}

    def prefix(self, request: Request) -> EncodedPrefix:
        # A prefix holds dictionaries, so it has no hash. Keeping it alive keeps its id unique.
        key = id(request.prefix)
        entry = self._prefixes.pop(key, None) or (request.prefix, self.encode_prefix(request.prefix))
        self._prefixes[key] = entry
        if len(self._prefixes) > _PREFIXES_KEPT:
            del self._prefixes[next(iter(self._prefixes))]
        return entry[1]

    def history(self, request: Request) -> WireHistory:
        return WireHistory.of(request.messages, self.endpoint.identity, self)

    def encode_turn(self, turn: WireTurn) -> bytes:
        return b",".join(turn.results + turn.rest)

    def items(self, request: Request) -> list[bytes]:
        history = self.history(request)
        return [*history.settled, *map(self.encode_turn, history.recent)]

    def thinking(self, request: Request) -> bool | None:
        return self.endpoint.thinking if request.thinking is None else request.thinking

    def openai_effort(self, request: Request) -> str | None:
        asked = {True: "medium", False: "none", None: None}[self.thinking(request)]
        return self.taken(request.effort or asked)


def broken_call(blocks: list[Block]) -> bool:
    return any(isinstance(block, ToolCall) and parse_object(block.arguments) is None for block in blocks)


def instructions(prefix: Prefix) -> str:
    return "\n\n".join(part for part in (prefix.system, prefix.environment) if part.strip())


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def counted(input_tokens: Any, output_tokens: Any, cache_read: Any, cache_write: Any) -> Usage | None:
    """No request is free of input, so a server that reports none does not count."""
    counts = [max(0, int(count or 0)) for count in (input_tokens, output_tokens, cache_read, cache_write)]
    return Usage(counts[0], counts[1], counts[2], counts[3]) if counts[0] else None
