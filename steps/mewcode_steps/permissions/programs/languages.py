"""sed, awk, jq and find, whose arguments are programs. Only forms that cannot write or run are accepted."""

import re
from collections.abc import Sequence

from mewcode_steps.permissions.programs.effects import Effects
from mewcode_steps.permissions.programs.options import Options
from mewcode_steps.permissions.shell.script import Word

SED = Options("-nErsuz -e= --quiet --silent --regexp-extended --expression=")
AWK = Options("-Fv=")
JQ = Options("-acCejMnrRsS --raw-output --compact-output --slurp --sort-keys --tab --indent= --exit-status")

FIND_FLAGS = (
    r"[!(),]|-(a|and|o|or|not|print0?|ls|prune|quit|empty|depth|xdev|true|false|readable|writable|executable)"
)
FIND_WITH_VALUE = (
    r"-(i?(name|path|wholename|regex|lname)|regextype|x?type|(max|min)depth|size|[acm](time|min)|perm|user"
    r"|group|links|printf|newermt)"
)


def _sed_regex(delimiter: str) -> str:
    """Versions disagree on a delimiter inside brackets, so none is accepted there."""
    bracket = rf"\[\^?+\]?+(?:\[:\w+:\]|\[(?![:.=])|[^\]\[\n{delimiter}])*+\]"
    return rf"(?:\\[^\nc]|{bracket}|[^\\\[\n{delimiter}])*+"


def _sed_script() -> str:
    address = rf"(?:\d++(?:~\d++)?|\$|\+\d++|/{_sed_regex('/')}/I?)"
    substitutions = "|".join(
        rf"s{mark}{_sed_regex(mark)}{mark}(?:\\[^\n]|[^\\\n{mark}])*+{mark}[gpiI\d]*+"
        for mark in map(re.escape, "/|#,@:")
    )
    action = rf"(?:[pPdDnNhHgGx=l]|[qQ]\d*+|{substitutions})(?= *+(?:[;\n}}]|\Z))"
    return rf"(?:[\s;}}]|(?:{address}(?: *+, *+{address})?)? *+!? *+(?:\{{|{action}))*+"


def sed(arguments: Sequence[Word]) -> Effects | None:
    if (parsed := SED.parse(arguments)) is None:
        return None
    scripts, files = parsed.values("-e", "--expression"), parsed.operands
    if scripts and not arguments[0].text.startswith("-"):
        return None  # On macOS, the first word would be the script.
    if not scripts:
        scripts, files = [word.text for word in files[:1]], files[1:]
    if not scripts or not all(re.fullmatch(_sed_script(), script) for script in scripts):
        return None
    return Effects(read_only=True, reads=files)


def awk(arguments: Sequence[Word]) -> Effects | None:
    parsed = AWK.parse(arguments, stop_at_operand=True)
    if parsed is None or not parsed.operands or not all(word.known for word in parsed.operands):
        return None
    program = parsed.operands[0].text.replace("||", "")
    acts = re.search(r"system|getline|ENVIRON|ARG[VC]|SYMTAB|extension|[|@]|\\\r?\n", program)
    if acts or ">" in program.partition("print")[2]:
        return None
    return Effects(read_only=True, reads=parsed.operands[1:])


def jq(arguments: Sequence[Word]) -> Effects | None:
    parsed = JQ.parse(arguments)
    if parsed is None or not parsed.operands:
        return None
    if re.search(r"(?<![\w.])(env|ENV|import|include|modulemeta)\b", parsed.operands[0].text):
        return None
    return Effects(read_only=True, reads=parsed.operands[1:])


def find_tops(arguments: Sequence[Word]) -> Sequence[Word]:
    tests = (index for index, word in enumerate(arguments) if re.match(r"-|[!(]$", word.text))
    return arguments[: next(tests, None)]


def find(arguments: Sequence[Word]) -> Effects | None:
    if not all(word.known for word in arguments):
        return None
    tops = find_tops(arguments)
    reads = [*tops] or [Word(".")]
    rest = iter(arguments[len(tops) :])
    for word in rest:
        if word.text == "-newer":
            reads.append(next(rest, Word(".")))
        elif re.fullmatch(FIND_WITH_VALUE, word.text):
            next(rest, None)
        elif not re.fullmatch(FIND_FLAGS, word.text):
            return None
    return Effects(read_only=True, reads=reads)
