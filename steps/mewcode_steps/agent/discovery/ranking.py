"""Ranks tools against a query by the words of their names and descriptions."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from mewcode_steps.agent.tool import Tool

NAME_WEIGHT = 3
INDEXED_CHARACTERS = 2000
# Results far below the best one cost tokens and are almost never what was meant.
RELATIVE_CUTOFF = 0.25
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_FILLER = frozenset({"a", "an", "and", "for", "in", "is", "it", "of", "on", "or", "the", "to", "with"})


def rank(query: str, tools: Sequence[Tool[Any]]) -> list[Tool[Any]]:
    """The tools that match, best first."""
    indexed = [(tool, _weights(tool.name, tool.description)) for tool in tools]
    rarity = {
        word: math.log(1 + len(tools) / holders)
        for word in dict.fromkeys(words(query))
        if (holders := sum(word in weights for _, weights in indexed))
    }
    scored = [
        (sum(weights.get(word, 0) * rare for word, rare in rarity.items()), tool) for tool, weights in indexed
    ]
    scored.sort(key=lambda pair: (-pair[0], len(pair[1].name), pair[1].name))
    return [tool for score, tool in scored if score > scored[0][0] * RELATIVE_CUTOFF]


def words(text: str) -> list[str]:
    """Scripts that are written without spaces give overlapping pairs of characters."""
    found: list[str] = []
    for match in _WORD.finditer(_HUMP.sub(" ", text)):
        word = match[0].casefold()
        if match[1]:
            found += [word[start : start + 2] for start in range(max(len(word) - 1, 1))]
        elif word not in _FILLER:
            found.append(_stem(word))
    return found


def _stem(word: str) -> str:
    stem = re.sub(r"(?<=...)(ing|ed|es|(?<!s)s|e)$", "", word)
    return re.sub(r"(?<=...)y$", "i", stem)


@lru_cache(maxsize=8192)
def _weights(name: str, description: str) -> dict[str, float]:
    counts = Counter(words(description[:INDEXED_CHARACTERS]))
    weights = {word: 2 * count / (count + 1) for word, count in counts.items()}
    for word in set(words(name.removeprefix("mcp__"))):
        weights[word] = weights.get(word, 0) + NAME_WEIGHT
    return weights
