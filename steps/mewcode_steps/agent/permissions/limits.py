"""What narrows an agent beyond its phase's options: a role, or being another agent's child."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from mewcode.config.rules import Rule
from mewcode_steps.agent.permissions.decision import Mode

_NARROW_TO_WIDE: tuple[Mode, ...] = ("plan", "default", "acceptEdits", "bypass")
# They only lead to other tools, which are judged by their own names.
_GATEWAYS = ("ToolSearch", "CallTool")


@dataclass(frozen=True)
class Limits:
    """Limits can only take away."""

    mode: Mode | None = None
    tools: tuple[str, ...] | None = None
    """Names, which may have wildcards."""
    deny: tuple[Rule, ...] = ()

    def allows(self, tool: str) -> bool:
        if any(rule.pattern is None and fnmatchcase(tool, rule.tool) for rule in self.deny):
            return False
        return self.tools is None or tool in _GATEWAYS or any(fnmatchcase(tool, each) for each in self.tools)

    def narrowed(self, mode: Mode) -> Mode:
        return min(mode, self.mode or mode, key=_NARROW_TO_WIDE.index)
