"""Judges a path: deny rules, protected files, the boundary, allow rules and the mode."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from mewcode.config.rules import PATH_TOOLS, READING_TOOLS, WRITING_TOOLS, Rule, literal_path
from mewcode_steps.agent.permissions import Policy
from mewcode_steps.permissions.decision import (
    PartDecision,
    allowed_by,
    allowed_by_mode,
    denied_by,
    needs_approval,
    refused_in_plan,
    shown,
)
from mewcode_steps.permissions.path_patterns import PathPattern, below, folded, is_absolute

PROTECTED_NAMES = frozenset({".git", ".mewcode"})
GIT_SETTINGS = ("~/.gitconfig", "~/.config/git", "/etc/gitconfig")
READING_PASSES = PartDecision("allow", "read-only", "It only reads.")


@dataclass(frozen=True)
class PathPlace:
    given: str
    real: str

    @staticmethod
    def of(path: str | os.PathLike[str]) -> "PathPlace":
        text = os.fspath(path)
        given = "/" + os.path.normpath(text).lstrip("/")
        # These links mean something else in the process that will open them.
        if given.startswith(("/proc/self/", "/proc/thread-self/", "/dev/fd/")):
            return PathPlace(given, given)
        real = os.path.realpath(text)
        # After a loop of links, realpath drops `..` by name and resolves no further.
        return PathPlace(given, os.path.realpath(real) if ".." in text else real)

    @property
    def spellings(self) -> tuple[str, ...]:
        return (self.real,) if self.given == self.real else (self.given, self.real)


class Paths:
    """A policy with its folders resolved and its path patterns compiled."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.root, self.scratch, self.home = map(PathPlace.of, (policy.root, policy.scratch, policy.home))
        self.tops = (*self.root.spellings, *self.scratch.spellings)
        deny_tops = (*self.tops, *PathPlace.of(policy.directory).spellings)
        self.denials = [
            (rule, PathPattern(rule.pattern, deny_tops, denying=True))
            for rule in policy.deny
            if rule.pattern and rule.tool != "Bash"
        ]
        self.grants = [
            (rule, PathPattern(rule.pattern, self.root.spellings, denying=False))
            for rule in policy.allow
            if rule.pattern and rule.tool != "Bash"
        ]
        self.holds_home = bool(below(self.home.real, self.root.real))

    def inside(self, place: PathPlace) -> bool:
        if below(place.real, self.scratch.real) is not None:
            return True
        if self.holds_home and self._in_home(place.real):
            return False
        return below(place.real, self.root.real) is not None

    def has_denials(self, *, writing: bool) -> bool:
        return any(rule.tool in (PATH_TOOLS if writing else READING_TOOLS) for rule, _ in self.denials)

    def denial(self, place: PathPlace, *, writing: bool, tool: str = "") -> Rule | None:
        covering = PATH_TOOLS if writing else READING_TOOLS
        for rule, pattern in self.denials:
            if (rule.tool in covering or rule.tool == tool) and any(map(pattern.matches, place.spellings)):
                return rule
        return None

    def grant(self, place: PathPlace, *, writing: bool, tool: str = "") -> Rule | None:
        """Goes by the resolved path, so that a link cannot borrow a rule for the place it lies in."""
        covering = WRITING_TOOLS if writing else PATH_TOOLS
        inside = self.inside(place)
        for rule, pattern in self.grants:
            applies = (rule.tool in covering or rule.tool == tool) and (
                inside or is_absolute(rule.pattern or "")
            )
            if applies and pattern.matches(place.real):
                return rule
        return None

    def protected(self, place: PathPlace, *, with_contents: bool = False) -> bool:
        """Whether it is MewCode's or git's own, or, `with_contents`, a folder that holds such a file."""
        for path in place.spellings:
            rests = [rest for top in self.tops if (rest := below(path, top)) is not None]
            if self._in_home(path) or PROTECTED_NAMES & {
                *folded(min(rests, key=len, default=path)).split("/")
            }:
                return True
        real = folded(place.real)
        for target in map(folded, self._protected_targets()):
            if below(real, target) is not None or (with_contents and below(target, real) is not None):
                return True
        return with_contents and below(folded(self.home.real), real) is not None

    def _in_home(self, path: str) -> bool:
        homes = self.home.spellings
        if any(below(path, top) is not None and below(top, home) for top in self.tops for home in homes):
            return False
        return any(below(folded(path), folded(home)) is not None for home in homes)

    def _protected_targets(self) -> Iterator[str]:
        """Where the settings and hooks really are, since any of them may be a link."""
        for path in GIT_SETTINGS:
            yield os.path.realpath(os.path.expanduser(path))
        yield from map(os.path.realpath, self.policy.settings_files)
        for top in {self.root.real, os.fspath(self.policy.directory)}:
            for name in (".mewcode", ".mewcode/workflows", ".git", ".git/hooks"):
                folder = os.path.join(top, name)
                if os.path.lexists(folder):
                    yield os.path.realpath(folder)
                    with suppress(OSError), os.scandir(folder) as entries:
                        yield from [os.path.realpath(entry) for entry in entries if entry.is_symlink()]

    def name(self, place: PathPlace) -> str:
        return shown(below(place.given, self.root.given) or place.given)

    def exact_rule(self, place: PathPlace, *, writing: bool) -> str:
        rest = below(place.real, self.root.real) if self.inside(place) else None
        return f"{'EditFile' if writing else 'ReadFile'}({literal_path(f'./{rest}' if rest else place.real)})"

    def outside(self, place: PathPlace, *, writing: bool) -> PartDecision:
        subject = f"{'Changing' if writing else 'Reading'} {shown(place.real)}, outside the workspace,"
        return needs_approval(subject, self.exact_rule(place, writing=writing), "boundary")

    def judge_read(self, place: PathPlace, tool: str) -> PartDecision:
        if rule := self.denial(place, writing=False, tool=tool):
            return denied_by(rule, f"reading {self.name(place)}")
        if self.inside(place):
            return READING_PASSES
        rule = self.grant(place, writing=False, tool=tool)
        return allowed_by(rule) if rule else self.outside(place, writing=False)

    def judge_write(self, place: PathPlace, tool: str) -> PartDecision:
        if rule := self.denial(place, writing=True, tool=tool):
            return denied_by(rule, f"changing {self.name(place)}")
        if self.policy.mode == "plan":
            return refused_in_plan(f"this would change {self.name(place)}")
        if self.protected(place):
            return asks_for_protected(f"Changing {self.name(place)}")
        if rule := self.grant(place, writing=True, tool=tool):
            return allowed_by(rule)
        if not self.inside(place):
            return self.outside(place, writing=True)
        if rule := tool_rule(self.policy.allow, tool):
            return allowed_by(rule)
        if self.policy.mode == "default":
            return needs_approval(f"Changing {self.name(place)}", self.exact_rule(place, writing=True))
        return allowed_by_mode(self.policy)


def asks_for_protected(subject: str) -> PartDecision:
    return PartDecision(
        "ask",
        "protected",
        f"{subject} could alter MewCode's settings or git's hooks and config, "
        "which only a person can approve, whatever the mode and the rules.",
    )


def tool_rule(rules: tuple[Rule, ...], tool: str) -> Rule | None:
    """The first rule that covers every call of the tool."""
    return next((rule for rule in rules if rule.pattern is None and fnmatchcase(tool, rule.tool)), None)


@lru_cache(maxsize=64)
def paths_of(policy: Policy) -> Paths:
    return Paths(policy)
