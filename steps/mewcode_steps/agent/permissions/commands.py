"""Judges a shell script."""

from mewcode_steps.agent.permissions.decision import Finding, allowed_by_mode, refused_in_plan
from mewcode_steps.agent.permissions.paths import Paths


def judge_script(paths: Paths, text: str) -> list[Finding]:
    if paths.policy.mode == "plan":
        return [refused_in_plan("this command may change things")]
    if paths.policy.mode == "bypass" and not paths.policy.deny:
        return [allowed_by_mode(paths.policy)]
    return [Finding("ask", "shell", "This command needs approval.")]
