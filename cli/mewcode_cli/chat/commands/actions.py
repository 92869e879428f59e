"""Reads a command's arguments: the action that it names, flags and words."""

import re
import shlex
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field

from mewcode.base.errors import UsageError, suggest
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.registry import Command

Words = Iterable[tuple[str, str]]
Flags = Mapping[str, str]
"""Each with its description. One that takes a value is written with it, as in `--base REF`."""


@dataclass(frozen=True)
class Action:
    """The second word of a command, as in `/memory add`."""

    name: str
    description: str
    run: Callable[[Chat, str], Awaitable[str | None]]
    usage: str = ""
    """Unless it starts with a bracket, the action needs arguments. Without one, it takes none."""
    only_reads: bool = False
    complete: Callable[[Chat, str], Words] = lambda chat, typed: ()
    flags: Flags = field(default_factory=dict)


def with_actions(name: str, description: str, *actions: Action) -> Command:
    """The first action is the one that the bare command takes."""
    by_name = {action.name: action for action in actions}

    def chosen(arguments: str) -> tuple[Action | None, str]:
        word, rest = first_word(arguments)
        return by_name.get(word.lower()) if word else actions[0], rest

    async def run(chat: Chat, arguments: str) -> str | None:
        action, rest = chosen(arguments)
        if action is None:
            word = first_word(arguments)[0]
            raise UsageError(f"/{name} has no action '{word[:80]}'. {suggest(word, by_name)}")
        if (rest and not action.usage) or (not rest and action.usage[:1] not in "["):
            raise UsageError(f"Write it as: /{name} {action.name} {action.usage}".strip())
        return await action.run(chat, rest)

    def only_reads(arguments: str) -> bool:
        action = chosen(arguments)[0]
        # A mistake is best reported at once.
        return action is None or action.only_reads

    def complete(chat: Chat, typed: str) -> Words:
        if not words_before(typed):
            return [(action.name, action.description) for action in actions]
        word, _, rest = typed.lstrip().partition(" ")
        if (action := by_name.get(word.lower())) is None:
            return ()
        return flag_words(action.flags, rest) or action.complete(chat, rest)

    details = []
    for action in actions:
        details.append((f"{action.name} {action.usage}".strip(), action.description))
        details += [(f"{action.name} {flag}", meaning) for flag, meaning in action.flags.items()]
    usage = f"[{'|'.join(by_name)}]"
    return Command(name, description, run, usage, (), only_reads, complete, details=details)


def first_word(text: str) -> tuple[str, str]:
    word, *rest = text.split(maxsplit=1) or [""]
    return word, "".join(rest).strip()


def words_before(typed: str) -> list[str]:
    """Those before the one that is being typed."""
    return f"{typed}_".split()[:-1]


def last_word(typed: str) -> str:
    return f"{typed}_".split()[-1][:-1]


def flag_words(flags: Flags, typed: str) -> list[tuple[str, str]]:
    is_flag = last_word(typed).startswith("-")
    return [(flag.split()[0], meaning) for flag, meaning in flags.items()] if is_flag else []


def split_words(text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:
        raise UsageError(
            "A quote is never closed. Put a value with spaces or a ' in double quotes."
        ) from None


def take_flags(arguments: str, flags: Flags) -> tuple[dict[str, str], str]:
    """The flags at the start, by name, and the free text after them exactly as it was typed."""
    found: dict[str, str] = {}
    while re.match(r"--\w", arguments):
        word, arguments = first_word(arguments)
        name, value = _flag(word, flags)
        if value is None:
            value, arguments = first_word(arguments)
        found[name] = _given(name, value)
    return found, arguments


def flags_and_words(arguments: str, flags: Flags) -> tuple[dict[str, str], list[str]]:
    """For arguments without free text, where quotes group words and a flag may stand anywhere."""
    found, others, words = {}, [], iter(split_words(arguments))
    for word in words:
        if word.startswith("--"):
            name, value = _flag(word, flags)
            found[name] = _given(name, next(words, "") if value is None else value)
        else:
            others.append(word)
    return found, others


def _flag(word: str, flags: Flags) -> tuple[str, str | None]:
    """Its name and value, which is None if it is the next word."""
    takes_value = {flag.split()[0]: " " in flag for flag in flags}
    flag, equals, value = word.partition("=")
    if flag not in takes_value:
        raise UsageError(f"There is no option {flag[:80]}. {suggest(flag, takes_value)}".strip())
    if equals and not takes_value[flag]:
        raise UsageError(f"{flag} takes no value.")
    return flag[2:], value if equals else None if takes_value[flag] else "yes"


def _given(name: str, value: str) -> str:
    if not value:
        raise UsageError(f"--{name} needs a value.")
    return value
