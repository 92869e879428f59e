"""The permission decision. It looks at files to resolve links and patterns, and runs nothing."""

import glob
import os
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from mewcode.config.rules import Rule, parse_rule
from mewcode_steps.agent.permissions import Policy
from mewcode_steps.agent.tool import Access
from mewcode_steps.permissions.decision import (
    Decision,
    PartDecision,
    allowed_by,
    allowed_by_mode,
    denied_by,
    needs_approval,
    refused_in_plan,
    shown,
    strictest,
)
from mewcode_steps.permissions.path_patterns import below
from mewcode_steps.permissions.paths import READING_PASSES, PathPlace, paths_of, tool_rule

__all__ = ["Decision", "Policy", "decide", "exact_rules", "may_read"]


def decide(policy: Policy, tool: str, read_only: bool, access: Access) -> Decision:
    return strictest(_findings(policy, tool, read_only, access))


def may_read(policy: Policy, path: Path) -> bool:
    """Whether a walk, once allowed, may show this file: it is not denied, and no link leads out to it."""
    paths, place = paths_of(policy), PathPlace.of(path)
    if paths.denial(place, writing=False):
        return False
    if paths.inside(place) or paths.grant(place, writing=False):
        return True
    # A walk that began outside the workspace was approved by a person.
    return all(below(place.given, top) is None for top in paths.tops) and not os.path.islink(path)


def exact_rules(policy: Policy, tool: str, access: Access) -> list[str]:
    """The narrowest allow rules that let this call pass. Empty if none can, or none is needed."""
    read_only = bool(access.reads) and not access.writes and access.command is None
    findings = _findings(policy, tool, read_only, access)
    texts = list(dict.fromkeys(finding.remedy for finding in findings if finding.remedy))

    def suffice(rules: list[str]) -> bool:
        try:
            widened = replace(policy, allow=(*policy.allow, *map(parse_rule, rules)))
        except ValueError:
            return False
        return decide(widened, tool, read_only, access).verdict == "allow"

    if not suffice(texts):
        return []
    # A command's own rule may already name the path that a wider path rule would open.
    commands = [text for text in texts if text.startswith("Bash(")]
    return commands if commands != texts and suffice(commands) else texts


def _findings(policy: Policy, tool: str, read_only: bool, access: Access) -> list[PartDecision]:
    if rule := tool_rule(policy.deny, tool):
        return [denied_by(rule, f"the tool {tool}")]
    if rule := _subject_rule(policy.deny, tool, access, _in_any_spelling):
        return [denied_by(rule, shown(f"{tool}({access.subject})"))]
    if not all(map(_is_system_text, [*map(str, access.reads + access.writes), access.command or ""])):
        return [
            PartDecision(
                "deny", "boundary", "Paths and commands cannot hold NUL or broken Unicode; remove it."
            )
        ]
    paths = paths_of(policy)
    findings = [paths.judge_read(PathPlace.of(path), tool) for path in access.reads]
    findings += [paths.judge_write(PathPlace.of(path), tool) for path in access.writes]
    if access.command is not None:
        from mewcode_steps.permissions.commands import judge_script

        findings += judge_script(paths, access.command)
    elif not access.writes:
        findings.append(READING_PASSES if read_only else _judge_tool(policy, tool, access))
    return findings


def _is_system_text(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeError:
        return False


def _judge_tool(policy: Policy, tool: str, access: Access) -> PartDecision:
    """For a tool that does not say what it changes."""
    if policy.mode == "plan":
        return refused_in_plan(f"{tool} may change things")
    if rule := tool_rule(policy.allow, tool) or _subject_rule(policy.allow, tool, access):
        return allowed_by(rule)
    if policy.mode == "acceptEdits" and access.like_an_edit:
        return allowed_by_mode(policy)
    if policy.mode == "bypass" and not access.outlasts_run:
        return allowed_by_mode(policy)
    return needs_approval(
        f"Calling {tool}", f"{tool}({glob.escape(access.subject)})" if access.subject else tool
    )


def _subject_rule(
    rules: tuple[Rule, ...], tool: str, access: Access, spelt: Callable[[str], str] = str
) -> Rule | None:
    named = (rule for rule in rules if access.subject and rule.tool == tool and rule.pattern)
    return next(
        (rule for rule in named if fnmatchcase(spelt(access.subject), spelt(rule.pattern or ""))), None
    )


def _in_any_spelling(name: str) -> str:
    """`Code Reviewer` and `code-reviewer` start the same sub-agent, so a deny rule must cover both."""
    return "-".join(name.lower().split())
