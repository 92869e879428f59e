"""What the three formats share: a prompt as countable units, and a reply as parts."""

import hashlib
import json
import re
import time
import uuid
from dataclasses import dataclass, field

from .script import HttpError, Request

BYTES_PER_TOKEN = 4
IMAGE_TOKENS = 1000
THOUGHT = "Let me think."
DELTA_SIZE = 24
MAX_DELTAS = 8


def require(condition, message, code=None):
    if not condition:
        raise HttpError(400, message, "invalid_request_error", code)


def count(text):
    return -(-len(text.encode()) // BYTES_PER_TOKEN)


def seal(*parts):
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:24]


def new_id(prefix):
    return f"{prefix}_mock{uuid.uuid4().hex[:16]}"


def deltas(text):
    """At least two pieces where there is text enough, so that a stream can stop between them."""
    size = max(min(DELTA_SIZE, -(-len(text) // 2)), -(-len(text) // MAX_DELTAS), 1)
    return [text[start : start + size] for start in range(0, len(text), size)]


def openai_reasons(model):
    return bool(re.match(r"gpt-[5-9]|o\d", model))


def check_effort(model, effort):
    always_reasons = re.search(r"gpt-.*astra|gpt-6\.[12]-sol", model)
    message = "Unsupported value: 'reasoning_effort' does not support 'none' with this model."
    require(not (always_reasons and effort == "none"), message, "unsupported_value")


def openai_error(error):
    kind = error.type or ("server_error" if error.status >= 500 else "invalid_request_error")
    return {"error": {"message": error.message, "type": kind, "param": None, "code": error.code}}


@dataclass(slots=True)
class Unit:
    """One block of a prompt."""

    role: str
    kind: str
    text: str
    total: int
    """Tokens up to and including this unit."""
    digest: str
    """Of everything up to and including this unit."""
    breakpoint: int = 0
    """The seconds for which it asks to be cached."""


def lifetime(holder):
    """Of the breakpoint on a block, if it has one."""
    if "prompt_cache_breakpoint" in holder:
        return 1800
    return "cache_control" in holder and (3600 if holder["cache_control"].get("ttl") == "1h" else 300)


class Cache:
    """An entry can be read from when its writer begins to answer, and lasts from when it was last used."""

    def __init__(self):
        self._entries = {}

    def read(self, units, arrived):
        """The tokens of the longest that is there."""
        for unit in sorted(units, key=lambda each: -each.total):
            born, used, seconds = self._entries.get(unit.digest, (0, 0, 0))
            if born <= arrived and time.time() < used + seconds:
                self._entries[unit.digest] = born, time.time(), seconds
                return unit.total
        return 0

    def write(self, unit, seconds):
        born, used, old = self._entries.get(unit.digest, (0, 0, 0))
        is_alive = time.time() < used + old
        self._entries[unit.digest] = born if is_alive else time.monotonic(), time.time(), seconds


@dataclass
class Prompt:
    model: str
    output_limit: int | None
    units: list = field(default_factory=list)
    tools: list = field(default_factory=list)
    binding: str = ""
    """A digest of all but the reasoning."""
    last_signature: str = ""
    arrived: float = field(default_factory=time.monotonic)
    long_writes: int = 0

    @property
    def tokens(self):
        return self.units[-1].total if self.units else 0

    def add(self, role, kind, text, name="", breakpoint=False):
        tokens = IMAGE_TOKENS if kind == "image" else count(text) + (0 if role == "assistant" else 1)
        own = seal(role, kind, name, text)
        digest = seal(self.units[-1].digest if self.units else self.model, own)
        self.units.append(Unit(role, kind, text, self.tokens + tokens, digest, breakpoint))
        if kind != "reasoning":
            self.binding = seal(self.binding, own)

    def add_tool(self, name, description, schema, longest_name=64, breakpoint=False):
        require(re.fullmatch(rf"[a-zA-Z0-9_-]{{1,{longest_name}}}", name), f"Invalid tool name: {name!r}")
        require(name not in self.tools, "Tool names must be unique.")
        require(schema.get("type") == "object", f"{name}: the schema must have type 'object'")
        mixed = schema.keys() & {"oneOf", "anyOf", "allOf"}
        require(not mixed, f"{name}: the schema does not support oneOf, allOf, or anyOf at the top level")
        self.tools.append(name)
        text = name + (description or "") + json.dumps(schema, separators=(",", ":"), ensure_ascii=False)
        self.add("tools", "tool", text, breakpoint=breakpoint)

    def add_call(self, call_id, name, arguments, breakpoint=False):
        require(re.fullmatch(r"[a-zA-Z0-9_-]+", name), f"Invalid tool name in a call: {name!r}")
        self.add("assistant", "call", name + arguments, call_id, breakpoint)

    def request(self, body, headers):
        turns = []
        for unit in self.units:
            if unit.role in ("user", "assistant"):
                if not turns or turns[-1][0] != unit.role:
                    turns.append((unit.role, []))
                if unit.kind == "text":
                    turns[-1][1].append(unit.text)
        said = [texts for role, texts in turns if role == "user"] or [[]]
        return Request(
            body=body,
            headers=headers,
            system="\n\n".join(unit.text for unit in self.units if unit.role == "system"),
            prompt="\n\n".join(said[0]),
            last_text="\n\n".join(said[-1]),
            tool_results=[unit.text for unit in self.units if unit.kind == "result"],
            turn=1 + sum(role == "assistant" for role, _ in turns),
            tools=self.tools,
            images=sum(unit.kind == "image" for unit in self.units),
            reasoning=sum(unit.kind == "reasoning" for unit in self.units),
            input_tokens=self.tokens,
            output_limit=self.output_limit,
        )


@dataclass
class Part:
    kind: str
    text: str
    name: str = ""
    id: str | None = None
    whole: bool = True


@dataclass
class Output:
    parts: list
    stop: str
    tokens: int

    @property
    def calls(self):
        return [part for part in self.parts if part.kind == "call"]


def produce(say, limit, reasoning):
    """What a model that wanted to say this gets out within the limit."""
    parts = [Part("reasoning", THOUGHT)] if reasoning else []
    parts += [Part("text", say.text)] if say.text else []
    for call in say.calls:
        arguments = call.arguments
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, separators=(",", ":"), ensure_ascii=False)
        parts.append(Part("call", arguments, call.name, call.id))
    real = sum(count(part.name + part.text) for part in parts)
    tokens = real if say.output_tokens is None else say.output_tokens
    if limit is None or max(real, tokens) <= limit:
        return Output(parts, say.stop, tokens)

    kept, room = [], limit
    for part in parts:
        kept.append(part)
        size = count(part.name + part.text)
        if size > room or (part is parts[-1] and part.kind == "call"):
            part.text, part.whole = part.text[: min(room * BYTES_PER_TOKEN, len(part.text) - 1)], False
            break
        room -= size
    return Output(kept, "length", limit)
