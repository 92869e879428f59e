"""Splits text into search terms. SQLite's own tokenizers cannot find a two-character Chinese word."""

import re
import unicodedata
from collections.abc import Iterator

# Han, kana and Hangul: without a dictionary, every two neighbours may be a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_RUNS = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_HUMPS = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_COMMON_WORDS = """
    a about after again all also always am an and any are as at be because been before being both but by
    can could d did do does doing don done each for from get had has have he her here him his how i if in
    into is it its just let like ll m make me more most much must my need never new no not now of on once
    one only or other our out over please re s she should so some such t than that the their them then
    there these they this those to too up us use used uses using ve very want was we were what when where
    which while who why will with would you your
    一个 一下 一些 不要 不能 不是 为什 什么 他们 你们 使用 我们 可以 可能 哪里 哪个 因为 如何 如果 已经
    帮我 应该 必须 怎么 所以 所有 这个 这些 那个 那些 或者 时候 没有 然后 现在 但是 需要 还是 进行 通过
"""
_COMMON = frozenset(_COMMON_WORDS.split())
_PARTICLES = frozenset("的了吗呢吧啊把请和是在")
_FILLERS = frozenset({"a", "an", "the", "please"})
_PIECES = re.compile(rf"[{_UNSPACED}]|[^\s,;。、`\"'“”‘’「」{_UNSPACED}]+")


def terms(text: str, *, characters: bool = False) -> Iterator[str]:
    """With `characters`, as for a document, each Chinese character counts by itself too."""
    for unspaced, word in _RUNS.findall(unicodedata.normalize("NFKC", text)):
        if word:
            parts = _HUMPS.split(word)
            found = [word, *parts] if len(parts) > 1 else parts
        else:
            found = [unspaced[i : i + 2] for i in range(len(unspaced) - 1)]
            found += unspaced if characters or len(unspaced) == 1 else ()
        yield from (term for each in found if (term := each.lower()) not in _COMMON)


def query_terms(text: str) -> list[str]:
    """A pair with a particle in it is seldom a word, so those are tried only when there is nothing else."""
    found = list(dict.fromkeys(terms(text)))
    return [term for term in found if _PARTICLES.isdisjoint(term)] or found


def fingerprint(text: str) -> str:
    """Equal for texts that differ only in case, spacing, punctuation and articles.

    Nothing looser is safe: one word or digit is all that separates a memory from its correction.
    """
    pieces = (piece.rstrip(".!?:") for piece in _PIECES.findall(unicodedata.normalize("NFKC", text)))
    folded = (piece if piece.startswith("-") else piece.casefold() for piece in pieces)
    return " ".join(piece for piece in folded if piece and piece not in _FILLERS) or text
