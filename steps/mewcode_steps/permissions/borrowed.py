"""Reads the permission rules in Claude Code's settings as MewCode's."""

import re
from collections.abc import Iterator
from typing import Any

from mewcode.config.rules import PATH_TOOLS, Rule, parse_rule
from mewcode.config.settings import Borrowed, SettingsPart
from mewcode.files.document import Location
from mewcode_steps.agent.tool_lists import read_rules

VERDICTS = ("allow", "ask", "deny")


class BorrowedRules(SettingsPart):
    @classmethod
    def borrow(cls, key: str, value: Any, *, is_users: bool) -> Iterator[Borrowed]:
        for verdict, texts in value.items() if key == "permissions" and isinstance(value, dict) else ():
            if verdict in VERDICTS and isinstance(texts, list):
                yield from (_rule((key, verdict, at), str(each), is_users) for at, each in enumerate(texts))
            elif verdict in VERDICTS and texts:
                yield Borrowed((key, verdict), note=f"'{verdict}' is not a list", is_urgent=True)
            elif texts:
                yield Borrowed((key, verdict))


def _rule(where: Location, text: str, is_users: bool) -> Borrowed:
    allows, tool = where[1] == "allow", text.partition("(")[0][:60]
    # A list of tools may take these for the plain ones, but a rule would then cover every file.
    if tool.startswith("Notebook"):
        text = f"{tool}(*.ipynb)" if text == tool else text
    try:
        # Alone: splitting a list would stop at a parenthesis in a command.
        texts, unknown = read_rules([text], is_one=True)
        rules = [
            str(parse_rule(str(each))) for t in texts for each in _meant(parse_rule(t), allows, is_users)
        ]
    except ValueError as error:
        # Without the rule, since people have allowed commands with keys in them.
        why = (
            str(error).rpartition("valid rule. ")[2] if "valid rule. " in str(error) else "It is not a rule."
        )
        return Borrowed(where, note=f"a {tool} rule has no effect. {why}", is_urgent=not allows)
    if unknown or not rules:
        return Borrowed(where, note=f"MewCode has no tool {tool}")
    return Borrowed(where, where[:2], tuple(rules), needs_trust=allows)


def _meant(rule: Rule, allows: bool, is_users: bool) -> list[Rule]:
    """There, Edit covers every way to write, `//` starts a full path, and `/` starts beside the settings."""
    if rule.pattern is None:
        return [rule, Rule("WriteFile", None)] if rule.tool == "EditFile" else [rule]
    if rule.tool == "LoadSkill":
        return [Rule(rule.tool, re.sub(r"[: ]\*$", "", rule.pattern))]
    if rule.tool not in PATH_TOOLS or not rule.pattern.startswith("/"):
        return [rule]
    if rule.pattern.startswith("//"):
        return [Rule(rule.tool, rule.pattern[1:])]
    anchored = Rule(rule.tool, ("~/.claude" if is_users else ".") + rule.pattern)
    return [anchored] if allows else [anchored, rule]
