"""Shows a tool call that needs approval: all that it would do, and why it is asked about."""

import os
from dataclasses import replace
from typing import NamedTuple

from mewcode.base.text import text_or_json
from mewcode.engine.run import Run
from mewcode_cli.chat.frontend import Dialog, Option
from mewcode_steps.agent.agent import Agent, Call
from mewcode_steps.agent.tool import ToolError
from mewcode_steps.agent.tool_calls import tool_context
from mewcode_steps.permissions.policy import LEAVES, decide
from mewcode_steps.tools.file_changes import FileChangingTool
from mewcode_steps.tools.paths import show

ALL_EDITS = "edits"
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
        return _about_command(dialog, call, agent, arguments)
    if not isinstance(tool, FileChangingTool):
        return replace(dialog, body=_listed(arguments))
    context, path = tool_context(agent, call), call.access.writes[0]
    name = show(path, context)
    try:
        before, diff = tool.content_before(path, context), await tool.diff(call.arguments, context)
    except (ToolError, OSError) as error:
        reason = _lines(f"As the file is now, this would fail: {error}", pending.reason)
        return replace(dialog, body=_listed(arguments), reason=reason)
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


def _about_command(dialog: Dialog, call: Call, agent: Agent, arguments: dict[str, str]) -> Dialog:
    access, is_background = call.access, arguments.get("run_in_background") == "true"
    leaves = bool(agent.sandbox) and access.unsandboxed
    said = ("run_in_background", "unsandboxed")
    rest = {name: text for name, text in arguments.items() if text != access.command and name not in said}
    if access.directory not in (None, agent.directory):
        rest["in"] = os.path.relpath(access.directory, agent.directory)
    layer = decide(agent.permissions.policy, call.tool.name, False, access).layer
    place = "It runs in the sandbox." if agent.sandbox and not leaves else ""
    if place and is_background and not agent.confinement:
        place = "It runs in the sandbox, whose ports your browser can then reach."
    manner = ["outside the sandbox" if leaves else "", "in the background" if is_background else ""]
    # These two quote the command, and are worded for the model.
    reason = {"mode": "", "shell": "It is too intricate for rules to judge."}.get(layer, dialog.reason)
    if leaves and LEAVES not in reason:
        place = LEAVES
    return replace(
        dialog,
        title=f"Run this command {', '.join(filter(None, manner))}".strip() + "?",
        body=access.command or "",
        body_format="bash",
        reason=_lines(_listed(rest), reason, place),
    )


def _options(agent: Agent, call: Call) -> list[Option]:
    lasting = agent.permissions.lasting_rules(call)
    rules = ", ".join(lasting)
    if call.access.command is not None:
        # A rule without a wildcard would only repeat the command.
        named = (
            each if each.endswith(" *)") or "File(" in each[:9] else "this exact command" for each in lasting
        )
        rules = ", ".join(dict.fromkeys(named))
    options = [Option("yes", "Yes, once")]
    if rules:
        options.append(Option("session", "Yes, for this chat", f"Allows {rules}"))
        options.append(Option("always", "Yes, always", f"Saves {rules} for this project"))
    options.append(Option("no", "No, and say what to do instead", takes_note=True))
    # Last, so that the numbers which people know by heart keep their meaning.
    return [*options, *_all_edits(agent, call)]


def _all_edits(agent: Agent, call: Call) -> list[Option]:
    """Only where that mode would have spared the question."""
    policy = agent.permissions.policy
    if policy.mode != "default" or agent.permissions.limits.narrowed("acceptEdits") != "acceptEdits":
        return []
    verdict = decide(replace(policy, mode="acceptEdits"), call.tool.name, False, call.access).verdict
    if call.preview or verdict != "allow":
        return []
    also = " and sandboxed commands" if agent.sandbox else ""
    return [Option(ALL_EDITS, f"Yes, and all edits{also}", "Switches to acceptEdits")]


def _listed(arguments: dict[str, str]) -> str:
    return "\n".join(f"{name}: {text}".replace("\n", "\n  ") for name, text in arguments.items())


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))
