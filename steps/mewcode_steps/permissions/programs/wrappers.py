"""Finds the commands that another command runs."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mewcode_steps.permissions.decision import shown
from mewcode_steps.permissions.programs.options import Options
from mewcode_steps.permissions.programs.variables import ASSIGNMENT, is_harmless_setting
from mewcode_steps.permissions.shell.parse import analyse
from mewcode_steps.permissions.shell.script import ShellCommand, ShellScript, Word

SHELLS = frozenset({"bash", "sh", "dash", "zsh", "ksh", "fish"})
INPUT = Word("{}", known=False)
"""The names that xargs or find will fill in."""

# Each has its options, and how many operands come before the command.
TRANSPARENT = {
    "timeout": (Options("-k= -s= -v --kill-after= --signal= --foreground --preserve-status"), 1),
    "nice": (Options("-n= -NUMBER --adjustment="), 0),
    "time": (Options("-p"), 0),
    "command": (Options("-p"), 0),
    "builtin": (Options(""), 0),
    "stdbuf": (Options("-i= -o= -e="), 0),
    "env": (Options(""), 0),
    "xargs": (Options("-0rtx -n= -L= -P= -d= -I= -s= --null --no-run-if-empty --max-args="), 0),
}
RUNNERS = r"sudo|doas|su|exec|nohup|setsid|ionice|watch|strace|ltrace|busybox|caffeinate|parallel|npx|uvx"
RUNNERS_AFTER_OPERAND = r"flock|chroot|taskset|chrt|g?timeout"
RUNNING_SUBCOMMANDS = r"(uv|poetry|pipenv|pdm|hatch|conda|micromamba|pipx) run|(npm|pnpm|yarn|bundle) exec"


@dataclass(frozen=True)
class Wrapping:
    inner: Sequence[ShellCommand]
    transparent: bool = False
    """The wrapper itself needs no permission."""
    guessed: bool = False
    """`inner` holds the places where the command might begin, for the checks that forbid."""


def unwrap(command: ShellCommand, script: ShellScript) -> Wrapping | None:
    """Adds to `script` the redirections and doubts that it finds on the way."""
    name, arguments = command.name, command.arguments
    if command.assignments:
        return _with_settings(command, command.words, command.assignments)
    if name in SHELLS:
        return _shell(command, script)
    if name in ("eval", "trap", "alias"):
        script.doubt(f"what {name} runs")
        code = " ".join(word.text for word in (arguments if name == "eval" else arguments[:1]))
        return Wrapping(_nested(code, command, script))
    if name == "find":
        return Wrapping(inner) if (inner := list(_find_actions(command))) else None
    if name == "command" and command.expanded[1:2] in (["-v"], ["-V"]):
        return None
    if name in TRANSPARENT and (wrapping := _transparent(command)):
        return wrapping
    if name in TRANSPARENT or re.fullmatch(f"{RUNNERS}|{RUNNERS_AFTER_OPERAND}", name):
        skip = 1 if re.fullmatch(RUNNERS_AFTER_OPERAND, name) else 0
        return _guess(command, (*arguments, INPUT) if name == "xargs" else arguments, skip, script)
    if arguments and re.fullmatch(RUNNING_SUBCOMMANDS, f"{name} {arguments[0].text}"):
        return _guess(command, arguments[1:], 0, script)
    return None


def _inner(command: ShellCommand, words: Sequence[Word]) -> ShellCommand:
    return replace(command, words=tuple(words), assignments=0)


def _with_settings(command: ShellCommand, words: Sequence[Word], count: int) -> Wrapping | None:
    if count == len(words):
        return None
    return Wrapping([_inner(command, words[count:])], all(map(is_harmless_setting, words[:count])))


def _transparent(command: ShellCommand) -> Wrapping | None:
    options, skip = TRANSPARENT[command.name]
    parsed = options.parse(command.arguments, stop_at_operand=True)
    if not parsed or len(parsed.operands) <= skip or not all(word.known for word in parsed.operands[:skip]):
        return None
    words = parsed.operands[skip:]
    if command.name in ("env", "time") and re.match(ASSIGNMENT, words[0].text):
        count = next((index for index, word in enumerate(words) if "=" not in word.text), len(words))
        inner = replace(command, words=tuple(words), assignments=count)
        return Wrapping([inner], command.is_standard) if count < len(words) else None
    if words[0].text.startswith("-") or words[0].text in ("!", "{"):
        return None
    if command.name == "xargs":
        markers = parsed.values("-I")
        words = _filled_in(words, markers[-1]) if markers else words
        words = words if markers and not parsed.has("-L", "-n", "--max-args") else [*words, INPUT]
    return Wrapping([_inner(command, words)], command.is_standard)


def _filled_in(words: Sequence[Word], marker: str) -> list[Word]:
    return [replace(word, known=False) if marker in word.text else word for word in words]


def _find_actions(command: ShellCommand) -> Iterator[ShellCommand]:
    texts = command.expanded
    for start, text in enumerate(texts):
        if text in ("-exec", "-execdir", "-ok", "-okdir"):
            ends = (
                i for i in range(start, len(texts)) if texts[i] == ";" or texts[i - 1 : i + 1] == ["{}", "+"]
            )
            if words := _filled_in(command.words[start + 1 : next(ends, None)], "{}"):
                yield replace(_inner(command, words), directory=None if "dir" in text else command.directory)


def _shell(command: ShellCommand, script: ShellScript) -> Wrapping | None:
    texts = command.expanded
    position = 1
    while position < len(texts) and texts[position].startswith(("-", "+")):
        position += 2 if re.fullmatch(r"[-+][a-zA-Z]*[oO]|--rcfile|--init-file", texts[position]) else 1
    flags, operands = " ".join(texts[1:position]), command.words[position:]
    letters = "".join(re.findall(r"(?:^| )-([a-zA-Z]+)", flags))
    if "c" not in letters or not operands:
        from_input = not operands or "s" in letters or operands[0].text.startswith("/dev/")
        if from_input and flags not in ("--version", "--help"):
            script.doubt(f"the commands that {command.name} reads from its input")
            return Wrapping(_nested(command.stdin.text, command, script)) if command.stdin else None
        return None
    code = operands[0]
    if not code.known:
        script.doubt(f"the commands in {shown(code.text)}")
    # Other shells read some syntax differently: in dash, `a &>f b` runs b.
    same_syntax = command.name == "bash" or not re.search(r"&>|\$'|\[\[|\{.*[,.].*\}", code.text)
    if not same_syntax:
        script.doubt(f"what {command.name} makes of Bash's own syntax")
    plain = re.fullmatch(r"( ?-[ceux]+| ?-[ceux]*o pipefail)+", flags) and command.name in ("bash", "sh")
    transparent = bool(plain) and command.is_standard and len(operands) == 1 and command.stdin is None
    return Wrapping(_nested(code.text, command, script), transparent)


def _nested(code: str, command: ShellCommand, script: ShellScript) -> list[ShellCommand]:
    return analyse(code, command.directory, ShellScript([], script.redirects, script.doubts)).commands


def _guess(command: ShellCommand, words: Sequence[Word], skip: int, script: ShellScript) -> Wrapping:
    """The options are not known, so any word after one may be its value or the command."""
    inner: list[ShellCommand] = []
    for index, word in enumerate(words):
        if word.text.startswith(("-C", "--chdir", "--dir")):
            command = replace(command, directory=None)
        if word.text.startswith("-") or re.match(ASSIGNMENT, word.text):
            if re.match(r"-S.|--(split-string|command)=", word.text):
                script.doubt(shown(word.text))
            continue
        if " " in word.text and not os.path.exists(word.text):
            inner += _nested(" ".join(rest.text for rest in words[index:]), command, script)
        inner.append(_inner(command, words[index:]))
        if index == 0 or not words[index - 1].text.startswith("-"):
            if not skip:
                break
            skip -= 1
    return Wrapping(inner, guessed=True)
