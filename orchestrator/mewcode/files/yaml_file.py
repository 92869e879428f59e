"""Parses YAML text, and explains its syntax errors."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from mewcode.errors import InvalidFile, Problem
from mewcode.files.document import Document
from mewcode.files.text import read_text
from mewcode.files.yaml_tree import HIDE_BREAKS, TOO_DEEP, Fault, TreeBuilder

MAX_SYNTAX_ERRORS = 20
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_VALUE = re.compile(r"(?P<head>\s*(?:- +)*(?:[\w.-]+: +|(?<=- )))(?P<value>\S.*?)\s*")
_IN_BRACKETS = re.compile(
    r"""(?:"[^"]*"|'[^']*')|(?:(?<=: )|(?<=, )|(?<=\[))(\{\{[^{}]*\}\}|\$\{\w+\})(?= *[,}\]])"""
)
_SURROGATE_PAIR = re.compile(r"(\\\\)|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")


def read_document(path: Path, name: str | None = None) -> Document:
    name = name or str(path)
    return parse_document(read_text(path, name), name)


def _join_surrogates(lines: list[str], mark: Any) -> bool:
    """JSON writes a character beyond the first plane as two escapes, which YAML does not know."""
    before: str = lines[mark.line]
    lines[mark.line] = _SURROGATE_PAIR.sub(lambda pair: pair[1] or json.loads(f'"{pair[0]}"'), before)
    return bool(lines[mark.line] != before)


def parse_document(text: str, name: str) -> Document:
    """Raises `InvalidFile` if there is no data to check further; else leaves faults in `problems`.

    A value that only lacks quotes is reported and then read as if it had them, so that one
    pass shows the file's other errors too.
    """
    original = Document(name, text)
    if control := _UNPRINTABLE.search(text):
        line = text.count("\n", 0, control.start()) + 1
        message = f"contains the control character U+{ord(control[0]):04X}"
        raise InvalidFile([original.problem_at(line, 1, message, "Remove it.")])
    lines = _unfenced(text).translate(HIDE_BREAKS).split("\n")
    problems: list[Problem] = []
    for _ in range(MAX_SYNTAX_ERRORS + min(text.lower().count("\\ud8"), 200)):
        document = Document(name, text, problems=list(problems))
        try:
            TreeBuilder(document, yaml.parse("\n".join(lines), Loader=_LOADER)).build()
            return document
        except yaml.MarkedYAMLError as error:
            if "Unicode character escape" in (error.problem or "") and _join_surrogates(
                lines, error.problem_mark
            ):
                continue
            fault = Fault(error.problem_mark, f"invalid YAML: {error.problem}", needs_quotes=True)
            opened = error.context_mark.line + 1 if error.context_mark else fault.line
            if re.search("flow|quoted|simple key", error.context or "") and opened != fault.line:
                fault.line, fault.column = opened, 1
            if "nesting depth" in (error.problem or ""):  # The scanner looks ahead, and may get there first.
                fault = Fault(error.problem_mark, TOO_DEEP, "Flatten it.")
        except Fault as error:
            fault = error
        problem, mended = _explain(original, lines, fault)
        if problems and problems[-1].line == problem.line:
            problems.pop()  # Quotes did not mend the line, so they were not what it lacked.
        problems.append(problem)
        if not mended:
            break
    raise InvalidFile(problems)


def _unfenced(text: str) -> str:
    """Blanks the Markdown fence around a file that was copied from a page. Lines keep their numbers."""
    fenced = re.fullmatch(r"(\s*)```(?:ya?ml)? *(\n.*\n)```\s*", text, re.DOTALL)
    return fenced[1] + fenced[2] if fenced else text


def _explain(document: Document, lines: list[str], fault: Fault) -> tuple[Problem, bool]:
    """Also mends the line in `lines`, if it can."""
    number = min(fault.line, len(lines))
    line = lines[number - 1]
    message, hint, mended = fault.message, fault.hint, False
    if not fault.needs_quotes:
        pass
    elif "\t" in line[: len(line) - len(line.lstrip())]:
        message, hint = "the line is indented with a tab", "YAML is indented with spaces. Replace the tab."
    elif (match := _VALUE.fullmatch(line)) and (reason := _why_quotes(match["value"])):
        quoted = _quote(match["value"])
        message, hint, mended = reason, f"Put it in quotes: {match['head'].strip()} {quoted}", True
        lines[number - 1] = match["head"] + quoted
    elif (requoted := _IN_BRACKETS.sub(_quote_match, line)) != line:
        message, hint = "inside brackets, a value with braces needs quotes", f"Write: {requoted.strip()}"
        lines[number - 1], mended = requoted, True
    elif odd := re.search("[\uff1a\u00a0\u3000]", "\n".join(lines[max(0, number - 2) : number])):
        hint = f"This line or the one above has U+{ord(odd[0]):04X}; YAML needs an ASCII colon and spaces."
    else:
        hint = (
            hint
            or "Check the indentation here and above, and quote values that have {{, @, * or ': ' in them."
        )
    return document.problem_at(number, fault.column, message, hint), mended


def _why_quotes(value: str) -> str:
    if re.fullmatch(r"""(?:'(?:[^']|'')*'|"(?:[^"\\]|\\["\\nt/])*")\s*(?:#.*)?""", value):
        return ""
    if value.startswith("{{"):
        return "a value that starts with '{{' needs quotes"
    if value[0] in "@*`%!" or re.match(r"&(?![\w-]+ )|\[ .* \]|\[\[ |[|>]\s*[^\s#+\d-]", value):
        return f"a value that starts with '{value[0]}' needs quotes"
    if re.fullmatch(r'"[^"]*\\[^"]*"', value):
        return "a backslash in double quotes starts an escape"
    if re.fullmatch(r"""(["']).*\1.+""", value):
        return "text follows the closing quote"
    if value[0] not in "{[\"'" and re.search(r":(\s|$)", value):
        return "a value that contains ': ' needs quotes"
    return ""


def _quote_match(match: re.Match[str]) -> str:
    return _quote(match[1]) if match[1] else match[0]


def _quote(value: str) -> str:
    if re.fullmatch(r'"[^"]*\\[^"]*"', value):
        value = value[1:-1]
    if '"' in value or "\\" in value:
        return "'" + value.replace("'", "''") + "'"
    return json.dumps(value, ensure_ascii=False)
