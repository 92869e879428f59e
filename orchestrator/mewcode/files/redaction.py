"""Hides credentials in a line that an error quotes. The file is invalid, so only its text can say which."""

import difflib
import re
from functools import lru_cache

HIDDEN = "(hidden)"
_SOUNDS_SECRET = re.compile(r"token(?!s|increase)|secret|passw|auth(?!ors?$)|credential|cookie|.key$")
_MISSPELLABLE = ("apikey", "token", "password")
_QUOTED = r""""(?:[^"\\]|\\.)*"?|'(?:[^']|'')*'?"""
# The colon may be missing, or of another script.
_BLOCK_ENTRY = re.compile(
    r"""\s*(?:-\s+)*["']?(?P<name>[\w.-]++)["']?(?:\s*[:=\uff1a]\s*|\s+(?=\S+$))(?P<value>.*)"""
)
_INNER_ENTRY = re.compile(
    rf"""(?<![\w.-])(?P<name>[\w.-]++)(?=(?:["']?\s*[:\uff1a]\s*+(?P<value>{_QUOTED}|[^,}}\]]{{1,999}})"""
    rf"""|=(?P<assigned>{_QUOTED}|[^\s&"']{{1,999}})))"""
)
_FLAG = re.compile(r"""(?<![\w-])--(?P<name>[\w-]++)(?=["']?[, ]+["']?(?P<value>[^\s,"'\]]+))""")
_WHEREVER = (
    re.compile(r"://[^\s:/]*:(\S{1,999})@"),
    re.compile(r"(?<![\w-])((?:sk-|gh[pousr]_|github_pat_|glpat-|xox[a-z]-)[\w-]{8,})"),
    re.compile(r"(?i)\b(?:bearer|basic) +([\w.~+/=-]{12,})"),
    re.compile(r"(?i)\bkey\W{1,4}((?=[a-z_-]*\d)[\w-]{16,})"),
)
_NO_SECRET = re.compile(
    r"""(?i)["']?(?:(?:bearer|basic|token) +)?(?:\$\{\w+\}|\{\{.*\}\})?["']?|[|>][-+\d]*"""
)


def sounds_secret(name: str) -> bool:
    """A misspelt key is the likeliest reason to quote a credential's line."""
    plain = re.sub(r"[\W_]", "", name.lower())
    if _SOUNDS_SECRET.search(plain):
        return True
    return plain != "tokens" and bool(difflib.get_close_matches(plain[:30], _MISSPELLABLE, 1, 0.8))


@lru_cache(maxsize=16)
def credentials_in(line: str, above: str = "") -> tuple[str, ...]:
    """Longest first. `above` is the line before, which may hold the key of this one's value."""
    found = [match[1] for pattern in _WHEREVER for match in pattern.finditer(line)]
    entry, earlier = _BLOCK_ENTRY.match(line), _BLOCK_ENTRY.match(above)
    if entry and sounds_secret(entry["name"]):
        found.append(entry["value"])
    elif (
        earlier and sounds_secret(earlier["name"]) and re.fullmatch(r"(?:[|>][-+\d]*)?\s*", earlier["value"])
    ):
        if _indent(line) > _indent(above):
            found.append(entry["value"] if entry and ": " in line else line)
    elif (flag := re.fullmatch(r"""\s*- +["']?--([\w-]+)["']?\s*""", above)) and sounds_secret(flag[1]):
        found.append(line.strip().removeprefix("- "))
    for match in (*_INNER_ENTRY.finditer(line), *_FLAG.finditer(line)):
        if sounds_secret(match["name"]) and not line.startswith("${", match.start("value")):
            found.append(match["value"] or match["assigned"])
    values = {each.strip() for each in found}
    return tuple(sorted((each for each in values if _is_literal(each)), key=lambda each: (-len(each), each)))


def _is_literal(value: str) -> bool:
    return not (
        _NO_SECRET.fullmatch(value) or re.match(r"""["']?(?:(?i:bearer) )?(?:\$\{\w+$|\{\{)""", value)
    )


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def masked(text: str, credentials: tuple[str, ...]) -> str:
    """Also where a message has taken the quotes off, doubled them or cut the value short."""
    for written in credentials:
        bare = written.strip("\"'")
        for form in (written, bare, bare.replace("'", "''"), bare[:60]):
            if len(form) >= 4:
                text = text.replace(form, HIDDEN)
            elif form:
                # So short a value may also be part of an ordinary word.
                text = re.sub(rf"""([:=] *["']?){re.escape(form)}(?![\w/])""", rf"\1{HIDDEN}", text)
    return text
