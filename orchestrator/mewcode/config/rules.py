"""The syntax of permission rules: `Tool` or `Tool(pattern)`."""

import re
import shlex
from dataclasses import dataclass
from enum import Enum

from mewcode.base.hosts import host_pattern

READING_TOOLS = frozenset({"ReadFile", "Grep", "Glob", "ListDir"})
WRITING_TOOLS = frozenset({"WriteFile", "EditFile"})
PATH_TOOLS = READING_TOOLS | WRITING_TOOLS
UNSANDBOXED = "Unsandboxed"
"""Its rules are for the commands that ask to leave the sandbox."""
WEB_FETCH = "WebFetch"
MAX_RULE_LENGTH = 4096
# Other agents' names for our tools.
_SAME = {"Skill": "LoadSkill", "Task": "Agent"}
# A deny rule with a misspelt tool would protect nothing, and nobody would notice.
_MEANT = {name.lower(): name for name in (*PATH_TOOLS, "Bash", UNSANDBOXED, WEB_FETCH)} | {
    "read": "ReadFile",
    "write": "WriteFile",
    "edit": "EditFile",
    "ls": "ListDir",
    "shell": "Bash",
}
_RULE = r"([A-Za-z0-9_.*-]+)\s*(?:\((.*)\))?"


def plain_tool_name(name: str) -> str:
    """With `_` for each character that providers refuse in a name. A pattern keeps its `*`."""
    return re.sub(r"[^A-Za-z0-9_*-]", "_", name)


@dataclass(frozen=True)
class Rule:
    tool: str
    pattern: str | None
    source: str = ""
    """Where the rule was written, for messages."""

    def __str__(self) -> str:
        return self.tool if self.pattern is None else f"{self.tool}({self.pattern})"


class Wildcard(Enum):
    ACROSS_WORDS = "*"
    WITHIN_WORD = "'*'"


PatternWord = tuple[str | Wildcard, ...]


def parse_rule(text: str, source: str = "") -> Rule:
    """Raises ValueError, with the remedy, for a rule that could not match what its author meant."""
    if len(text) > MAX_RULE_LENGTH:
        raise ValueError(f"A rule may have {MAX_RULE_LENGTH} characters at most. Shorten it with *.")
    match = re.fullmatch(_RULE, text.strip(), re.DOTALL)
    if not match or "\0" in text:
        raise ValueError(
            f"{text!r} is not a rule. Write a tool's name, with a pattern in parentheses if you need one: "
            "Bash, Bash(pytest *), ReadFile(.env) or mcp__server__*."
        )
    tool = plain_tool_name(match[1]) if match[1].startswith("mcp__") else _SAME.get(match[1], match[1])
    rule = Rule(tool, None if match[2] is None else _trim(match[2]), source)
    try:
        _check_tool(rule)
        if rule.tool == WEB_FETCH and rule.pattern:
            return Rule(WEB_FETCH, host_pattern(rule.pattern.removeprefix("domain:")), source)
        if rule.pattern is not None:
            _check_pattern(rule.tool, rule.pattern)
    except ValueError as error:
        raise ValueError(f"{text!r} is not a valid rule. {error}") from None
    return rule


def _trim(pattern: str) -> str:
    trimmed = pattern.strip()
    escapes_a_space = (len(trimmed) - len(trimmed.rstrip("\\"))) % 2
    return pattern.lstrip()[: len(trimmed) + escapes_a_space]


def _check_tool(rule: Rule) -> None:
    meant = _MEANT.get(rule.tool.lower().replace("_", ""), rule.tool)
    if meant != rule.tool:
        raise ValueError(f"The tool is called {meant}: write {Rule(meant, rule.pattern)}.")
    is_mcp = rule.tool.startswith("mcp__")
    if is_mcp and "*" not in rule.tool and not re.fullmatch(r"mcp__.+__.+", rule.tool):
        raise ValueError(f"For every tool of that server, write {rule.tool.rstrip('_')}__*.")
    if rule.pattern is not None and (is_mcp or "*" in rule.tool):
        raise ValueError(f"MCP tools and names with * take no pattern: write {rule.tool}.")


def _check_pattern(tool: str, pattern: str) -> None:
    if not pattern:
        raise ValueError(f"Put a pattern in the parentheses, or write {tool} for every call.")
    if tool in ("Bash", UNSANDBOXED):
        command_words(pattern)
    elif tool in PATH_TOOLS:
        plain = re.sub(r"\\.", "_", pattern, flags=re.DOTALL)
        if plain.startswith("!"):
            raise ValueError("A pattern cannot be negated. Use a deny rule, or \\! for a name with a !.")
        if re.search(r"\\([\w./]|\Z)", pattern.replace("\\\\", "")):
            raise ValueError("Separate folders with /, and write \\\\ for a backslash in a name.")
        if ".." in plain.split("/"):
            raise ValueError("Instead of .., start the path at the workspace's top, at / or at ~/.")
        if re.search(r"\{.*,.*\}", plain):
            raise ValueError("Braces are not expanded. Write one rule for each choice.")
        if re.match(r"\$\{?\w|~[^/]", plain):
            raise ValueError("Variables and ~user are not expanded. Start the path with / or ~/.")
        if re.search(r"\[[^\]/]*(/|$)", plain):
            raise ValueError("Close the [ with a ], or write \\[ for a name that has one.")
        if plain[0] in "'\"" and plain[-1] == plain[0]:
            raise ValueError("Leave out the quotes: a path needs none, even with spaces.")


def command_words(pattern: str) -> tuple[PatternWord, ...]:
    """Splits a Bash pattern as a shell would. `\\*` is a literal star, in quotes too."""
    words: list[PatternWord] = []
    word: list[str | Wildcard] | None = None
    quote = ""
    position = 0
    while position < len(pattern):
        char, following = pattern[position], pattern[position + 1 : position + 2]
        position += 1
        if not quote and char in ";&|<>\n":
            raise ValueError(
                f"Commands are judged one at a time, apart from their redirections, so {char!r} "
                "never matches. Write one rule for each command, or put the character in quotes."
            )
        if not quote and char in " \t":
            if word is not None:
                words.append(tuple(word))
            word = None
            continue
        if not quote and not char.isprintable():
            raise ValueError(f"It holds the invisible character {char!r}. Retype it with plain spaces.")
        word = [] if word is None else word
        escapable = {"": following, '"': '*"\\$`', "'": "*"}[quote]
        if char == "\\" and following and following in escapable:
            word.append(following)
            position += 1
        elif char in "'\"" and quote in ("", char):
            quote = "" if quote else char
        elif char == "*":
            word.append(Wildcard.WITHIN_WORD if quote else Wildcard.ACROSS_WORDS)
        else:
            word.append(char)
    if quote:
        raise ValueError(f"Close the {quote} quote, or write \\{quote} for the character itself.")
    return tuple(words if word is None else [*words, tuple(word)])


def literal_command(words: list[str]) -> str:
    """The Bash pattern that matches these words and no others."""
    return " ".join(
        "\\*".join(shlex.quote(part) if part else "" for part in word.split("*")) or "''" for word in words
    )


def literal_path(path: str) -> str:
    """The path pattern that has no wildcards."""
    escaped = re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)
    return re.sub(r"\s\Z", r"[\g<0>]", escaped)
