"""The line below the prompt."""

from prompt_toolkit.utils import get_cwidth

from mewcode.base.units import format_dollars, format_tokens
from mewcode_cli.chat.status import Status
from mewcode_cli.chat.terminal.cells import Line, clipped

NEARLY_FULL = 0.8
MAX_MODEL_WIDTH = 32
_MODE_STYLES = {"plan": "class:chosen", "acceptEdits": "class:caution", "bypass": "class:danger"}
_SEPARATOR = " · "
_FIRST_TO_GO = ("details", "tokens", "cache", "model", "tasks", "context", "cost")


def status_line(status: Status, width: int, *, details: bool = False) -> Line:
    """A narrow window loses the least useful facts, and never the mode."""
    usage, tasks, faint = status.usage, status.background_tasks, "class:faint"
    full = status.context_used / status.context_window if status.context_window else 0
    cached = usage.cache_read_tokens / usage.input_tokens if usage.input_tokens else 0
    cost = "$?" if usage.unpriced_tokens else format_dollars(usage.usd)
    facts = {
        "mode": (_MODE_STYLES.get(status.mode, faint), clipped(status.mode, width)),
        "model": (faint, clipped(status.model, MAX_MODEL_WIDTH)),
        "context": ("class:caution" if full >= NEARLY_FULL else faint, f"ctx {full:.0%}" if full else ""),
        "tokens": (faint, f"{format_tokens(usage.tokens)} tokens" if usage.tokens else ""),
        "cache": (faint, f"{cached:.0%} cached" if cached else ""),
        "cost": (faint, cost if usage.tokens else ""),
        "tasks": ("class:accent", f"{tasks} task{'s' * (tasks > 1)}" if tasks else ""),
        "details": (faint, "details" if details else ""),
    }
    facts = {name: fact for name, fact in facts.items() if fact[1]}
    for name in _FIRST_TO_GO:
        if get_cwidth(_SEPARATOR.join(text for _, text in facts.values())) > width:
            facts.pop(name, None)
    return [piece for fact in facts.values() for piece in ((faint, _SEPARATOR), fact)][1:]
