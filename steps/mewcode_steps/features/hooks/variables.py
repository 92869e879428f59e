"""Places an event's variables in a hook's texts, so that their values stay data."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

VARIABLES = ("EVENT", "TOOL_NAME", "FILE_PATH", "MESSAGE", "ERROR", "TOOL_ARGS")
_NAME = r"TOOL_ARGS\.[A-Za-z_]\w*|" + "|".join(VARIABLES)
_OWN = rf"\$(?:(?P<bare>{_NAME})(?!\w)|\{{(?P<braced>{_NAME})\}})"
_REFERENCE = rf"{_OWN}|\$\{{(?P<inherited>[A-Za-z_]\w*)\}}"
_HEREDOC = r"""<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])+)"""
_READ_AS_CODE = r"""(?:^|[;&|(\n])\s*eval\s[^;&|\n]*$|\b(?:ba|z|da|k)?sh\s+(?:-\w+\s+)*-\w*c\s+$"""


def own_variables(text: str) -> list[str]:
    return [match["bare"] or match["braced"] for match in re.finditer(_OWN, text, re.ASCII)]


def value_of(name: str, event: Mapping[str, Any]) -> Any:
    variable, _, argument = name.partition(".")
    return event["tool_args"].get(argument) if argument else event[variable.lower()]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def fill(
    text: str,
    event: Mapping[str, Any],
    inherit: Callable[[str], str] | None = None,
    encode: Callable[[str], str] = str,
) -> str:
    """One pass, so that no value is read again. `inherit` gives `${VAR}`; without it, that stays."""

    def replacement(match: re.Match[str]) -> str:
        if match["inherited"]:
            return inherit(match[0]) if inherit else match[0]
        return encode(as_text(value_of(match["bare"] or match["braced"], event)))

    return re.sub(_REFERENCE, replacement, text, flags=re.ASCII)


def fill_json(text: str, event: Mapping[str, Any], inherit: Callable[[str], str]) -> str:
    """A variable inside a string is escaped. Outside one, it is a JSON value of its own type."""

    def escape(value: str) -> str:
        return json.dumps(value)[1:-1]

    def replacement(match: re.Match[str]) -> str:
        if match[0].startswith('"'):
            return fill(match[0], event, lambda name: escape(inherit(name)), escape)
        name = match["bare"] or match["braced"]
        return json.dumps(value_of(name, event) if name else inherit(match[0]))

    return re.sub(rf'"(?:[^"\\]|\\.)*"|{_REFERENCE}', replacement, text, flags=re.ASCII)


def carrier(name: str) -> str:
    """The environment variable in which a command gets a variable's value."""
    return "MEWCODE_HOOK_" + name.replace(".", "_")


def shell_script(command: str) -> tuple[str, set[str]]:
    """The command with each variable as a quoted expansion of its `carrier`, and the variables used.

    Values never enter the script. Raises ValueError where the shell would not keep one as data.
    """
    return _Rewriter(command).rewritten()


@dataclass
class _Quoting:
    opener: str
    closer: str
    form: str = '"${%s}"'


class _Rewriter:
    def __init__(self, text: str, outer: _Quoting | None = None) -> None:
        self._text = text
        self._at = self._word = 0
        self._out: list[str] = []
        self._used: set[str] = set()
        self._open = [outer or _Quoting("", "")]
        self._heredocs: list[tuple[str, str]] = []

    def rewritten(self) -> tuple[str, set[str]]:
        while self._at < len(self._text):
            if match := self._match(_OWN):
                self._variable(match)
            elif self._open[-1].opener != "'" and (
                match := self._match(rf"\$\{{[#!]?({'|'.join(VARIABLES)})\b")
            ):
                raise ValueError(f"${match[1]} takes no modifier. Assign it first, as in x=${match[1]}")
            else:
                self._syntax()
        return "".join(self._out), self._used

    def _match(self, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern, re.ASCII | re.DOTALL).match(self._text, self._at)

    def _copy(self, length: int) -> None:
        self._out.append(self._text[self._at : self._at + length])
        self._at += length

    def _variable(self, match: re.Match[str]) -> None:
        name = match["bare"] or match["braced"]
        if self._is_arithmetic() or re.search(_READ_AS_CODE, self._text[: self._word]):
            raise ValueError(
                f"${name} would be run as code here. Keep it out of arithmetic, eval and sh -c; "
                f"""pass it as an argument, as in: sh -c 'echo "$1"' sh ${name}"""
            )
        self._used.add(name)
        self._out.append(self._open[-1].form % carrier(name))
        self._at = match.end()

    def _is_arithmetic(self) -> bool:
        scopes = [each.opener for each in self._open if each.opener in ("((", "$((", "$[", "$(", "`")]
        return bool(scopes) and scopes[-1] not in ("$(", "`")

    def _syntax(self) -> None:
        inside, char = self._open[-1], self._text[self._at]
        if inside.closer and self._text.startswith(inside.closer, self._at):
            self._copy(len(self._open.pop().closer))
        elif char == "\\" and inside.opener != "'":
            self._copy(2)
        elif inside.opener in ("'", "$'"):
            self._copy(1)
        elif match := self._match(r"\$\(\(|\$\(|\$\[|`"):
            self._enter(match[0])
        elif self._match(r"\$\$"):
            self._copy(2)
        elif inside.opener in ('"', "<<"):
            self._copy(1)
        else:
            self._unquoted(char)

    def _enter(self, opener: str) -> None:
        closer = {"$((": "))", "((": "))", "$(": ")", "(": ")", "$[": "]"}.get(opener, opener[-1])
        forms = {"'": "'\"${%s}\"'", "$'": "'\"${%s}\"$'", '"': "${%s}"}
        self._open.append(_Quoting(opener, closer, forms.get(opener, '"${%s}"')))
        self._copy(len(opener))

    def _unquoted(self, char: str) -> None:
        starts_word = not self._at or self._text[self._at - 1] in " \t\n;&|("
        if starts_word:
            self._word = self._at
        if match := self._match(r"""\$'|['"]|\(\(|\("""):
            self._enter(match[0])
        elif match := self._match(r"#[^\n]*|<<<" if starts_word else "<<<"):
            self._copy(len(match[0]))
        elif not self._is_arithmetic() and (match := self._match(_HEREDOC)):
            self._heredocs.append((match[1], match[2]))
            self._copy(len(match[0]))
        else:
            self._copy(1)
            while char == "\n" and self._heredocs:
                self._heredoc(*self._heredocs.pop(0))

    def _heredoc(self, dash: str, word: str) -> None:
        delimiter, rest = re.sub(r"""['"\\]""", "", word), self._text[self._at :]
        end = re.search("^" + (r"\t*" if dash else "") + re.escape(delimiter) + "$", rest, re.MULTILINE)
        body = rest[: end.start()] if end else rest
        if delimiter == word:
            script, used = _Rewriter(body, _Quoting("<<", "", "${%s}")).rewritten()
            self._out.append(script)
            self._used |= used
            self._at += len(body)
        elif names := own_variables(body):
            raise ValueError(f"${names[0]} has no value in a quoted here-document. Write <<{delimiter}")
        else:
            self._copy(len(body))
        self._copy(len(end[0]) + 1 if end else 0)
