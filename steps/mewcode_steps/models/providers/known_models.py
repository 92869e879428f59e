"""What we know about models by their ids, beyond the listing of prices."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

from mewcode.base.usage import Price, Rates


@dataclass(frozen=True)
class Traits:
    maker: Literal["anthropic", "openai", "deepseek", "google"] | None = None
    output: int = 8192
    """The usual limit for a reply. Thinking counts as output."""
    most_output: int = 8192
    lacks: frozenset[str] = frozenset(
        {
            "xhigh",
            "max",
            "cache_control",
            "eager_input_streaming",
            "prompt_cache_key",
            "prompt_cache_breakpoint",
        }
    )
    """The efforts and the options that it does not take."""
    thinking: Literal["budget", "on request", "by default", "always"] = "budget"
    """In Anthropic's format."""
    tools_need_responses: bool = False
    """In Chat Completions it takes tools only with the effort `none`."""
    price: Price | None = None
    """Where the listing has none."""
    window: int | None = None


# Every row applies whose pattern is in the id, from that version on. Dots in an id are read as dashes.
_ROWS: list[tuple[str, float, dict[str, Any]]] = [
    ("claude", 0, {"takes": "cache_control"}),
    ("claude", 1, {"maker": "anthropic", "takes": "max eager_input_streaming", "lacks": "output_config"}),
    ("claude", 4, {"output": 32_000, "most_output": 32_000}),
    ("claude", 4.5, {"most_output": 64_000}),
    ("claude", 4.6, {"thinking": "on request", "takes": "output_config"}),
    ("claude", 4.7, {"takes": "xhigh"}),
    ("claude", 5, {"thinking": "always"}),
    ("claude-sonnet-5(-0)?$", 0, {"thinking": "by default"}),
    ("^claude-opus-5-6$", 0, {"price": Price(Rates(4, 20, 0.2, 5)), "window": 1_000_000}),
    ("^claude-sonnet-5-6$", 0, {"price": Price(Rates(2, 10, 0.1, 2.5)), "window": 1_000_000}),
    ("^gpt", 1, {"maker": "openai", "lacks": "none reasoning reasoning_effort"}),
    ("^gpt", 5, {"output": 32_000, "most_output": 128_000, "takes": "reasoning reasoning_effort"}),
    ("^gpt", 5.1, {"takes": "none"}),
    ("^gpt", 5.2, {"takes": "xhigh"}),
    ("^gpt", 5.4, {"tools_need_responses": True}),
    ("^gpt", 5.6, {"takes": "max prompt_cache_key prompt_cache_breakpoint"}),
    ("^gpt.*-(astra|pro|codex)", 1, {"lacks": "none"}),
    ("^gpt.*-sol", 6.1, {"lacks": "none"}),
    (r"^o\d(-|$)", 0, {"maker": "openai", "output": 32_000, "most_output": 100_000, "lacks": "none"}),
    ("deepseek", 0, {"maker": "deepseek"}),
    ("deepseek-(v[4-9]|r)", 0, {"output": 32_000, "most_output": 32_000}),
    (r"kimi-k(2-(\d\b|thinking)|[3-9])", 0, {"output": 32_000, "most_output": 32_000}),
    ("gemini", 0, {"maker": "google"}),
    ("gemini-(2-5|[3-9])|glm-(4-[5-9]|[5-9])", 0, {"most_output": 64_000}),
]
SHORT_NAMES = {
    "opus": "anthropic/claude-opus-5-6",
    "sonnet": "anthropic/claude-sonnet-5-6",
    "haiku": "anthropic/claude-haiku-5-5",
    "astra": "openai/gpt-6.3-astra",
    "sol": "openai/gpt-6.2-sol",
    "terra": "openai/gpt-6.1-terra",
    "luna": "openai/gpt-6-luna",
}
# By wire format, and only at the vendor's own server. In Chat Completions, astra takes no tools.
_ROLES = {
    "anthropic": {"default": "sonnet", "fast": "haiku", "strong": "opus"},
    "responses": {"default": "sol", "fast": "luna", "strong": "astra"},
    "chat": {"fast": "luna"},
}
_VERSION = re.compile(r"(?:claude-(?:[a-z]+-)?|^gpt-)(\d)(?:-(\d)(?!\d))?")
_SNAPSHOT = re.compile(r"-(latest|\d{8}|\d{4}-\d\d-\d\d)$")


def usual_model(api: str, role: str) -> str:
    """The id of the vendor's `default`, `fast` or `strong` model. Empty if it has none."""
    return SHORT_NAMES.get(_ROLES[api].get(role, ""), "").partition("/")[2]


def without_snapshot(model: str) -> str:
    return _SNAPSHOT.sub("", model)


@cache
def traits_of(model: str) -> Traits:
    """A gateway may put the vendor before the id."""
    name = without_snapshot(model.rpartition("/")[2].lower()).replace(".", "-")
    found, traits = _VERSION.search(name), Traits()
    version = float(f"{found[1]}.{found[2] or 0}") if found else 0
    for pattern, since, facts in _ROWS:
        if version >= since and re.search(pattern, name):
            lacks = (traits.lacks | {*facts.get("lacks", "").split()}) - {*facts.get("takes", "").split()}
            stated = {key: value for key, value in facts.items() if key not in ("takes", "lacks")}
            traits = replace(traits, lacks=lacks, **stated)
    return traits
