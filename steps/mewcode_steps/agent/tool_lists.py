"""Reads the lists of tools in skills and definitions, however the program they were made for spells them."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from mewcode.base import plugins
from mewcode.config.rules import parse_rule

OTHER_MODELS = {"haiku": "fast", "opus": "strong", "sonnet": None, "inherit": None, "": None}
_OTHER_TOOLS = {
    spelling: names
    for names, spellings in {
        ("ReadFile",): "read readmanyfiles notebookread view",
        ("WriteFile",): "write create createfile",
        ("EditFile",): "edit editfiles multiedit notebookedit replace patch",
        ("Bash",): "shell execute runcommands runshellcommand runinterminal",
        ("Grep",): "grepsearch searchfilecontent",
        ("ListDir",): "ls list listdirectory",
        ("Grep", "Glob", "ListDir"): "search",
        ("ReadFile", "Grep", "Glob", "ListDir"): "codebase",
        ("Agent",): "task",
        ("AskUser",): "askuserquestion",
        ("LoadSkill",): "skill",
        ("TaskCreate", "TaskUpdate", "TaskList", "TaskGet"): "todo todowrite",
    }.items()
    for spelling in spellings.split()
}


def plain(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).lower()


def tool_meant(name: str, offered: Collection[str]) -> str:
    """For a call by another agent's name for a tool, or in another spelling. Else the name as it is."""
    meant = [each for each in offered if plain(each) == plain(name)] or _OTHER_TOOLS.get(plain(name), ())
    return meant[0] if len(meant) == 1 and meant[0] in offered else name


def split_entries(written: str) -> list[str]:
    """At commas and spaces outside parentheses."""
    entries, depth = [""], 0
    for char in re.sub(r"(?<=\w) +\(", "(", written):
        depth += (char == "(") - (char == ")" and depth > 0)
        if not depth and (char in ",\uff0c\u3001;" or char.isspace()):
            entries.append("")
        else:
            entries[-1] += char
    return [entry for entry in entries if entry]


def read_rules(written: Sequence[str], *, is_one: bool = False) -> tuple[tuple[str, ...], list[str]]:
    """The rules in MewCode's spelling, and the entries that mean nothing here. Raises `ValueError`."""
    known = _OTHER_TOOLS | {plain(name): (name,) for name in plugins.names("mewcode.tools")}
    rules, unknown = [], []
    for entry in written if is_one else (entry for text in written for entry in split_entries(text)):
        match = re.fullmatch(r"([\w.*/:-]+)(?:\((.*)\))?", entry, re.DOTALL)
        if not match:
            raise ValueError(f"'{entry[:80]}' is not a tool. Write Read, Bash or Bash(git diff *).")
        name, pattern = match[1], (match[2] or "").strip()
        if name.startswith("mcp__") or re.fullmatch(r"\w*\*[\w*]*", name):
            whole_server = "*" not in name and name.count("__") == 1
            rules.append(f"{name}__*" if whole_server else name)
        elif tools := known.get(plain(name)):
            rules += [text for tool in tools for text in _spellings(tool, pattern)]
        else:
            unknown.append(entry)
    return tuple(dict.fromkeys(str(parse_rule(text)) for text in rules)), unknown


def read_grants(written: Sequence[str]) -> tuple[tuple[str, ...], list[str], list[str]]:
    """As `read_rules`, with a warning for each entry that is no rule. Leaving one out only allows less."""
    rules, unknown, warnings = list[str](), list[str](), []
    for entry in (entry for text in written for entry in split_entries(text)):
        parts = [entry]
        if (command := re.fullmatch(r"Bash\((.*&&.*)\)", entry)) and not re.search("['\"]", entry):
            parts = [f"Bash({each.strip()})" for each in command[1].split("&&")]
            warnings.append(f"Commands are judged one at a time, so {entry} is read as {', '.join(parts)}.")
        try:
            found, lacking = read_rules(parts, is_one=True)
        except ValueError as error:
            warnings.append(f"A tool is left out: {error}")
        else:
            rules += found
            unknown += lacking
    return tuple(dict.fromkeys(rules)), unknown, warnings


def _spellings(tool: str, pattern: str) -> list[str]:
    if pattern in ("", "*"):
        return [tool]
    if tool == "Agent":
        return [f"Agent({each.strip()})" for each in pattern.split(",")]
    if tool == "Bash" and pattern.endswith(":*"):
        start = pattern.removesuffix(":*").rstrip()
        # `npm run test:*` is meant to cover `npm run test:unit` too.
        return [f"Bash({start} *)", *([f"Bash({pattern})"] if " run " in start else [])]
    return [f"{tool}({pattern})"]


def allowed_by_both(one: Sequence[str] | None, other: Sequence[str] | None) -> tuple[str, ...] | None:
    """None allows all. Two different patterns are taken to have nothing in common."""
    if one is None or other is None:
        either = other if one is None else one
        return None if either is None else tuple(either)

    def covered(texts: Sequence[str], by: Sequence[str]) -> list[str]:
        whole = [each for each in by if "(" not in each]
        return [
            text
            for text in texts
            if text in by or any(fnmatchcase(text.partition("(")[0], each) for each in whole)
        ]

    return tuple(dict.fromkeys([*covered(one, other), *covered(other, one)]))
