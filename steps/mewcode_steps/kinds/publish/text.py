"""Markers, and text that is safe to post: it forges no marker, mentions nobody and fits."""

import re

from mewcode_steps.kinds.publish.publication import digest

# GitHub takes 65,536 characters in a body, and 256 in a title.
MAX_BODY = 60_000
MAX_TITLE = 240
_CUT = "\n\n(Cut short: the text was too long.)"
_UNSAFE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_MARKER = r"\A<!-- mewcode:(\w+):(\w+) -->"
_FENCE = r"(`{3,})[^`]*|(~{3,}).*"
_CODE_SPAN = r"((?<!\S)`[^`|<]+`(?!`))"
_MENTION = r"(?i)((?<![a-z0-9])@|&commat;|&#0*64;|&#x0*40;)(?=[\w&\\])"
_BREAK = "\u200b"


def marked(text: str, key: str, origin: str) -> str:
    """The marker comes first, where no open fence or tag in the text can swallow it."""
    return f"<!-- mewcode:{digest(key)}:{origin} -->\n\n{text}".strip()


def marker_of(body: str | None) -> tuple[str, str] | None:
    """The digest of the key, and the publication that created the item."""
    found = re.match(_MARKER, body or "")
    return (found[1], found[2]) if found else None


def printable(text: str) -> str:
    return re.sub(_UNSAFE, "", text.replace("\r\n", "\n")).strip()


def as_title(text: str) -> str:
    line = " ".join(re.sub(_MENTION, rf"\1{_BREAK}", printable(text)).split())
    return line if len(line) <= MAX_TITLE else line[: MAX_TITLE - 1] + "…"


def as_body(text: str) -> str:
    """Markdown keeps working, and code that is plainly code stays exact."""
    text = re.sub(r"(?i)<!--(?=\s*mewcode)", "&lt;!--", printable(text)[: 2 * MAX_BODY])
    lines, fence, unsure = [], "", False
    for line in text.split("\n"):
        if fence:
            if re.fullmatch(rf" {{0,3}}{fence}{fence[0]}*[ \t]*", line):
                fence = ""
        elif not unsure and (opened := re.fullmatch(_FENCE, line)):
            fence = opened[1] or opened[2]
        else:
            pieces = re.split(_CODE_SPAN, line)
            # After HTML, a nested fence or a stray backtick, what looks like code may not be.
            unsure = unsure or any(re.search(r"`|~~~|<[A-Za-z!?/]", piece) for piece in pieces[::2])
            line = "".join(
                piece if index % 2 and not unsure else re.sub(_MENTION, rf"\1{_BREAK}", piece)
                for index, piece in enumerate(pieces)
            )
        lines.append(line)
    return shortened("\n".join(lines), MAX_BODY)


def shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    kept = text[: limit - len(_CUT)]
    # A cut through a code span would turn its mentions back on.
    before, newline, last = kept.rpartition("\n")
    return before + newline + last.replace("@", " ") + _CUT
