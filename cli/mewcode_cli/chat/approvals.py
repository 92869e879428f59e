"""Shows a tool call that needs approval: all that it would do, and why it is asked about."""

import difflib
import json
import os
from dataclasses import replace
from typing import NamedTuple

from mewcode.engine.run import Run
from mewcode_cli.chat.frontend import Dialog, Option
from mewcode_steps.agent.agent import Agent, Call
from mewcode_steps.agent.features.permission_gate import PermissionGate
from mewcode_steps.agent.permissions.policy import exact_rules
from mewcode_steps.agent.tool import ToolError
from mewcode_steps.agent.tool_calls import tool_context
from mewcode_steps.agent.tools.changing import FileChangingTool
from mewcode_steps.agent.tools.encodings import detect_encoding, legible
from mewcode_steps.agent.tools.files import compute
from mewcode_steps.agent.tools.paths import show

CONTEXT_LINES = 3
# Matching takes quadratic time, so a longer stretch is shown as replaced whole.
MAX_LINES_MATCHED = 3000
_IN_THE_DIFF = ("file_path", "content", "old_string", "new_string")


class Pending(NamedTuple):
    agent: Agent
    reason: str


def pending_approvals(run: Run) -> dict[str, Pending]:
    """By the call's key: what the gate's question has only as text."""
    return run.shared("calls that wait for approval", dict[str, Pending])


async def approval_dialog(call: Call, pending: Pending) -> Dialog:
    agent, tool, command = pending.agent, call.tool, call.access.command
    arguments = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in call.arguments.model_dump(mode="json", exclude_unset=True).items()
    }
    dialog = Dialog("approval", f"Allow {tool.name}?", _options(agent, call), reason=pending.reason)
    if command is not None:
        rest = {name: text for name, text in arguments.items() if text != command}
        sandboxed = "Even if you approve, it runs in the sandbox." if agent.sandbox else ""
        reason = _lines(_listed(rest), pending.reason, sandboxed)
        return replace(dialog, title="Run this command?", body=command, body_format="bash", reason=reason)
    if not isinstance(tool, FileChangingTool):
        return replace(dialog, body=_listed(arguments))
    context, path = tool_context(agent, call), call.access.writes[0]
    name = show(path, context)
    try:
        before = tool.content_before(path, context)
        diff = await compute(
            len(before or b""),
            lambda: _diff(name, before, tool.revise(call.arguments, path, before, context)[0]),
        )
    except (ToolError, OSError) as error:
        reason = _lines(f"As the file is now, this would fail: {error}", pending.reason)
        return replace(dialog, body=_listed(arguments), reason=reason)
    rest = {name: text for name, text in arguments.items() if name not in _IN_THE_DIFF}
    return replace(
        dialog,
        title=f"{'Create' if before is None else 'Change'} {name}?",
        body=diff,
        body_format="diff",
        reason=_lines(_listed(rest), pending.reason),
    )


def _options(agent: Agent, call: Call) -> list[Option]:
    rules = ", ".join(exact_rules(agent.feature(PermissionGate).policy, call.tool.name, call.access))
    lasting = [
        Option("session", "Yes, for this chat", f"Allows {rules}"),
        Option("always", "Yes, always", f"Saves {rules} for this project"),
    ]
    refusal = Option("no", "No, and say what to do instead", takes_note=True)
    return [Option("yes", "Yes, once"), *(lasting if rules else ()), refusal]


def _listed(arguments: dict[str, str]) -> str:
    return "\n".join(f"{name}: {text}".replace("\n", "\n  ") for name, text in arguments.items())


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))


def _diff(name: str, before: bytes | None, after: bytes) -> str:
    old, new = _lines_of(before or b""), _lines_of(after)
    head = len(os.path.commonprefix([old, new]))  # type: ignore[arg-type]
    tail = len(os.path.commonprefix([old[head:][::-1], new[head:][::-1]]))  # type: ignore[arg-type]
    skipped, dropped = max(0, head - CONTEXT_LINES), max(0, tail - CONTEXT_LINES)
    old, new = old[skipped : len(old) - dropped], new[skipped : len(new) - dropped]
    if max(len(old), len(new)) > MAX_LINES_MATCHED:
        hunks = [[("replace", 0, len(old), 0, len(new))]]
    else:
        hunks = [list(each) for each in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes()]
    lines = [f"--- {'/dev/null' if before is None else f'a/{name}'}\n", f"+++ b/{name}\n"]
    for hunk in hunks:
        spans = (hunk[0][1], hunk[-1][2]), (hunk[0][3], hunk[-1][4])
        left, right = (f"{skipped + start + (end > start)},{end - start}" for start, end in spans)
        lines.append(f"@@ -{left} +{right} @@\n")
        for change, old_start, old_end, new_start, new_end in hunk:
            lines += [("-" if change != "equal" else " ") + line for line in old[old_start:old_end]]
            lines += [f"+{line}" for line in new[new_start:new_end] if change != "equal"]
    return "".join(each if each[-1] == "\n" else f"{each}\n\\ No newline at end of file\n" for each in lines)


def _lines_of(content: bytes) -> list[str]:
    encoding = detect_encoding(content)
    text = legible(encoding.decode(content)) if encoding else f"({len(content):,} bytes that are not text)\n"
    *whole, last = text.split("\n")
    return [f"{line}\n" for line in whole] + [last] * bool(last)
