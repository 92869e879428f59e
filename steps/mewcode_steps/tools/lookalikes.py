"""Characters that a model reads as plain ones, and so types as those."""

import difflib
import re
import unicodedata
from itertools import accumulate

_PLAIN = str.maketrans("\u00a0\u2007\u2009\u202f\u2018\u2019\u201c\u201d\u2010\u2011", "    ''\"\"--")


def as_typed(text: str) -> str:
    """Of the same length."""
    return text.translate(_PLAIN)


def named_differences(actual: str, typed: str) -> str:
    odd = dict.fromkeys(char for char, other in zip(actual, typed, strict=True) if char != other)
    return ", ".join(f"U+{ord(char):04X} ({unicodedata.name(char).lower()})" for char in odd)


def keeping_lookalikes(actual: str, typed: str, new: str) -> str:
    """`new`, with the file's own characters wherever it leaves `typed` as it is."""
    words = [re.findall(r"\w+|.", each, re.DOTALL) for each in (typed, new)]
    starts = [0, *accumulate(map(len, words[0]))]
    return "".join(
        actual[starts[i] : starts[j]] if tag == "equal" else "".join(words[1][k:m])
        for tag, i, j, k, m in difflib.SequenceMatcher(None, words[0], words[1], autojunk=False).get_opcodes()
    )
