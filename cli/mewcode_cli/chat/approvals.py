"""Shows a tool call that needs approval: all that it would do, and why it is asked about."""

from dataclasses import replace
from typing import NamedTuple

from mewcode.base.text import text_or_json
from mewcode.engine.run import Run
from mewcode.files.encodings import detect_encoding, legible
from mewcode_cli.chat.diffs import unified_diff
from mewcode_cli.chat.frontend import Dialog, Option
from mewcode_steps.agent.agent import Agent, Call
from mewcode_steps.agent.tool import ToolContext, ToolError
from mewcode_steps.agent.tool_calls import tool_context
from mewcode_steps.tools.file_changes import FileChangingTool
from mewcode_steps.tools.files import compute
from mewcode_steps.tools.paths import show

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
        name: text_or_json(value)
        for name, value in call.arguments.model_dump(mode="json", exclude_unset=True).items()
    }
    dialog = Dialog("approval", f"Allow {tool.name}?", _options(agent, call), reason=pending.reason)
    if call.preview:
        return replace(dialog, title=f"{call.preview.summary}?", body=call.preview.diff, body_format="diff")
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
        size = len(before or b"")
        after, _ = await compute(size, lambda: tool.revise(call.arguments, path, before, context))
    except (ToolError, OSError) as error:
        reason = _lines(f"As the file is now, this would fail: {error}", pending.reason)
        return replace(dialog, body=_listed(arguments), reason=reason)
    diff = await compute(size, lambda: unified_diff(name, _text(before, context), _text(after, context)))
    if not diff:
        return replace(dialog, body=_listed(arguments))
    rest = {key: text for key, text in arguments.items() if key not in _IN_THE_DIFF}
    return replace(
        dialog,
        title=f"{'Create' if before is None else 'Change'} {name}?",
        body=diff,
        body_format="diff",
        reason=_lines(_listed(rest), pending.reason),
    )


def _options(agent: Agent, call: Call) -> list[Option]:
    rules = ", ".join(agent.permissions.lasting_rules(call))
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


def _text(content: bytes | None, context: ToolContext) -> str:
    """Redacted here, since a diff's marks would break up a secret of several lines."""
    if content and (encoding := detect_encoding(content)):
        return context.secrets.redact_text(legible(encoding.decode(content))).replace("\r\n", "\n")
    return f"({len(content):,} bytes that are not text)\n" if content else ""
