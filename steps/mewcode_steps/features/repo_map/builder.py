"""Builds a map. It runs as a child process, so that parsing can neither stall nor crash the engine."""

import gc
import json
import multiprocessing
import os
import stat
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from mewcode.base import disk
from mewcode_steps.features.repo_map.languages import language_of
from mewcode_steps.features.repo_map.page_rank import Focus, Key, rank, weight_of
from mewcode_steps.features.repo_map.symbols import Symbol, Symbols, read_symbols
from mewcode_steps.models.tokens import estimate_tokens

MAX_MISSES = 20
MAX_SOURCE_BYTES = 500_000
MAX_AVERAGE_LINE = 300
"""Beyond this a file is minified or data."""
MAX_WORKERS, FILES_PER_WORKER = 8, 500
CACHE_FORMAT = 2
Cache = dict[str, Any]
"""By path: the file's stamp and its symbols, or None if it is skipped."""


def write_outline(
    files: Mapping[str, Symbols], ranked: Sequence[Key], labels: Mapping[str, str], tokens: int
) -> tuple[str, int]:
    """The text, and how many definitions it has. A member brings the lines of what holds it."""
    chosen: dict[str, dict[int, str]] = {}
    misses = 0
    for name, position in ranked:
        shown = chosen.get(name, {})
        chain = _chain(files[name].definitions, position)
        new = {
            at: f"{' ' * depth}{each.line} {each.signature}"
            for depth, (at, each) in enumerate(chain, 1)
            if at not in shown
        }
        cost = sum(
            estimate_tokens(f"{line}\n") for line in (*new.values(), *([] if shown else [labels[name]]))
        )
        if cost <= tokens:
            tokens, chosen[name] = tokens - cost, shown | new
        elif (misses := misses + 1) > MAX_MISSES:
            break
    lines = [
        line for name, shown in chosen.items() for line in (labels[name], *map(shown.get, sorted(shown)))
    ]
    return "\n".join(map(str, lines)), sum(map(len, chosen.values()))


def _chain(definitions: Sequence[Symbol], position: int) -> list[tuple[int, Symbol]]:
    """The outermost first."""
    chain = []
    while position >= 0:
        chain.append((position, definitions[position]))
        position = definitions[position].parent
    return chain[::-1]


def build_map(
    folder: str, labels: Mapping[str, str], focus: Focus, tokens: int, seconds: float, cache_file: str = ""
) -> str:
    """`labels` has the files to map, relative to `folder`, each with the name to show."""
    # A stub repeats its module.
    wanted = [name for name in labels if not (name.endswith(".pyi") and name[:-1] in labels)]
    names = sorted(
        wanted, key=lambda name: (not focus.has_file(name), -weight_of(name), name.count("/"), name)
    )
    files, late = _read_all(folder, names, time.monotonic() + seconds, cache_file)
    ranked, is_focused = rank(files, focus)
    notes = []
    if any(focus) and not is_focused:
        notes.append("Nothing matches the focus.")
    if late:
        notes.append(f"Time ran out with {late:,} files unread; call again to go on, or narrow the path.")
    if skipped := len(names) - len(files) - late:
        notes.append(f"{skipped:,} large, minified or unreadable file(s) skipped.")

    def footer(shown: int) -> str:
        counts = f"{shown:,} of {len(ranked):,} definitions in {len(files):,} file(s), most used first."
        return f"[{' '.join([counts, *notes])}]"

    text, shown = write_outline(files, ranked, labels, tokens - estimate_tokens(footer(len(ranked))))
    return f"{text}\n{footer(shown)}".lstrip()


def _read_all(
    folder: str, names: Sequence[str], deadline: float, cache_file: str
) -> tuple[dict[str, Symbols], int]:
    """Also returns how many files there was no time for."""
    cache, stamps = _load(cache_file), {}
    paths = {name: os.path.join(folder, name) for name in names}
    for path in paths.values():
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_SOURCE_BYTES:
                stamps[path] = [CACHE_FORMAT, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    stale = [path for path, stamp in stamps.items() if cache.get(path, [None])[0] != stamp]
    fresh = dict(_read_until(stale, deadline))
    cache |= {path: [stamps[path], symbols] for path, symbols in fresh.items()}
    if fresh and cache_file:
        _save(cache_file, cache)
    files = {}
    for name, path in paths.items():
        stamp, symbols = cache.get(path, (None, None))
        if symbols and stamp == stamps.get(path):
            files[name] = Symbols([Symbol(*each) for each in symbols[0]], symbols[1])
    return files, len(stale) - len(fresh)


def _read_until(paths: Sequence[str], deadline: float) -> Iterator[tuple[str, Symbols | None]]:
    """At least one file, so that every call gets further."""
    workers = min(os.cpu_count() or 1, MAX_WORKERS, len(paths) // FILES_PER_WORKER)
    with ExitStack() as stack:
        results: Iterator[Symbols | None] = map(_read, paths)
        if workers > 1:
            pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
            stack.callback(pool.shutdown, cancel_futures=True)
            results = pool.map(_read, paths, chunksize=32)
        for path, symbols in zip(paths, results, strict=True):
            yield path, symbols
            if time.monotonic() > deadline:
                return


def _read(path: str) -> Symbols | None:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_SOURCE_BYTES)
    except OSError:
        return None
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", "replace").replace("\r\n", "\n")
    language = language_of(path)
    if language is None or "\0" in text or len(text) > MAX_AVERAGE_LINE * (text.count("\n") + 3):
        return None
    return read_symbols(text, language)


def _load(cache_file: str) -> Cache:
    with suppress(OSError, ValueError), open(cache_file, encoding="ascii") as file:
        return dict(json.load(file))
    return {}


def _save(cache_file: str, cache: Cache) -> None:
    """Other agents of the run may be reading or writing it."""
    with suppress(OSError):
        disk.replace_file(Path(cache_file), json.dumps(cache, separators=(",", ":")).encode(), durable=False)


if __name__ == "__main__":
    # Millions of small objects and no cycles: collecting would only cost time.
    gc.disable()
    request = json.load(sys.stdin)
    request["focus"] = Focus(*map(tuple, request["focus"]))
    sys.stdout.buffer.write(build_map(**request).encode(errors="replace"))
