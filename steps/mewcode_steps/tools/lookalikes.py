"""Characters that a model reads as plain ones, and so types as those."""

import difflib
import re
import unicodedata
from itertools import accumulate

_PLAIN = str.maketrans("\u00a0\u2007\u2009\u202f\u2018\u2019\u201c\u201d\u2010\u2011", "    ''\"\"--")


def as_typed(text: str) -> str:
    """Of the same length."""
    return text.translate(_PLAIN)


def typed_name(name: str) -> str:
    """Some file systems keep an accent apart from its letter."""
    return as_typed(unicodedata.normalize("NFC", name))


def with_lookalikes(pattern: str) -> str:
    """A regular expression whose spaces and quotes match their lookalikes too. One with a class is left."""

    def widen(found: re.Match[str]) -> str:
        alike = "".join(chr(code) for code, plain in _PLAIN.items() if chr(plain) == found[0])
        return f"[{found[0]}{alike}]" if alike else found[0]

    if re.search(r"(?<!\\)\[|\(\?[a-z]*x", pattern):
        return pattern
    return re.sub(r"\\.|\{[^}]*\}|[ '\"]", widen, pattern)


def named_oddities(actual: str, typed: str) -> str:
    """The characters of `actual` that cannot be seen for what they are, and that `typed` lacks."""
    odd = (char for char in dict.fromkeys(actual) if not char.isascii() and char not in typed)
    hidden = (char for char in odd if ord(char) in _PLAIN or unicodedata.category(char) in ("Cf", "Zs"))
    return ", ".join(f"U+{ord(char):04X} ({unicodedata.name(char).lower()})" for char in hidden)


def keeping_lookalikes(actual: str, typed: str, new: str) -> str:
    """`new`, with the file's own characters wherever it leaves `typed` as it is."""
    words = [re.findall(r"\w+|.", each, re.DOTALL) for each in (typed, new)]
    starts = [0, *accumulate(map(len, words[0]))]
    return "".join(
        actual[starts[i] : starts[j]] if tag == "equal" else "".join(words[1][k:m])
        for tag, i, j, k, m in difflib.SequenceMatcher(None, words[0], words[1], autojunk=False).get_opcodes()
    )
