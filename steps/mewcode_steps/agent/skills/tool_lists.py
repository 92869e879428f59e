"""Reads `allowed-tools` and `disallowed-tools`, however the tool that they were written for spells them."""

import re
from collections.abc import Sequence

from mewcode import plugins
from mewcode.config.rules import parse_rule

_OTHER_NAMES = {
    "read": "ReadFile",
    "notebookread": "ReadFile",
    "write": "WriteFile",
    "edit": "EditFile",
    "multiedit": "EditFile",
    "notebookedit": "EditFile",
    "ls": "ListDir",
    "shell": "Bash",
    "task": "Agent",
    "skill": "LoadSkill",
    "askuserquestion": "AskUser",
    "todowrite": "Task*",
}


def split_entries(written: str) -> list[str]:
    """At commas and spaces outside parentheses."""
    entries, depth = [""], 0
    for char in re.sub(r"(?<=\w) +\(", "(", written):
        depth += (char == "(") - (char == ")" and depth > 0)
        if not depth and (char in ",，、;" or char.isspace()):
            entries.append("")
        else:
            entries[-1] += char
    return [entry for entry in entries if entry]


def read_rules(written: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """The rules in MewCode's spelling, and the entries that mean nothing here. Raises `ValueError`."""
    known = {name.lower(): name for name in plugins.names("mewcode.tools")} | _OTHER_NAMES
    rules, unknown = [], []
    for entry in (entry for text in written for entry in split_entries(text)):
        match = re.fullmatch(r"([\w.*-]+)(?:\((.*)\))?", entry, re.DOTALL)
        if not match:
            raise ValueError(f"'{entry[:80]}' is not a tool. Write Read, Bash or Bash(git diff *).")
        name, pattern = match[1], (match[2] or "").strip()
        if name.startswith("mcp__") or "*" in name:
            whole_server = "*" not in name and name.count("__") == 1
            rules.append(str(parse_rule(f"{name}__*" if whole_server else name)))
        elif tool := known.get(name.lower().replace("_", "")):
            rules += [str(parse_rule(text)) for text in _spellings(tool, pattern)]
        else:
            unknown.append(entry)
    return tuple(dict.fromkeys(rules)), unknown


def _spellings(tool: str, pattern: str) -> list[str]:
    if pattern in ("", "*") or "*" in tool:
        return [tool]
    if tool == "Bash" and pattern.endswith(":*"):
        start = pattern.removesuffix(":*").rstrip()
        # `npm run test:*` is meant to cover `npm run test:unit` too.
        return [f"Bash({start} *)", *[f"Bash({pattern})"] * (" run " in start)]
    return [f"{tool}({pattern})"]
