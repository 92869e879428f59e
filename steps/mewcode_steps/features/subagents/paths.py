"""Leads a child that works on a copy from its parent's paths to its own."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.transcript import decoded
from mewcode_steps.models.messages import ToolCall

_PATH_ARGUMENT = re.compile(r"(?i)path|file(name)?$|directory|^(glob|glob_pattern)$")
_TOKEN = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'";&|<>()])+|\S|\n""")
# To any other program, a path may be text to store, as it is to `echo` or `ln`.
_TAKES_PATHS = re.compile(r"cd|ls|cat|head|tail|wc|find|diff|cp|mv|rm|mkdir|touch|pytest")
_END_WITH_PATHS = ("grep", "rg", "sed")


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
        return start.sub(lambda _: str(root), text)

    names = [
        name for name in given if _PATH_ARGUMENT.search(name) or (call.name, name) == ("Glob", "pattern")
    ]
    changed = given | {name: moved(given[name]) for name in names if isinstance(given[name], str)}
    for name in ("command", "cmd"):
        if isinstance(given.get(name), str):
            changed[name] = _with_paths(given[name], moved)
    return call if changed == given else replace(call, arguments=json.dumps(changed))


def _with_paths(script: str, moved: Callable[[str], str]) -> str:
    """Changes only the words that surely name a file to run or open."""
    command, mark, document = script.partition("<<")
    words: list[str] = []

    def replaced(token: re.Match[str]) -> str:
        if token[0] in ";&|()\n":
            words.clear()
            return token[0]
        is_path = not words or _TAKES_PATHS.fullmatch(words[0]) or words[-1] in ("<", ">", "-C")
        is_after_pattern = len([each for each in words if each[0] != "-"]) > 1 and words[0] in _END_WITH_PATHS
        words.append(token[0])
        return moved(token[0]) if is_path or is_after_pattern else token[0]

    return _TOKEN.sub(replaced, command) + mark + document
