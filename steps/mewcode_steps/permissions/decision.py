"""What a decision is made from, and what it says."""

from dataclasses import dataclass
from typing import Literal

from mewcode.config.rules import Rule
from mewcode_steps.agent.permissions import Policy

Verdict = Literal["allow", "ask", "deny"]


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    layer: str
    """plan, read-only, dangerous, protected, boundary, rule, shell or mode."""
    reason: str


@dataclass(frozen=True)
class PartDecision(Decision):
    """The decision on one part of a call."""

    remedy: str | None = None
    """The narrowest allow rule that would answer this question, if there is one."""


def strictest(findings: list[PartDecision]) -> Decision:
    """Any deny wins, and allow needs all. Questions that no rule can answer come first."""
    chosen = min(
        findings,
        key=lambda finding: (
            ("deny", "ask", "allow").index(finding.verdict),
            finding.remedy is not None,
            finding.layer == "read-only",
        ),
    )
    return Decision(chosen.verdict, chosen.layer, chosen.reason)


def shown(text: object) -> str:
    """A path or command as part of a one-line sentence."""
    line = "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text)[:161])
    return f"`{line[:160]}...`" if len(line) > 160 else f"`{line}`"


def cited(rule: Rule) -> str:
    return f"{shown(rule)} in {rule.source}" if rule.source else shown(rule)


def denied_by(rule: Rule, subject: str) -> PartDecision:
    return PartDecision("deny", "rule", f"The deny rule {cited(rule)} forbids {subject}, so do without it.")


def allowed_by(rule: Rule) -> PartDecision:
    return PartDecision("allow", "rule", f"The rule {cited(rule)} allows it.")


def allowed_by_mode(policy: Policy) -> PartDecision:
    return PartDecision("allow", "mode", f"The {policy.mode} mode allows it.")


def refused_in_plan(subject: str) -> PartDecision:
    return PartDecision(
        "deny", "plan", f"Plan mode only reads, and {subject}; use the reading tools and describe any change."
    )


def needs_approval(subject: str, rule: str, layer: str = "mode") -> PartDecision:
    return PartDecision("ask", layer, f"{subject} needs approval or the allow rule {shown(rule)}.", rule)
