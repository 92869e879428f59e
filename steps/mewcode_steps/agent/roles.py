"""What an agent takes from a definition. It is journaled, so that an edit changes no work in progress."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from mewcode.config.rules import parse_rule
from mewcode_steps.agent.permissions import Limits, Mode
from mewcode_steps.models.protocol import Effort


@dataclass(frozen=True)
class Role:
    name: str = ""
    system: str = ""
    model: str | None = None
    mode: Mode | None = None
    tools: Sequence[str] | None = None
    deny: Sequence[str] = ()
    max_turns: int | None = None
    effort: Effort | None = None
    skills: Sequence[str] = ()

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    def limits(self) -> Limits:
        # Patterns among the tools are held by `Skills`, which reads them as it reads a skill's.
        tools = None if self.tools is None else tuple(each.partition("(")[0] for each in self.tools)
        deny = tuple(parse_rule(rule, f"the definition of {self.name}") for rule in self.deny)
        return Limits(self.mode, tools, deny)
