"""Scores definitions by the files that use them, and those files by PageRank.

Names are matched as text, not resolved. A use counts fully when its file also names the module of the
definition, and much less when it could be chance.
"""

import heapq
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from mewcode_steps.features.repo_map.languages import language_of
from mewcode_steps.features.repo_map.symbols import Symbol, Symbols

DAMPING, ROUNDS = 0.6, 8
MAX_LINKS = 40
MAX_RIVALS = 6
"""A name with more definitions than this says nothing without a mention of the module."""
SIDE_WEIGHT = 0.1
FOCUS_SHARE = 0.9
OFFER_SHARE = 0.15
_SIDE = re.compile(
    r"(?:^|/)(?:tests?|__tests__|specs?|testdata|fixtures|examples?|benchmarks|vendor|third_party|node_modules"
    r"|dist|migrations)/|(?:^|/)(?:test_|conftest\.)|[._-](?:test|spec|pb2?|generated)\.\w+$|Tests?\.\w+$"
    r"|[.-]d\.ts$"
)
_PACKAGE_FILES = ("__init__", "index", "mod", "lib", "main")
_COMPOUND = re.compile(r"[^_]_[^_]|[a-z][A-Z]")

Key = tuple[str, int]
"""A file, and the index of a definition in it."""


class Focus(NamedTuple):
    paths: tuple[str, ...] = ()
    """Files and folders, relative to the folder that is mapped."""
    words: tuple[str, ...] = ()

    def has_file(self, name: str) -> bool:
        return any(f"{name}/".startswith(f"{path}/") for path in self.paths) or self.likeness(name) > 0

    def likeness(self, name: str) -> float:
        """1 for one of the words, less for a name that contains one."""
        plain = _plain(name) if self.words else ""
        found = [word for word in map(_plain, self.words) if word and word in plain]
        return 1 if plain in found else 0.1 * len(found)


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def weight_of(name: str) -> float:
    """Tests, examples and other people's code matter less."""
    return SIDE_WEIGHT if _SIDE.search(name) else 1


def rank(files: Mapping[str, Symbols], focus: Focus) -> tuple[list[Key], bool]:
    """All definitions, the best first, and whether the focus matched anything."""
    index = _Index(files)
    votes = {name: index.votes_of(name, symbols) for name, symbols in files.items()}
    liked = {
        (name, position): likeness
        for name, symbols in (files.items() if focus.words else ())
        for position, definition in enumerate(symbols.definitions)
        if (likeness := focus.likeness(definition.name))
    }
    focused = {name: 1.0 for name in files if focus.has_file(name)}
    near = dict(focused)
    for (name, _), likeness in liked.items():
        near[name] = max(near.get(name, 0), likeness)
    for name, cast in votes.items() if near else ():
        if name not in near and any(key in liked or key[0] in focused for key in cast):
            near[name] = 0.05
    ranks = _page_rank(votes, _prior(files, near))
    scores: dict[Key, float] = defaultdict(float)
    for name, cast in votes.items():
        for key, share in cast.items():
            scores[key] += ranks[name] * share
    offered = _offered(files, ranks)
    for name, symbols in files.items():
        weight = index.weights[name]
        members = Counter(each.parent for each in symbols.definitions)
        # What nobody uses, such as an entry point, still has a little of its file's rank.
        base = ranks[name] * (2 if name in focused else 0.01) / (len(symbols.definitions) + 1) ** 0.5
        for position, definition in enumerate(symbols.definitions):
            score = scores[name, position] + base * (0.5 if definition.is_method else 1)
            # A library's users are not in its repository. What it offers them stands for their votes.
            if definition.parent < 0 and (offer := offered(name, definition.name)):
                score = 3 * score + offer * (1 + members[position] ** 0.5)
            score *= _prominence(definition, name) * weight
            scores[name, position] = score + liked.get((name, position), 0) ** 2 * weight
    return sorted(scores, key=lambda key: (-scores[key], key)), bool(near)


def _prominence(definition: Symbol, file: str) -> float:
    name = definition.name
    is_private = name.startswith("_") or definition.signature.startswith("private ")
    is_private = is_private or (file.endswith(".go") and name[:1].islower())
    return (0.1 if is_private else 1) * (0.1 if definition.is_value else 1) * bool(name)


def _offered(files: Mapping[str, Symbols], ranks: Mapping[str, float]) -> Callable[[str, str], float]:
    """By file and name: what it counts that a package's own file, such as `__init__.py`, passes it on."""
    doors: dict[str, list[tuple[set[str], float]]] = defaultdict(list)
    for name, symbols in files.items():
        folder, _, file = name.rpartition("/")
        if file.partition(".")[0] in _PACKAGE_FILES and weight_of(name) == 1:
            words = {*symbols.uses.split(), *(each.name for each in symbols.definitions)}
            doors[folder].append((words, OFFER_SHARE * ranks[name] / max(1, name.count("/"))))

    @cache
    def listed(file: str) -> set[str]:
        return {use[1:] for use in files[file].uses.split() if use.startswith("!")}

    def offered(file: str, name: str) -> float:
        folder, best = posixpath.dirname(file), 0.0
        for words, worth in (*doors[folder], *doors[posixpath.dirname(folder)]):
            is_among_all = "*" in words and f"/{_module(file)}" in words and name in (listed(file) or {name})
            if name in words or f"!{name}" in words or is_among_all:
                best = max(best, worth)
        return best

    return offered


class _Index:
    """The definitions of each name, by family and then by module."""

    def __init__(self, files: Mapping[str, Symbols]) -> None:
        self.weights = {name: weight_of(name) for name in files}
        self._families: dict[str, dict[str, dict[str, list[Key]]]] = defaultdict(dict)
        for name, symbols in files.items():
            known, module = self._families[_family(name)], _module(name)
            first = {
                (each.name, each.is_method): at for at, each in reversed([*enumerate(symbols.definitions)])
            }
            for (word, is_method), position in first.items():
                if word and not word.startswith("__"):
                    for use in (f".{word}",) if is_method else (word, f".{word}"):
                        parent = symbols.definitions[position].parent
                        # Naming a method's class is as good as naming its module.
                        owner = (parent >= 0 and symbols.definitions[parent].name) or module
                        holder = owner if is_method else module
                        known.setdefault(use, {}).setdefault(holder, []).append((name, position))

    def votes_of(self, name: str, symbols: Symbols) -> dict[Key, float]:
        """Its shares add up to at most 1. A file with only doubtful uses keeps most of its vote."""
        votes: dict[Key, float] = defaultdict(float)
        for keys, weight in self._uses(name, symbols):
            if len(keys) <= MAX_RIVALS:
                for key in keys:
                    if key[0] != name:
                        votes[key] += weight / len(keys) * self.weights[key[0]]
        total = sum(votes.values()) + 3
        return {key: weight / total for key, weight in votes.items()}

    def _uses(self, name: str, symbols: Symbols) -> Iterator[tuple[Sequence[Key], float]]:
        known, uses = self._families[_family(name)], symbols.uses.split()
        words = {use.lstrip("./") for use in uses}
        own = {each.name for each in symbols.definitions if not each.is_method}
        folder, package = posixpath.dirname(name), _module(name)
        for use in uses:
            if use in own or not (by_module := known.get(use)):
                continue
            is_distinct = bool(_COMPOUND.search(use)) or use.lstrip(".")[0].isupper()
            named = sorted(by_module.keys() & words)
            # The files of one Go package use each other without an import.
            if named := named or ([package] if name.endswith(".go") and package in by_module else []):
                keys = [key for module in named for key in by_module[module]]
                weight = 1 if is_distinct or use[0] != "." else 0.4
            elif len(by_module) <= MAX_RIVALS:
                keys = [key for each in by_module.values() for key in each[: MAX_RIVALS + 1]]
                weight = 0.3 if is_distinct else 0.01
            else:
                continue
            if len(keys) > 1:
                keys = [key for key in keys[:100] if key[0].rpartition("/")[0] == folder] or keys
            yield keys, weight


def _family(name: str) -> str:
    language = language_of(name)
    return language.family if language else ""


def _module(name: str) -> str:
    """What an import of the file would mention."""
    folder, _, file = name.rpartition("/")
    stem = file.partition(".")[0]
    is_package = stem in _PACKAGE_FILES or file.endswith(".go")
    return (folder.rpartition("/")[2] if is_package else stem).replace("-", "_")


def _prior(files: Mapping[str, Symbols], near: Mapping[str, float]) -> dict[str, float]:
    prior = dict.fromkeys(files, 0.0)
    everywhere = dict.fromkeys(files, 1.0)
    for share, among in ((1 - FOCUS_SHARE, everywhere), (FOCUS_SHARE, near)) if near else ((1, everywhere),):
        weights = {name: weight * weight_of(name) for name, weight in among.items()}
        total = sum(weights.values())
        for name, weight in weights.items():
            prior[name] += share * weight / total
    return prior


def _page_rank(votes: Mapping[str, Mapping[Key, float]], prior: Mapping[str, float]) -> dict[str, float]:
    links: dict[str, list[tuple[str, float]]] = {}
    for name, cast in votes.items():
        by_file: dict[str, float] = defaultdict(float)
        for (target, _), share in cast.items():
            by_file[target] += share
        links[name] = heapq.nlargest(MAX_LINKS, by_file.items(), key=lambda link: link[1])
    ranks = dict(prior)
    for _ in range(ROUNDS):
        previous, ranks = ranks, dict(prior)
        for name, targets in links.items():
            passed = DAMPING * previous[name]
            for target, share in targets:
                ranks[target] += passed * share
    return ranks
