"""What a model's id says about how it is told to think, and how much it can write."""

import re
from typing import Any

from mewcode_steps.models.protocol import Effort

Version = tuple[int, int]

_CLAUDE = re.compile(r"claude-(?:[a-z]+-)?(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)")
_GPT = re.compile(r"gpt-(\d)(?:\.(\d+))?")
_THINKING_BUDGETS = {"low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 32768}
_MIN_THINKING_BUDGET = 1024


def _version(match: re.Match[str] | None) -> Version | None:
    return (int(match[1]), int(match[2] or 0)) if match else None


def claude_version(model: str) -> Version | None:
    return _version(_CLAUDE.search(model))


def gpt_version(model: str) -> Version | None:
    """The o-series takes the same options as GPT-5. A gateway puts the vendor before the id."""
    model = model.rpartition("/")[2]
    return (5, 0) if re.match(r"o\d(-|$)", model) else _version(_GPT.match(model))


def output_limits(model: str) -> tuple[int, int]:
    """The usual limit for a reply, and the most that the model takes. Thinking counts as output."""
    claude, gpt = claude_version(model) or (0, 0), gpt_version(model) or (0, 0)
    if claude >= (4, 0) or gpt >= (5, 0):
        return 32_000, 128_000 if gpt >= (5, 0) else 64_000 if claude >= (4, 5) else 32_000
    thinks_unasked = re.search(
        r"deepseek-(v[4-9]|r|reasoner)|kimi-k(2[.-](\d\b|thinking)|[3-9])", model.lower()
    )
    return (32_000, 32_000) if thinks_unasked else (8192, 8192)


def claude_options(model: str, thinking: bool | None, effort: Effort | None, limit: int) -> dict[str, Any]:
    version = claude_version(model)
    options: dict[str, Any] = {}
    if version is None or version < (4, 6):
        # Before 4.6, the thinking budget is the only form of effort.
        budget = min(_THINKING_BUDGETS[effort or "medium"], limit // 2)
        if (thinking or (thinking is None and effort and version)) and budget >= _MIN_THINKING_BUDGET:
            options["thinking"] = {"type": "enabled", "budget_tokens": budget}
        if version:
            return options
        if thinking is False:
            options["thinking"] = {"type": "disabled"}
    elif thinking is False and version == (5, 0) and "sonnet" in model:
        options["thinking"] = {"type": "disabled"}
    elif thinking or version >= (5, 0):
        # Without summaries a long thought sends only pings, and would look like a stalled stream.
        options["thinking"] = {"type": "adaptive", "display": "summarized"}
        if thinking is False:
            effort = effort or "low"
    if effort:
        options["output_config"] = {"effort": "high" if (effort, version) == ("xhigh", (4, 6)) else effort}
    return options


def can_skip_reasoning(model: str) -> bool:
    version = gpt_version(model)
    return version is None or (version >= (5, 1) and not re.search(r"-(astra|pro|codex)|6\.[1-9]-sol", model))


def openai_effort(model: str, thinking: bool | None, effort: Effort | None) -> str | None:
    version = gpt_version(model)
    if version and version < (5, 0):
        return None
    if effort is None:
        if thinking is False:
            return "none" if can_skip_reasoning(model) else "low"
        return "medium" if thinking else None
    if effort in ("xhigh", "max") and (version is None or version < (5, 2)):
        return "high"
    return "xhigh" if effort == "max" and version and version < (5, 6) else effort
