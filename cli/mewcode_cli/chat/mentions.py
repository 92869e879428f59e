"""`@file` in a message."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from mewcode_cli.chat.inbox import Typed

# Not within an e-mail address or a URL. Chinese has no spaces, so only ASCII counts as a word.
START = r"(?<![A-Za-z0-9_.+/@-])@"
_MENTION = re.compile(rf"""{START}(?:"([^"\n]+)"|'([^'\n]+)'|“([^”\n]+)”|(?=((?:\\ |\S){{1,1024}})))""")
_LINES = re.compile(r":\d{1,9}-\d{1,9}$")
_NAME_MAY_END = re.compile(r"""[,;:!?)\]}>"'`*]|\.(?![A-Za-z0-9_/])|[^\x00-\x7f]""")


def files_of(typed: Typed, directory: Path) -> list[str]:
    mentioned = [] if typed.literal else mentioned_files(typed.text, directory)
    return list(dict.fromkeys([*typed.attachments, *mentioned]))


def mentioned_files(text: str, directory: Path) -> list[str]:
    """As they were written, each once. What names no file, such as `@property`, is only text."""
    found: dict[str, str] = {}
    for match in _MENTION.finditer(text):
        quoted = match[1] or match[2] or match[3]
        for name in [quoted] if quoted else _readings(match[4].replace("\\ ", " ")):
            path = os.path.join(directory, os.path.expanduser(name)) if "\0" not in name else ""
            if os.path.isfile(path) or os.path.isfile(_LINES.sub("", path)):
                found.setdefault(os.path.normpath(path), name)
                break
    return list(found.values())


def _readings(word: str) -> Iterator[str]:
    """The longest first, since punctuation may be part of a name or follow it."""
    yield word
    for end in reversed(list(_NAME_MAY_END.finditer(word))):
        yield word[: end.start()]


def pasted_image(text: str) -> str | None:
    """Its path, if that is all that was pasted. Terminals quote or escape a file that is dropped on them."""
    text = text.strip()
    if (
        len(text) > 2000
        or not text.isprintable()
        or not re.search(r"(?i)\.(png|jpe?g|gif|webp)['\"]?$", text)
    ):
        return None
    readings = [text, unquote(text.removeprefix("file://"))]
    with suppress(ValueError):
        readings.append(" ".join(shlex.split(text)))
    return next((each for each in readings if os.path.isfile(os.path.expanduser(each))), None)


def as_mention(name: str) -> str:
    """A folder's quote stays open, so that the path can go on."""
    if not re.search(r"\s", name):
        return f"@{name}"
    return f'@"{name}' + ("" if name.endswith("/") else '"')
