"""EditFile: replaces exact text, and leaves every other byte as it was."""

import bisect
import difflib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from mewcode.base.secrets import MARKER_PREFIX, Secrets
from mewcode.files.encodings import detect_encoding, legible
from mewcode_steps.agent.tool import ToolContext, ToolError
from mewcode_steps.tools.file_changes import FileArguments, FileChangingTool, encode
from mewcode_steps.tools.files import MAX_FILE_BYTES
from mewcode_steps.tools.line_endings import restyle, to_lf, usual_ending
from mewcode_steps.tools.lookalikes import as_typed, keeping_lookalikes, named_oddities
from mewcode_steps.tools.paths import missing, show
from mewcode_steps.tools.results import count, shorten

MAX_PLACES_NAMED = 10
MAX_LINES_QUOTED = 20
MAX_LINES_COMPARED = 20
MAX_REPEATS_COMPARED = 4
QUOTED_CHARACTERS = 300
MAX_COMPARED_CHARACTERS = 6000


class EditFileArguments(FileArguments):
    old_string: str = Field(description="The text to replace, exactly as it is in the file.")
    new_string: str = Field(description="What takes its place. Empty deletes it.")
    replace_all: bool = Field(default=False, description="Replace every occurrence, as in a rename.")


class EditFile(FileChangingTool[EditFileArguments]):
    name = "EditFile"
    description = (
        "Replace text in a file that you have read. old_string must match exactly, indentation included, "
        "without ReadFile's line numbers, and in one place only: add neighbouring lines until it is unique. "
        "Line endings are handled for you. You need not read the file again after your own edit."
    )
    arguments = EditFileArguments
    checks_its_text = True

    def revise(
        self, arguments: EditFileArguments, path: Path, before: bytes | None, context: ToolContext
    ) -> tuple[bytes, str]:
        name, old, new = show(path, context), to_lf(arguments.old_string), to_lf(arguments.new_string)
        if not old:
            raise ToolError("old_string is empty. Quote the text to replace, or use WriteFile.")
        if before is None:
            raise missing(path, context)
        if old == new:
            raise ToolError("old_string and new_string are the same, so there is nothing to change.")
        encoding = detect_encoding(before)
        if encoding is None or not encoding.preserves(before):
            raise ToolError(f"{name} is not a text file that can be edited safely. Change it through Bash.")
        text = encoding.decode(before)
        plain = to_lf(text)
        if old not in plain and (
            alike := list(itertools.islice(_find(as_typed(plain), as_typed(old), 1), 2))
        ):
            actual = plain[alike[0] : alike[0] + len(old)]
            if len(alike) > 1 or len(old + new) > MAX_COMPARED_CHARACTERS:
                odd = named_oddities(actual, old) or "other spaces or quotes"
                raise ToolError(
                    f"old_string is not in {name}. At {_name_lines(plain, iter(alike))} it looks the same, "
                    f"but has {odd}. Quote a short text that is there only once."
                )
            old, new = actual, keeping_lookalikes(actual, old, new)
        if old not in plain:
            raise ToolError(f"old_string is not in {name}. {_explain_miss(plain, old, context.secrets)}")
        if not arguments.replace_all and plain.find(old, plain.find(old) + 1) >= 0:
            raise ToolError(
                f"old_string is in {name} more than once, at {_name_lines(plain, _find(plain, old, 1))}. "
                "Add neighbouring lines to single out one place, or set replace_all."
            )
        occurrences = plain.count(old)
        if occurrences * (len(new) - len(old)) > MAX_FILE_BYTES:
            raise ToolError(f"This would make {name} larger than the limit of {MAX_FILE_BYTES:,} bytes.")
        edited = text.replace(old, new) if text == plain else _replace_keeping_endings(text, plain, old, new)
        places = _name_lines(plain, _find(plain, old, len(old)))
        report = f"Edited {name}: replaced {count(occurrences, 'occurrence')}, at {places}."
        return encode(edited, encoding, name), report


def _find(text: str, wanted: str, step: int) -> Iterator[int]:
    start = text.find(wanted)
    while start >= 0:
        yield start
        start = text.find(wanted, start + step)


def _name_lines(text: str, starts: Iterator[int]) -> str:
    numbers = dict.fromkeys(text.count("\n", 0, at) + 1 for at in itertools.islice(starts, MAX_PLACES_NAMED))
    more = "" if next(starts, None) is None else " and more"
    return f"line{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))}{more}"


def _replace_keeping_endings(text: str, plain: str, old: str, new: str) -> str:
    """Matches in `plain`, which is `text` with LF for CRLF, and replaces in `text`."""
    dropped = [match.start() - index for index, match in enumerate(re.finditer("\r\n", text))]
    pieces = []
    done = 0
    line_end = -1
    ending = usual_ending(text)
    for found in _find(plain, old, len(old)):
        start, end = (at + bisect.bisect_left(dropped, at) for at in (found, found + len(old)))
        if line_end < start:
            # New lines end like the line on which the match starts.
            if (line_end := text.find("\n", start)) < 0:
                line_end = len(text)
            else:
                ending = "\r\n" if text[line_end - 1 : line_end] == "\r" else "\n"
        pieces += [text[done:start], restyle(text[start:end], new, ending)]
        done = end
    return "".join(pieces) + text[done:]


def _explain_miss(text: str, old: str, secrets: Secrets) -> str:
    if MARKER_PREFIX in old:
        return "A [REDACTED:...] marker stands for a secret and is not in the file. Match the text beside it."
    if "\ufffd" in old and old in legible(text):
        return "U+FFFD stands for bytes that are not valid text. Match the text beside it."
    unnumbered = re.sub(r"(?m)^ *\d+\t", "", old)
    if unnumbered and unnumbered in text:
        return "Leave out the line numbers and the tab after each: they are not part of the file."
    lines, wanted = legible(text).split("\n"), old.strip("\n").split("\n")
    first = _nearest(lines, wanted)
    if first is None:
        return "Nothing in it is close. Read the file again and copy the text from there."
    found = lines[first : first + len(wanted)]
    only_spacing = "".join("".join(found).split()) == "".join(old.split())
    differs = next((n for n, line in enumerate(found) if line != wanted[n]), 0)
    skipped = max(0, differs - MAX_LINES_QUOTED // 2)
    quoted = "\n".join(
        f"{number}\t{shorten(line, QUOTED_CHARACTERS, secrets)}"
        for number, line in enumerate(found[skipped : skipped + MAX_LINES_QUOTED], first + skipped + 1)
    )
    how = ", which differs only in white space," if only_spacing else ""
    if odd := named_oddities("".join(found), old):
        how = f", which has {odd},"
    return f"The nearest text{how} is:\n{quoted}"


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    """The index at which `wanted` fits best. Every step is bounded or linear in the file."""
    keys = ["".join(line.split()) for line in lines]
    wanted_keys = ["".join(line.split()) for line in wanted]
    offsets: dict[str, list[int]] = {}
    for offset, key in enumerate(wanted_keys):
        if key and len(offsets.setdefault(key, [])) < MAX_REPEATS_COMPARED:
            offsets[key].append(offset)
    votes: dict[int, int] = {}
    for index, key in enumerate(keys):
        for offset in offsets.get(key, ()):
            if index >= offset:
                votes[index - offset] = votes.get(index - offset, 0) + len(key)
    if votes and 3 * max(votes.values()) >= sum(map(len, wanted_keys)):
        return max(votes, key=votes.__getitem__)
    longest = max(wanted, key=len)
    words = set(re.findall(r"\w+", longest))
    related = sorted(lines, key=lambda line: -len(words.intersection(re.findall(r"\w+", line))))
    shortlist = {line.strip()[:QUOTED_CHARACTERS]: line for line in related[:MAX_LINES_COMPARED]}
    close = difflib.get_close_matches(longest.strip()[:QUOTED_CHARACTERS], shortlist, n=1, cutoff=0.5)
    return max(0, lines.index(shortlist[close[0]]) - wanted.index(longest)) if close else None
