"""Judges the paths that a command or a redirection touches."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from mewcode.config.rules import WRITING_TOOLS, Rule
from mewcode_steps.permissions.command_patterns import pattern_of
from mewcode_steps.permissions.dangerous import danger_in_write
from mewcode_steps.permissions.decision import (
    PartDecision,
    allowed_by,
    allowed_by_mode,
    cited,
    denied_by,
    shown,
)
from mewcode_steps.permissions.path_patterns import PathPattern, below, folded, is_absolute
from mewcode_steps.permissions.paths import PROTECTED_NAMES, PathPlace, Paths, asks_for_protected, tool_rule
from mewcode_steps.permissions.programs.effects import Effects, Walk
from mewcode_steps.permissions.reach import CannotTell, repository_top, tracked, walked
from mewcode_steps.permissions.shell.script import PIPE, Redirect, Word

STREAMS = frozenset({"/dev/null", "/dev/stdout", "/dev/stderr", PIPE})
SOURCES = STREAMS | {"/dev/stdin", "/dev/zero", "/dev/urandom"}


@dataclass(frozen=True)
class PathJudge:
    """Yields only objections, apart from the verdict on a redirection's write."""

    paths: Paths
    directory: str | None
    bounded: bool
    """Whether the boundary applies: not where the mode lets every command run."""
    rules: Sequence[Rule] = ()
    """The allow rules that match the command."""

    def place(self, word: Word) -> PathPlace | None:
        if not word.known or (self.directory is None and not os.path.isabs(word.text)):
            return None
        return PathPlace.of(os.path.join(self.directory or "/", word.text))

    def effects(self, effects: Effects) -> Iterator[PartDecision]:
        for word in effects.reads:
            yield from self.touch(word, writing=False)
        for word in (*effects.writes, *effects.removes):
            yield from self.touch(word, writing=True, with_contents=word in effects.removes)
        for path in effects.in_revisions:
            for folder in {self.directory, self.directory and repository_top(self.directory)}:
                place = PathPlace.of(os.path.join(folder or self.paths.root.given, path))
                if rule := self.paths.denial(place, writing=False):
                    yield denied_by(rule, f"reading {shown(path)}")
        for word in effects.mentions:
            yield from self._mention(word)
        try:
            yield from self._reach(effects)
        except CannotTell:
            yield PartDecision(
                "ask",
                "rule",
                "The files that this command would reach cannot all be checked against the rules; "
                "name the files or a smaller folder, or use the Grep tool.",
            )

    def touch(self, word: Word, *, writing: bool, with_contents: bool = False) -> Iterator[PartDecision]:
        if word.known and word.text in (STREAMS if writing else SOURCES):
            return
        if (place := self.place(word)) is None:
            yield from self._unknown(word, writing=writing)
            return
        name = self.paths.name(place)
        if writing and (danger := danger_in_write(place.real)):
            yield danger
        if rule := self.paths.denial(place, writing=writing):
            yield denied_by(rule, f"{'changing' if writing else 'reading'} {name}")
        if writing and self.paths.protected(place, with_contents=with_contents):
            yield asks_for_protected(f"Changing {name}")
        if self.bounded and not self._within_reach(place, writing=writing):
            yield self.paths.outside(place, writing=writing)

    def redirect(self, redirect: Redirect, *, blanket: Rule | None) -> Iterator[PartDecision]:
        policy, target = self.paths.policy, redirect.target
        if self._is_throwaway(target):
            return
        yield from self.touch(target, writing=redirect.writing)
        if not redirect.writing or (target.known and target.text in STREAMS):
            return
        for tool in sorted(WRITING_TOOLS):
            if rule := tool_rule(policy.deny, tool):
                yield denied_by(rule, f"writing to {shown(target.text)}")
        place = self.place(target)
        if policy.mode == "plan" and self.bounded:
            if not (policy.sandboxed and place and below(place.real, self.paths.scratch.real)):
                yield self.paths.judge_write(place or PathPlace.of("/" + target.text), "Bash")
        elif not self.bounded:
            yield allowed_by_mode(policy)
        elif place:
            yield allowed_by(blanket) if blanket else self.paths.judge_write(place, "")

    def _is_throwaway(self, target: Word) -> bool:
        """A file in the sandbox's own /tmp."""
        policy, place = self.paths.policy, self.place(target)
        if not (policy.is_contained and place) or self.paths.inside(place):
            return False
        return os.path.dirname(place.real) == "/tmp" and not self.paths.denial(place, writing=True)

    def _within_reach(self, place: PathPlace, *, writing: bool) -> bool:
        if self.paths.inside(place) or self.paths.grant(place, writing=writing):
            return True
        if self.paths.policy.is_contained and not writing:
            return True
        words = [word for rule in self.rules for word in pattern_of(rule.pattern or "").words]
        named = (
            PathPattern(word, self.paths.root.spellings, denying=False) for word in words if is_absolute(word)
        )
        return any(pattern.matches(place.real) for pattern in named)

    def _unknown(self, word: Word, *, writing: bool) -> Iterator[PartDecision]:
        if writing and PROTECTED_NAMES & {*folded(word.text).split("/")}:
            yield asks_for_protected(f"Changing {shown(word.text)}")
        approved = any(pattern_of(rule.pattern or "").is_exact for rule in self.rules)
        # The sandbox hides what deny rules name.
        if self.paths.policy.is_contained and not writing:
            return
        if (self.bounded and not approved) or self.paths.has_denials(writing=writing):
            yield PartDecision(
                "ask",
                "shell",
                f"Which file {shown(word.text)} means is known only when the command runs, so it cannot be "
                "checked; write the path out.",
            )

    def _mention(self, word: Word) -> Iterator[PartDecision]:
        if len(word.text) > 1024 or "\n" in word.text:
            return
        # For a word that is partly unknown, the known part may still give it away.
        place = self.place(word) or PathPlace.of(os.path.join(self.paths.root.given, word.text))
        if rule := self.paths.denial(place, writing=False):
            yield denied_by(rule, f"commands that name {shown(word.text)}")
        if self.paths.protected(place):
            yield asks_for_protected(f"A command that names {shown(word.text)}")

    def _reach(self, effects: Effects) -> Iterator[PartDecision]:
        paths, walk = self.paths, effects.walk
        if effects.removes and paths.has_denials(writing=True):
            yield from self._first_denied(self._walk(Walk(effects.removes)), writing=True)
        if effects.tracked is not None and self.directory and paths.has_denials(writing=False):
            directory = os.path.realpath(self.directory)
            yield from self._first_denied(PathPlace(p, p) for p in tracked(directory, effects.tracked))
            # Outside a repository, `git diff` compares folders.
            top = repository_top(directory)
            places = filter(None, map(self.place, effects.reads))
            if top is None or any(below(place.real, str(top)) is None for place in places):
                walk = Walk(effects.reads[1:])
        guarded = self.bounded and walk and (walk.follows_links or paths.holds_home)
        if walk and (guarded or paths.has_denials(writing=False)):
            yield from self._first_denied(self._walk(walk))

    def _walk(self, walk: Walk) -> Iterator[PathPlace]:
        for top in filter(None, map(self.place, walk.tops)):
            if self.bounded and not self._within_reach(top, writing=False) and not self.paths.denials:
                continue
            for entry in walked(top.real, walk):
                given = top.given + entry.path[len(top.real) :]
                yield PathPlace(given, os.path.realpath(entry) if walk.follows_links else entry.path)

    def _first_denied(self, places: Iterable[PathPlace], *, writing: bool = False) -> Iterator[PartDecision]:
        for place in places:
            if rule := self.paths.denial(place, writing=writing):
                yield PartDecision(
                    "deny" if writing else "ask",
                    "rule",
                    f"This command would reach {self.paths.name(place)}, which the deny rule {cited(rule)} "
                    f"covers; name the files that you need{'' if writing else ', or use the Grep tool'}.",
                )
                return
            began_inside = any(below(place.given, top) is not None for top in self.paths.tops)
            if self.bounded and began_inside and not self._within_reach(place, writing=writing):
                yield self.paths.outside(place, writing=writing)
                return
