"""Builds a map. It runs as a child process, so that parsing can neither stall nor crash the engine."""

import gc
import json
import os
import stat
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from mewcode_steps.agent.repo_map.languages import language_of
from mewcode_steps.agent.repo_map.outline import write_outline
from mewcode_steps.agent.repo_map.ranking import Focus, rank, weight_of
from mewcode_steps.agent.repo_map.symbols import Definition, Symbols, read_symbols
from mewcode_steps.agent.tokens import estimate_tokens

MAX_SOURCE_BYTES = 500_000
MAX_AVERAGE_LINE = 300
"""Beyond this a file is minified or data."""
CACHE_FORMAT = 1

Cache = dict[str, Any]
"""By path: the file's stamp, its definitions and its uses."""


def build_map(
    folder: str, labels: Mapping[str, str], focus: Focus, tokens: int, seconds: float, cache_file: str = ""
) -> str:
    """`labels` has the files to map, relative to `folder`, each with the name to show."""
    names = sorted(
        labels, key=lambda name: (not focus.has_file(name), -weight_of(name), name.count("/"), name)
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
    cache, files, late, is_changed = _load(cache_file), {}, 0, False
    for name in names:
        path = os.path.join(folder, name)
        with suppress(OSError):
            status = os.lstat(path)
            if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_SOURCE_BYTES:
                continue
            stamp = [CACHE_FORMAT, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            if (entry := cache.get(path)) and entry[0] == stamp:
                files[name] = Symbols([Definition(*each) for each in entry[1]], entry[2])
            elif is_changed and time.monotonic() > deadline:
                late += 1
            elif symbols := _read(path):
                files[name], cache[path], is_changed = symbols, [stamp, *symbols], True
    if is_changed and cache_file:
        _save(cache_file, cache)
    return files, late


def _read(path: str) -> Symbols | None:
    with open(path, "rb") as file:
        content = file.read(MAX_SOURCE_BYTES)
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
    draft = f"{cache_file}.{os.getpid()}"
    with suppress(OSError):
        with open(draft, "w", encoding="ascii") as file:
            file.write(json.dumps(cache, separators=(",", ":")))
        os.replace(draft, cache_file)


if __name__ == "__main__":
    # Millions of small objects and no cycles: collecting would only cost time.
    gc.disable()
    request = json.load(sys.stdin)
    request["focus"] = Focus(*map(tuple, request["focus"]))
    sys.stdout.buffer.write(build_map(**request).encode(errors="replace"))
