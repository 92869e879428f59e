"""What is said once the prompt has gone."""

from dataclasses import replace

from mewcode.engine.outcome import Outcome
from mewcode_cli.chat.request import ChatRequest
from mewcode_cli.common.display.summary import format_spend, next_steps, summary_lines
from mewcode_cli.common.options import CHAT


def farewell(outcome: Outcome, request: ChatRequest, *, is_kept: bool) -> list[str]:
    is_chat = request.workflow == CHAT
    resume = f"mewcode --resume {outcome.run_id}" if is_chat else f"mewcode flow resume {outcome.run_id}"
    if outcome.status in ("succeeded", "interrupted"):
        spent = format_spend(outcome.usage)
        lines = [f"This chat used {spent}."] if spent else []
        return [*lines, f"Continue with: {resume}"] if is_kept else lines
    # Denials were shown as they happened.
    lines, steps = summary_lines(replace(outcome, notices=())), next_steps(outcome)
    if not is_kept:
        return lines[: len(lines) - len(steps)]
    return [
        line if "--edited" in line else line.replace(f"mewcode flow resume {outcome.run_id}", resume)
        for line in lines
    ]
