"""Leads a child that works on a copy from its parent's paths to its own."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.transcript import decoded
from mewcode_steps.models.messages import ToolCall

_PATH_ARGUMENT = re.compile(r"(?i)path|file(name)?$|directory|^(command|cmd|glob|glob_pattern)$")


def originals(agent: Agent) -> list[Path]:
    """The folders of which its workspace is a copy, the deepest first."""
    own, found, above = agent.context.workspace.root, set[Path](), agent.parent
    while above:
        if above.context.workspace.root != own:
            found |= {above.context.workspace.root, above.context.workspace.checkout}
        above = above.parent
    return sorted(found - {own}, key=lambda path: -len(path.parts))


def in_copy(call: ToolCall, agent: Agent, folders: Sequence[Path]) -> ToolCall:
    """What it writes into files stays as it is, since the copy will not last."""
    if call.name.startswith("mcp__") or not isinstance(given := decoded(call.arguments), dict):
        return call
    root, run = agent.context.workspace.root, agent.context.run
    # These may lie within an original.
    own = "|".join(re.escape(str(each)) for each in (root, run.scratch))
    theirs = "|".join(re.escape(str(each)) for each in folders)
    start = re.compile(rf"""(?<![^\s"'])(?!{own})(?:{theirs})(?![^/\s"';&|)])""")

    def moved(text: str) -> str:
        command, mark, document = text.partition("<<")
        return start.sub(lambda _: str(root), command) + mark + document

    names = [
        name for name in given if _PATH_ARGUMENT.search(name) or (call.name, name) == ("Glob", "pattern")
    ]
    changed = given | {name: moved(given[name]) for name in names if isinstance(given[name], str)}
    return call if changed == given else replace(call, arguments=json.dumps(changed))
