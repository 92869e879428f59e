"""Matches commands against the patterns of Bash rules."""

import os
import re
from dataclasses import replace
from functools import lru_cache

from mewcode.config.rules import Rule, Wildcard, command_words
from mewcode_steps.permissions.programs.git import split_git
from mewcode_steps.permissions.shell.script import ShellCommand

GAP = "\0"
"""Stands between words, since no word can hold it."""


class CommandPattern:
    def __init__(self, pattern: str) -> None:
        words = command_words(pattern)
        self.words = ["".join(part if isinstance(part, str) else "*" for part in word) for word in words]
        self.is_exact = all(isinstance(part, str) for word in words for part in word)
        # A final ` *` also matches no arguments at all.
        self.is_open = len(words) > 1 and words[-1] == (Wildcard.ACROSS_WORDS,)
        self.parts = [part for word in (words[:-1] if self.is_open else words) for part in (GAP, *word)][1:]
        wild = (index for index, part in enumerate(self.parts) if not isinstance(part, str))
        self.start = "".join(map(str, self.parts[: next(wild, None)]))

    def matches(self, words: list[str]) -> bool:
        """Tracks every position in the pattern at once, so many wildcards cannot make it slow."""
        text, end = GAP.join(words), len(self.parts)
        if not text.startswith(self.start):
            return False
        positions = self._with_empty_wildcards({len(self.start)})
        for char in text[len(self.start) :]:
            if not positions or (self.is_open and char == GAP and end in positions):
                break
            following = set()
            for position in positions - {end}:
                part = self.parts[position]
                if part is Wildcard.ACROSS_WORDS or (part is Wildcard.WITHIN_WORD and char != GAP):
                    following.add(position)
                elif part == char:
                    following.add(position + 1)
            positions = self._with_empty_wildcards(following)
        return end in positions

    def _with_empty_wildcards(self, positions: set[int]) -> set[int]:
        for position in sorted(positions):
            while position < len(self.parts) and isinstance(self.parts[position], Wildcard):
                position += 1
                positions.add(position)
        return positions

    def could_follow(self, words: list[str]) -> bool:
        """Whether a command that starts with these words might match."""
        text = "".join(word + GAP for word in words)
        has_inner_wildcard = len(self.start) < len(self.parts)
        return self.start.startswith(text) or text.startswith(
            self.start + ("" if has_inner_wildcard else GAP)
        )


@lru_cache(maxsize=1024)
def pattern_of(text: str) -> CommandPattern:
    return CommandPattern(text)


def command_rules(rules: tuple[Rule, ...]) -> list[Rule]:
    return [rule for rule in rules if rule.tool == "Bash" and rule.pattern]


def allowing(rules: list[Rule], command: ShellCommand) -> list[Rule]:
    return [
        rule
        for rule in rules
        if any(
            each.matches(words) for each in _readings(rule) for words in (command.written, command.expanded)
        )
    ]


def _disguises(command: ShellCommand) -> list[ShellCommand]:
    """The command as it is, without its program's folder, and without git's leading options."""
    if command.assignments:
        return [command]
    program = replace(command.words[0], text=os.path.basename(command.words[0].text).lower(), pattern=None)
    forms = [command, replace(command, words=(program, *command.arguments))]
    if program.text == "git":
        forms.append(replace(command, words=(program, *split_git(command.arguments).words)))
    return forms


def _readings(rule: Rule) -> list[CommandPattern]:
    """Other tools spell `rm *` as `rm:*`; `npm run test:*` also covers `npm run test:unit`."""
    text = rule.pattern or ""
    return [pattern_of(text), pattern_of(re.sub(r"(?<!\\):\*$", " *", text))]


def denying(rules: list[Rule], command: ShellCommand) -> Rule | None:
    spellings = [words for form in _disguises(command) for words in (form.written, form.expanded)]
    return next(
        (rule for rule in rules if any(p.matches(w) for p in _readings(rule) for w in spellings)), None
    )


def possibly_denying(rules: list[Rule], command: ShellCommand) -> Rule | None:
    """A rule that might match once the command's unknown words have their values."""
    for form in _disguises(command):
        first = next((index for index, word in enumerate(form.words) if not word.known), None)
        if first is not None and not form.assignments:
            for rule in rules:
                if any(pattern.could_follow(form.expanded[:first]) for pattern in _readings(rule)):
                    return rule
    return None
