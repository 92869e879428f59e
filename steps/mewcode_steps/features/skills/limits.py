"""Holds an agent to the tools that a skill lists. Permissions still judge whatever passes here."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NotRequired, TypedDict

from mewcode.config.rules import READING_TOOLS, WRITING_TOOLS, Rule, parse_rule
from mewcode_steps.agent.agent import Agent, Call
from mewcode_steps.features.skills.skill import Skill
from mewcode_steps.permissions.path_patterns import PathPattern, below

if TYPE_CHECKING:
    from mewcode_steps.permissions.shell.script import ShellCommand

ALWAYS_ALLOWED = frozenset({"LoadSkill", "ToolSearch", "CallTool"})
MAX_WRAPPERS = 20


class Limit(TypedDict):
    skill: str
    allowed: list[str] | None
    disallowed: list[str]
    kind: NotRequired[str]
    """What `skill` names, if not a skill."""


def limit_of(skills: Sequence[Skill]) -> Limit | None:
    """Skills that are asked for together have the tools of them all."""
    lists = [skill.allowed_tools for skill in skills]
    allowed = None if None in lists or not lists else [rule for each in lists for rule in each or ()]
    disallowed = [rule for skill in skills for rule in skill.disallowed_tools]
    if allowed is None and not disallowed:
        return None
    return Limit(skill=", ".join(skill.name for skill in skills), allowed=allowed, disallowed=disallowed)


def describe(limit: Limit) -> str:
    allowed, parts = limit["allowed"], []
    if allowed is not None:
        parts.append(f"allows only {', '.join(allowed)}" if allowed else "allows no tools")
    if limit["disallowed"]:
        parts.append(f"forbids {', '.join(limit['disallowed'])}")
    return f"The {limit.get('kind', 'skill')} {limit['skill']} {' and '.join(parts)}."


def permits(limit: Limit, call: Call, agent: Agent) -> bool:
    if call.tool.name in ALWAYS_ALLOWED or _reads_scratch(call, agent):
        return True
    forbidding = _rules_for(limit["disallowed"], call)
    if forbidding and any(_matches(forbidding, call, agent, denying=True)):
        return False
    if limit["allowed"] is None:
        return True
    allowing = _rules_for(limit["allowed"], call)
    return bool(allowing) and all(_matches(allowing, call, agent, denying=False))


def _reads_scratch(call: Call, agent: Agent) -> bool:
    """The skill's own files are there, and so are results that were too large to send."""
    scratch, reads = os.path.realpath(agent.context.run.scratch), call.access.reads
    inside = (below(os.path.realpath(path), scratch) is not None for path in reads)
    return call.tool.name in READING_TOOLS and bool(reads) and all(inside)


def _rules_for(texts: Sequence[str], call: Call) -> list[Rule]:
    """As in permission rules, a path pattern covers every tool that reads, or every tool that writes."""
    name = call.tool.name
    family = next((each for each in (READING_TOOLS, WRITING_TOOLS) if name in each), frozenset())
    rules = map(parse_rule, texts)
    return [rule for rule in rules if fnmatchcase(name, rule.tool) or (rule.pattern and rule.tool in family)]


def _matches(rules: list[Rule], call: Call, agent: Agent, *, denying: bool) -> list[bool]:
    """For each part of the call, whether a rule covers it."""
    patterns = [rule.pattern for rule in rules if rule.pattern]
    if len(patterns) < len(rules):
        return [True]
    if call.access.command is not None:
        return list(_match_script(rules, call, agent, denying=denying))
    if touched := call.access.writes or call.access.reads:
        tops = [os.path.realpath(agent.context.workspace.root)]
        compiled = [PathPattern(pattern, tops, denying=denying) for pattern in patterns]
        return [any(each.matches(os.path.realpath(path)) for each in compiled) for path in touched]
    subject = call.access.subject or call.tool.describe(call.arguments)
    return [any(fnmatchcase(subject.lower(), pattern.lower()) for pattern in patterns)]


def _match_script(rules: list[Rule], call: Call, agent: Agent, *, denying: bool) -> Iterator[bool]:
    from mewcode_steps.permissions import command_patterns
    from mewcode_steps.permissions.programs.catalogue import effects_of
    from mewcode_steps.permissions.programs.wrappers import unwrap
    from mewcode_steps.permissions.shell.parse import analyse

    script = analyse(call.access.command or "", os.fspath(call.access.directory or agent.directory))

    def judge(command: "ShellCommand", depth: int) -> Iterator[bool]:
        if not denying and command_patterns.allowing(rules, command):
            return
        wrapping = unwrap(command, script) if depth < MAX_WRAPPERS else None
        if denying:
            checks = (command_patterns.denying, command_patterns.possibly_denying)
            yield depth >= MAX_WRAPPERS or any(check(rules, command) for check in checks)
        elif not (wrapping and wrapping.transparent):
            # `git log | head` is still `git log`.
            is_helper = bool(command.upstream) or command.name in ("cd", "echo", "true")
            yield is_helper and not wrapping and effects_of(command).read_only
        for inner in wrapping.inner if wrapping else ():
            yield from judge(inner, depth + 1)

    for command in script.commands:
        yield from judge(command, 0)
    if not denying:
        scratch = os.path.realpath(agent.context.run.scratch)
        for redirect in (each for each in script.redirects if each.writing):
            target = os.path.realpath(os.path.join(redirect.directory or "/", redirect.target.text))
            yield redirect.target.known and (target == os.devnull or below(target, scratch) is not None)
    if script.doubts:
        yield denying
