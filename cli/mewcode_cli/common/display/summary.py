"""The end of a run: its result on stdout, and on stderr what it cost and what to do next."""

import sys
import textwrap
from typing import Any

from mewcode.base.text import harmless, text_or_json
from mewcode.base.units import format_cost, format_duration, format_time, format_tokens
from mewcode.base.usage import Usage
from mewcode.engine.outcome import Outcome
from mewcode.process.git_names import listed
from mewcode_cli.common.display.text import complain, one_line, say_json

MAX_LISTED = 10


def format_spend(usage: Usage) -> str:
    if not usage.tokens:
        return ""
    cost = format_cost(usage.usd, is_whole=not usage.unpriced_tokens)
    return f"{'~' if usage.estimated_tokens else ''}{format_tokens(usage.tokens)} tokens, {cost}"


def shown_path(path: str) -> str:
    return path.replace("@", "")


def report(outcome: Outcome, *, as_json: bool, quiet: bool = False) -> None:
    try:
        if as_json:
            say_json(outcome.to_json())
        else:
            _print_result(outcome)
    finally:
        if not quiet or outcome.status != "succeeded" or _denials(outcome):
            complain("\n".join(summary_lines(outcome)))


def _print_result(outcome: Outcome) -> None:
    text = result_text(outcome)
    if sys.stdout.isatty():
        text = harmless(text) + ("\n" if text[-1:] not in "\n" else "")
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.flush()


def result_text(outcome: Outcome) -> str:
    if outcome.printed is not None:
        return outcome.printed
    values = {name: text_or_json(value) for name, value in outcome.outputs.items() if value is not None}
    if outcome.outputs:
        lines = (
            values.values()
            if len(outcome.outputs) == 1
            else [f"{name}: {text}" for name, text in values.items()]
        )
        text = "\n".join(line.rstrip("\n") for line in lines)
    else:
        text = outcome.message or (outcome.last_text if outcome.status == "succeeded" else "")
    return text and f"{text}\n"


def _denials(outcome: Outcome) -> list[str]:
    return [
        f"  {shown_path(each.path)}: {one_line(each.message, 400)}"
        for each in outcome.notices
        if each.level == "denied"
    ]


def summary_lines(outcome: Outcome) -> list[str]:
    facts = ", ".join(filter(None, [format_duration(outcome.seconds), format_spend(outcome.usage)]))
    lines = [f"Run {outcome.run_id}: {outcome.status} ({facts})"]
    if outcome.message:
        lines.append(textwrap.indent(outcome.message, "  "))
    if outcome.error:
        where = f"{shown_path(outcome.error['phase'])}: " if outcome.error["phase"] else ""
        lines.append(textwrap.indent(where + outcome.error["message"], "  "))
    if outcome.usage.estimated_tokens:
        count = format_tokens(outcome.usage.estimated_tokens)
        lines.append(f"  ~ {count} tokens are an estimate, for calls that were cut off or reported no usage.")
    if outcome.unchanged:
        lines.append(f"  No file was changed by: {listed(outcome.unchanged)}")
    if denials := _denials(outcome):
        lines += [f"{len(denials)} tool call(s) were denied:", *list(dict.fromkeys(denials))[:MAX_LISTED]]
        if any("Nobody is there" in each for each in denials):
            lines.append("To have a run wait for your approval instead, set `permissions: {on_ask: park}`.")
    if outcome.worktree:
        lines.append(
            f"It worked in a worktree. To bring its changes here: mewcode flow apply {outcome.run_id}"
        )
    return lines + next_steps(outcome)


def timer_words(wait: dict[str, Any]) -> str:
    return f"{shown_path(wait['phase'])} waits until {format_time(wait['due'])}."


def _waiting_lines(wait: dict[str, Any], outcome: Outcome) -> list[str]:
    where = shown_path(wait["phase"])
    due = wait["due"] and format_time(wait["due"])
    if "text" not in wait:
        return [f"{timer_words(wait)} Then continue with: mewcode flow resume {outcome.run_id}"]
    which = f" --phase {where}" if sum("text" in each for each in outcome.waiting) > 1 else ""
    choices = f" ({' / '.join(wait['choices'])})" if wait["choices"] else ""
    return [
        f"{where} asks: {wait['text']}{choices}",
        f"  Answer{f' by {due}' if due else ''} with: mewcode flow answer {outcome.run_id} TEXT{which}",
    ]


def next_steps(outcome: Outcome) -> list[str]:
    resume = f"mewcode flow resume {outcome.run_id}"
    if outcome.waiting:
        return [line for wait in outcome.waiting for line in _waiting_lines(wait, outcome)]
    if outcome.status == "out_of_budget":
        return [
            f"Raise the cap and go on with: {resume} --budget usd=N,tokens=N,time=N (new totals; any of them)"
        ]
    if outcome.status == "failed":
        kind = outcome.error["kind"] if outcome.error else ""
        if kind in ("budget", "max", "stall", "max_turns"):
            return [
                f"To go on from here, raise that phase's `{kind}` in the workflow, then: {resume} --edited"
            ]
        return [] if kind == "fail" else [f"Retry what failed with: {resume}"]
    return [] if outcome.status in ("succeeded", "running", "cancelled") else [f"Continue with: {resume}"]
