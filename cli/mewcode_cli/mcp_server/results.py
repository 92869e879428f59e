"""A run's outcome as a tool's result."""

import json
from typing import Any

from mcp import types

from mewcode.engine.outcome import EXIT_CODES, Outcome
from mewcode_cli.display.summary import next_steps, result_text, summary_lines
from mewcode_cli.mcp_server.offers import RESUME

OUTPUT_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "run_id": {"type": "string"},
        "status": {"type": "string", "enum": list(EXIT_CODES)},
        "text": {"type": "string", "description": "The result as the command line would print it."},
        "outputs": {"type": "object"},
        "error": {"type": ["object", "null"]},
        "usage": {"type": "object"},
        "waiting": {"type": "array", "items": {"type": "object"}},
        "worktree": {"type": ["string", "null"], "description": "Where changes wait to be applied."},
        "next": {"type": "array", "items": {"type": "string"}, "description": "How to go on."},
    },
    "required": ["run_id", "status", "text", "outputs", "error", "usage", "worktree", "next"],
}


def result_of(outcome: Outcome) -> types.CallToolResult:
    """Only a run that succeeded is no error."""
    text, advice = result_text(outcome), _advice(outcome)
    data = outcome.to_json() | {
        "text": text,
        "worktree": outcome.worktree,
        "next": [*next_steps(outcome), *advice],
    }
    told = "\n".join(filter(None, [text.rstrip("\n"), *summary_lines(outcome), *advice]))
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=sendable(told))],
        structured_content=json.loads(sendable(json.dumps(data, ensure_ascii=False))),
        is_error=outcome.status != "succeeded",
    )


def _advice(outcome: Outcome) -> list[str]:
    if outcome.status == "out_of_budget" or any("text" in wait for wait in outcome.waiting):
        return ["That is for the user to decide: show them the command."]
    resume = f"mewcode flow resume {outcome.run_id}"
    if any(line.endswith(resume) for line in next_steps(outcome)):
        return [f"Or call {RESUME} with this run_id. Calling the workflow again would repeat its work."]
    return []


def refusal(message: str) -> types.CallToolResult:
    return text_result(f"Error: {message}", is_error=True)


def text_result(text: str, *, is_error: bool) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=sendable(text))], is_error=is_error
    )


def sendable(text: str) -> str:
    """A command's output or a file's name may not be Unicode, and JSON on the wire must be."""
    return text.encode(errors="replace").decode()
