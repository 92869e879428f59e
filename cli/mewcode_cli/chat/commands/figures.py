"""/status and /stats."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mewcode.budget.limits import Measure, format_amount
from mewcode.budget.usage import Usage
from mewcode.journal.store import Record
from mewcode.units import format_dollars, format_duration, format_tokens
from mewcode_cli.chat.frontend import Listed
from mewcode_cli.chat.partner import Partner
from mewcode_cli.chat.status import status_of

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat

_MEASURES: tuple[Measure, ...] = ("usd", "tokens", "time")


async def status(chat: "Chat", arguments: str) -> None:
    context, run, now = chat.context, chat.run, status_of(chat)
    agent = Partner.of(context).agent
    left = {measure: run.ledger.left(context.accounts, measure) for measure in _MEASURES}
    used, window = now.context_used, now.context_window
    facts = {
        "Session": run.id,
        "Workflow": str(context.definition.path),
        "Directory": str(agent.directory if agent else chat.directory),
        "Model": now.model,
        "Mode": now.mode,
        "Context": f"{used:,} of {window:,} tokens ({used / window:.0%})" if window else "",
        "Spent": f"{format_tokens(now.usage.tokens)} tokens, {_cost(now.usage)}",
        "Budget left": ", ".join(
            format_amount(name, rest) for name, rest in left.items() if rest is not None
        ),
        "Background": f"{now.background_tasks} at work" if now.background_tasks else "",
    }
    chat.say("\n".join(f"{name}: {fact}" for name, fact in facts.items() if fact))


async def stats(chat: "Chat", arguments: str) -> None:
    run = chat.run
    total, end = run.ledger.spent(), run.journal.next_seq
    await run.journal.flush()
    # From the store, because calls that were retried or rewound have been paid for all the same.
    records = [each for each in await chat.store.read(run.id) if each.seq < end]
    models = {each.seq: each.data["model"] for each in records if each.kind == "reserve"}
    calls, usages = Counter[str](), defaultdict[str, Usage](Usage)
    for record in (each for each in records if each.kind == "settle"):
        model = models[record.data["reserve"]]
        calls[model] += 1
        usages[model] = usages[model].plus(Usage(**record.data["usage"]))
    if not (calls or total.tokens):
        chat.say("No model has been called yet.", "info")
        return
    cached = total.cache_read_tokens
    lines = [
        f"Model calls: {calls.total():,}",
        f"Input: {total.input_tokens:,} tokens",
        f"Cache: {cached:,} read ({cached / (total.input_tokens or 1):.0%} of input), "
        f"{total.cache_write_tokens:,} written",
        f"Output: {total.output_tokens:,} tokens",
        f"Cost: {_cost(total)}",
        f"Open for: {format_duration(run.journal.clock)}",
    ]
    if total.estimated_tokens:
        lines.append(f"Estimated: {total.estimated_tokens:,} of the tokens, for calls that reported no usage")
    chat.say("\n".join(lines))
    rows = [
        (name, f"{calls[name]:,}", format_tokens(each.tokens), _cost(each)) for name, each in usages.items()
    ]
    if rows:
        chat.frontend.show(Listed("", ("Model", "Calls", "Tokens", "Cost"), rows))
    if rows_of_tools := _tools(records):
        chat.frontend.show(Listed("", ("Tool", "Calls", "Denied"), rows_of_tools))


def _tools(records: Sequence[Record]) -> list[tuple[str, ...]]:
    """A call's last decision is the one that counted."""
    decisions = {each.key: each.data for each in records if each.kind == "decision"}.values()
    calls = Counter(each["tool"] for each in decisions)
    denied = Counter(each["tool"] for each in decisions if not each["allowed"])
    return [(name, f"{count:,}", f"{denied[name]:,}") for name, count in calls.most_common()]


def _cost(usage: Usage) -> str:
    if not usage.unpriced_tokens:
        return format_dollars(usage.usd)
    return f"at least {format_dollars(usage.usd)}" if usage.usd else "price unknown"
