"""Splits arguments as getopt does, accepting only the options that are listed, spelt in full."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from mewcode_steps.permissions.shell.script import Word


@dataclass
class Parsed:
    options: list[tuple[str, str]] = field(default_factory=list)
    operands: list[Word] = field(default_factory=list)
    files: list[Word] = field(default_factory=list)
    """The values of options that name a file to read."""
    after_dashes: int | None = None
    """Where in `operands` a `--` stood."""

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]


@dataclass(frozen=True)
class Options:
    spec: str
    """Like `-abc -n= --all -NUMBER`. After a name, `=` takes a value, `<` a file, and `?` a value only
    if it is attached."""

    @cached_property
    def kinds(self) -> dict[str, str]:
        kinds = {}
        for entry in self.spec.split():
            name = entry.rstrip("=<?")
            names = [name] if name.startswith("--") or name == "-NUMBER" else [f"-{c}" for c in name[1:]]
            kinds.update(dict.fromkeys(names, entry[len(name) :]))
        return kinds

    def parse(self, words: Sequence[Word], *, stop_at_operand: bool = False) -> Parsed | None:
        """None if an option is not listed, or a word's value is unknown and so might be any option."""
        parsed, pending = Parsed(), list(reversed(words))
        while pending:
            word = pending.pop()
            if not word.known:
                return None
            if word.text == "--":
                parsed.after_dashes = len(parsed.operands)
                break
            if word.text == "-" or not word.text.startswith("-"):
                parsed.operands.append(word)
                if stop_at_operand:
                    break
            elif not self._option(word.text, pending, parsed):
                return None
        parsed.operands += reversed(pending)
        return parsed if stop_at_operand or all(word.known for word in pending) else None

    def _option(self, text: str, pending: list[Word], parsed: Parsed) -> bool:
        if "-NUMBER" in self.kinds and re.fullmatch(r"-\d+", text):
            return True
        attached: str | None
        if text.startswith("--"):
            name, equals, rest = text.partition("=")
            attached = rest if equals else None
        else:
            while len(text) > 2 and self.kinds.get(text[:2]) == "":
                parsed.options.append((text[:2], ""))
                text = "-" + text[2:]
            name, attached = text[:2], text[2:] or None
        kind = self.kinds.get(name)
        if kind is None or (kind == "" and attached is not None):
            return False
        if attached is None and kind in ("=", "<"):
            if not pending or not pending[-1].known:
                return False
            attached = pending.pop().text
            # In a version of the program where this option takes no value, that would be an option.
            if re.match(r"-[-A-Za-z]", attached) and name not in ("-e", "--regexp"):
                return False
        parsed.options.append((name, attached or ""))
        if kind == "<":
            parsed.files += [Word(attached or ""), Word((attached or "").lstrip("="))]
        return True
