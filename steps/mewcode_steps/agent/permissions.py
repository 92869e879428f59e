"""What an agent may do, as the rest of it sees that. The package `permissions` makes the decisions."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from mewcode.config.rules import Rule

Mode = Literal["default", "acceptEdits", "plan", "bypass"]
_NARROW_TO_WIDE: tuple[Mode, ...] = ("plan", "default", "acceptEdits", "bypass")
# They only lead to other tools, which are judged by their own names.
_GATEWAYS = ("ToolSearch", "CallTool")


@dataclass(frozen=True)
class Policy:
    mode: Mode
    allow: tuple[Rule, ...]
    deny: tuple[Rule, ...]
    root: Path
    """The top of the workspace."""
    directory: Path
    """Where commands run."""
    scratch: Path
    """The run's temporary folder."""
    home: Path
    """MEWCODE_HOME. `root` and `scratch` may lie inside it."""
    sandboxed: bool = False
    """Whether commands can write only to the workspace and `scratch`; in plan mode, only to `scratch`."""
    network: bool = False
    run_code: bool = True
    """False lets only commands that read pass, whatever the mode and the rules."""
    checks: frozenset[str] = frozenset()
    """Scripts that the phase allows, exactly as they are written."""
    programs: tuple[Path, ...] = ()
    """The project's folders on PATH. What they hold is the project's code, under whatever name."""
    ask: tuple[Rule, ...] = ()
    writes_elsewhere: bool = False
    """Whether `sandbox_paths` lets commands write outside the workspace."""
    confinement: str = ""
    """Why no command may leave the sandbox."""
    is_outside: bool = False
    """It judges a command that is to leave the sandbox."""
    settings_files: tuple[Path, ...] = ()
    """Other agents' files that rules come from."""

    @property
    def is_contained(self) -> bool:
        """Whether commands can harm nothing but the workspace, and send nothing anywhere."""
        return self.sandboxed and self.run_code and not (self.network or self.writes_elsewhere)

    @property
    def runs_anything(self) -> bool:
        if self.mode == "plan":
            return self.sandboxed and self.run_code and not self.network
        return self.run_code and (self.mode == "bypass" or (self.mode == "acceptEdits" and self.sandboxed))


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
