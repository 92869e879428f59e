"""The permission decision. It looks at files to resolve links and patterns, and runs nothing."""

import glob
import os
import shlex
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from mewcode.base.hosts import covers, spelt
from mewcode.config.rules import UNSANDBOXED, Rule, parse_rule
from mewcode_steps.agent.permissions import Policy
from mewcode_steps.agent.tool import Access
from mewcode_steps.permissions.decision import (
    Decision,
    PartDecision,
    allowed_by,
    allowed_by_mode,
    cited,
    denied_by,
    needs_approval,
    refused_in_plan,
    shown,
    strictest,
)
from mewcode_steps.permissions.path_patterns import below
from mewcode_steps.permissions.paths import READING_PASSES, PathPlace, paths_of, tool_rule
from mewcode_steps.permissions.prefixes import prefix_of

__all__ = ["Decision", "Policy", "decide", "exact_rules", "may_read"]

LEAVES = "It runs outside the sandbox, with your files, credentials and network."


def decide(policy: Policy, tool: str, read_only: bool, access: Access) -> Decision:
    return strictest(_findings(policy, tool, read_only, access))


def may_read(policy: Policy, path: Path) -> bool:
    """Whether a walk, once allowed, may show this file: no rule guards it, and no link leads out to it."""
    paths, place = paths_of(policy), PathPlace.of(path)
    if paths.denial(place, writing=False):
        return False
    if policy.ask and paths_of(replace(policy, deny=policy.ask)).denial(place, writing=False):
        return False
    if paths.inside(place) or paths.grant(place, writing=False):
        return True
    # A walk that began outside the workspace was approved by a person.
    return all(below(place.given, top) is None for top in paths.tops) and not os.path.islink(path)


def exact_rules(policy: Policy, tool: str, access: Access, *, prefixes: bool = False) -> list[str]:
    """The narrowest allow rules that let this call pass. Empty if none can, or none is needed.

    With `prefixes`, a well-known command's rule takes any arguments.
    """
    read_only = bool(access.reads) and not access.writes and access.command is None
    findings = _findings(policy, tool, read_only, access)
    texts = list(dict.fromkeys(finding.remedy for finding in findings if finding.remedy))
    if prefixes:
        texts = list(dict.fromkeys(map(_with_prefix, texts)))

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


def _with_prefix(rule: str) -> str:
    tool, _, pattern = rule[:-1].partition("(")
    if tool not in ("Bash", UNSANDBOXED):
        return rule
    prefix = prefix_of(shlex.split(pattern), unsandboxed=tool == UNSANDBOXED)
    return f"{tool}({prefix} *)" if prefix else rule


def _findings(policy: Policy, tool: str, read_only: bool, access: Access) -> list[PartDecision]:
    judge = _outside if access.unsandboxed and policy.sandboxed else _inside
    findings = judge(policy, tool, read_only, access)
    # An ask rule covers what it would as a deny rule.
    for rule in policy.ask:
        matched = judge(replace(policy, deny=(rule,), allow=()), tool, read_only, access)
        if any(each.layer == "rule" and each.verdict != "allow" for each in matched):
            return [*findings, PartDecision("ask", "rule", f"The rule {cited(rule)} says to ask.")]
    return findings


def _outside(policy: Policy, tool: str, read_only: bool, access: Access) -> list[PartDecision]:
    """No mode lets a command out of the sandbox, nor any rule but one for `Unsandboxed`."""
    if policy.confinement or policy.mode == "plan":
        why = policy.confinement or "plan mode only reads"
        return [PartDecision("deny", "sandbox", f"No command may leave the sandbox, as {why}. Do without.")]

    def for_bash(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
        return tuple(replace(rule, tool="Bash") for rule in rules if rule.tool == UNSANDBOXED)

    allow, deny = for_bash(policy.allow), (*policy.deny, *for_bash(policy.deny))
    open_air = replace(
        policy, mode="default", sandboxed=False, checks=frozenset(), allow=allow, deny=deny, is_outside=True
    )
    findings = _inside(open_air, tool, read_only, access)
    if all(each.layer == "read-only" for each in findings):
        return [PartDecision("ask", "sandbox", LEAVES)]

    def reworded(finding: PartDecision) -> PartDecision:
        if finding.verdict == "allow" and finding.layer != "read-only":
            return replace(finding, layer="sandbox", reason=f"{LEAVES} You allowed commands like it.")
        if finding.verdict == "ask" and finding.remedy and finding.remedy.startswith("Bash("):
            return PartDecision("ask", "sandbox", LEAVES, UNSANDBOXED + finding.remedy.removeprefix("Bash"))
        if finding.verdict == "ask":
            reason = finding.reason.replace(f" or the allow rule {shown(finding.remedy)}", "")
            return PartDecision("ask", finding.layer, f"{LEAVES} {reason}")
        return finding

    return list(map(reworded, findings))


def _inside(policy: Policy, tool: str, read_only: bool, access: Access) -> list[PartDecision]:
    if rule := tool_rule(policy.deny, tool):
        return [denied_by(rule, f"the tool {tool}")]
    if access.server:
        return [_judge_server(policy, tool, *access.server)]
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

        findings += judge_script(paths, access.command, access.directory)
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


def _judge_server(policy: Policy, tool: str, host: str, port: int) -> PartDecision:
    """No mode allows it, as an address can carry anything that the agent has read."""

    def naming(rules: tuple[Rule, ...]) -> Rule | None:
        own = (rule for rule in rules if rule.tool == tool)
        return next((rule for rule in own if covers(rule.pattern or "*", host, port)), None)

    if rule := naming(policy.deny):
        return denied_by(rule, shown(host))
    if rule := naming(policy.allow):
        return allowed_by(rule)
    named = spelt(host) + ("" if port in (80, 443) else f":{port}")
    return needs_approval(f"Reading from {shown(named)}", f"{tool}({named})")


def _subject_rule(
    rules: tuple[Rule, ...], tool: str, access: Access, spelling: Callable[[str], str] = str
) -> Rule | None:
    named = (rule for rule in rules if access.subject and rule.tool == tool and rule.pattern)
    return next(
        (rule for rule in named if fnmatchcase(spelling(access.subject), spelling(rule.pattern or ""))), None
    )


def _in_any_spelling(name: str) -> str:
    """`Code Reviewer` and `code-reviewer` start the same sub-agent, so a deny rule must cover both."""
    return "-".join(name.lower().split())
