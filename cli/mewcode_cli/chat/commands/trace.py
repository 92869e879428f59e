"""Shows the tree of calls, in which `3.2.1` is the first call below the second of the third entry."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import islice

from mewcode.base.errors import UsageError
from mewcode.base.text import text_or_json
from mewcode.base.units import format_duration, format_tokens
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.calls import CallNode, read_calls
from mewcode_cli.chat.commands.output import cost, short, show_table, show_text
from mewcode_cli.chat.messages import messages_in

MAX_ROWS = 400
_Row = tuple[str, str, CallNode]
"""A call with its number and its branches of the tree."""


def show_trace(chat: Chat, wanted: str) -> None:
    if not re.fullmatch(r"(list|[0-9]{1,9}(\.[0-9]{1,9})*)?", wanted):
        raise UsageError("Write /trace, /trace list, or /trace with a call's number, such as 3.2.")
    if not (entries := _entries(chat)):
        return chat.say("No calls have been made yet.", "info")
    if wanted == "list":
        _show_rows(chat, [(str(n), "", each) for n, each in enumerate(entries, 1)][-MAX_ROWS:])
        return chat.say("/trace NUMBER shows an entry's calls.", "info")
    latest = max((n for n, each in enumerate(entries, 1) if each.kind != "side"), default=len(entries))
    number = wanted or str(latest)
    call = _find(entries, number)
    _show_rows(chat, _tree(number, call))
    if wanted:
        return _show_details(chat, call)
    earlier = " /trace list shows the other entries." if len(entries) > 1 else ""
    return chat.say(f"/trace {number}{'.1' * bool(call.children)} opens a call.{earlier}", "info")


def show_calls_at(chat: Chat, key: str) -> None:
    for position, entry in enumerate(read_calls(chat.run.journal), 1):
        for number, _, call in _tree(str(position), entry):
            if call.key == key:
                _show_rows(chat, _tree(number, call))


def _entries(chat: Chat) -> list[CallNode]:
    """A reply is known by the message before it."""
    entries, said = read_calls(chat.run.journal), messages_in(chat.run.journal)
    for entry in entries:
        if entry.given and entry.kind != "side" and (n := bisect(said, entry.order, key=lambda e: e.seq)):
            entry.subject = said[n - 1].text
    return entries


def _find(entries: list[CallNode], number: str) -> CallNode:
    steps, calls = number.split("."), entries
    for depth, step in enumerate(steps):
        if not 1 <= int(step) <= len(calls):
            last = ".".join([*steps[:depth], str(len(calls))])
            hint = f"The last there is {last}." if calls else f"{'.'.join(steps[:depth])} made no calls."
            raise UsageError(f"There is no call {number}. {hint}")
        call = calls[int(step) - 1]
        calls = call.children
    return call


def _tree(number: str, call: CallNode, branch: str = "", trunk: str = "") -> Iterator[_Row]:
    yield number, trunk + branch, call
    trunk += {"": "", "├ ": "│ ", "└ ": "  "}[branch]
    for position, child in enumerate(call.children, 1):
        yield from _tree(
            f"{number}.{position}", child, "├ " if position < len(call.children) else "└ ", trunk
        )


def _show_rows(chat: Chat, rows: Iterable[_Row]) -> None:
    listed, cells = list(islice(rows, MAX_ROWS + 1)), []
    for number, branches, call in listed[:MAX_ROWS]:
        name = "model" if call.kind == "model" else call.name
        label = short(chat, f"{name} {f'({call.status})' * bool(call.status)} {call.subject}", 50)
        time, usage = "" if call.seconds is None else format_duration(call.seconds), call.usage
        spent = format_tokens(usage.tokens) if usage.unpriced_tokens else cost(usage)
        cells.append((number, branches + label, time, spent + (" tokens" if usage.unpriced_tokens else "")))
    show_table(chat, ("#", "Call", "Time", "Cost"), cells)
    if len(listed) > MAX_ROWS:
        chat.say(f"The calls from {listed[-1][0]} on are left out. They still open by number.", "info")


def _show_details(chat: Chat, call: CallNode) -> None:
    usage, given = call.usage, call.given
    if isinstance(given, dict):
        given = "\n".join(f"{name}: {text_or_json(value)}" for name, value in given.items())
    tokens = f"{usage.input_tokens:,} in ({usage.cache_read_tokens:,} cached), {usage.output_tokens:,} out"
    parts = {
        "Model": call.name if call.kind == "model" else "",
        "Tokens": tokens if usage.tokens else "",
        "Permission": call.reason,
        "Arguments" if call.kind == "tool" else "Input": text_or_json(given) if given else "",
        "Reply" if call.kind == "model" else "Result": call.result,
    }
    for title, text in parts.items():
        if text := text.strip():
            show_text(chat, f"{title}:" + ("\n" if "\n" in text else " ") + text)
