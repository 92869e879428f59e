"""Changes a shelf's files, so that neither a kill nor another process can lose or repeat a change.

A memory is first written as a hidden draft, and takes effect with one rename. So a draft that has
gone has been applied, which is all that a resumed run needs to know.
"""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from mewcode.base import disk, paths
from mewcode.base.errors import UsageError
from mewcode_steps.features.memory.entry import KINDS, Entry, parse_entry, write_entry
from mewcode_steps.features.memory.store import INDEX, INDEX_MARK, MAX_FILES, MemoryStore, is_index

DRAFT_SECONDS = 90 * 24 * 3600


@dataclass(frozen=True)
class Saved:
    entry: Entry
    is_new: bool = True
    """If not, `entry` is the memory that said the same already."""
    replaced: tuple[Entry, ...] = ()


def save(shelf: MemoryStore, entry: Entry) -> Saved:
    place = _prepare(shelf, learnt=entry.learnt)
    with disk.locked(shelf.folder):
        return _apply(shelf, entry, place / ".new.draft")


def write_draft(shelf: MemoryStore, entry: Entry, name: str) -> None:
    place = _prepare(shelf, learnt=True)
    with disk.locked(shelf.folder):
        _write(place / f".{name}.draft", write_entry(entry))


def apply_draft(shelf: MemoryStore, name: str) -> Saved | None:
    """None if that was done before."""
    draft = shelf.place(learnt=True) / f".{name}.draft"
    if not os.path.lexists(draft):
        return None
    _prepare(shelf, learnt=True)
    with disk.locked(shelf.folder):
        entry = parse_entry(draft.read_text(encoding="utf-8"), str(draft), shelf.level)
        return _apply(shelf, replace(entry, learnt=True), draft)


def remove(shelf: MemoryStore, entry: Entry) -> None:
    assert entry.path
    with disk.locked(shelf.folder):
        entry.path.unlink(missing_ok=True)
        _write_index(shelf, learnt=entry.learnt)


def put(shelf: MemoryStore, path: Path, text: str | None) -> None:
    """Writes exactly this file, or with None deletes it."""
    learnt = path.parent != shelf.folder
    _prepare(shelf, learnt=learnt)
    with disk.locked(shelf.folder):
        if text is None:
            path.unlink(missing_ok=True)
        else:
            _write(path, text)
        _write_index(shelf, learnt=learnt)


def file_name(entry: Entry, suffix: str) -> str:
    return f"{_slug(entry.text)}-{suffix}.md"


def _apply(shelf: MemoryStore, entry: Entry, draft: Path) -> Saved:
    known = shelf.refresh()
    current = [each for each in known if not each.replaced_by]
    twins = [each for each in current if each.fingerprint == entry.fingerprint]
    corrected = [each for each in current if each.version in entry.replaces and each not in twins]
    if twins and not corrected and (entry.learnt or _says_no_more(entry, twins[0])):
        draft.unlink(missing_ok=True)
        return Saved(twins[0], is_new=False)
    old = corrected + twins
    if not old and sum(each.learnt == entry.learnt for each in known) >= MAX_FILES:
        raise UsageError(f"{draft.parent} is full, at {MAX_FILES:,} memories. Forget some.")
    versions = {version for each in old for version in (each.version, *each.replaces)}
    outdated = [each for each in known if each.version in versions]
    entry = replace(entry, replaces=tuple(each.version for each in outdated))
    # A model's own words, as in a project's learnt memories, never come with every prompt.
    if any(each.always for each in old) and (shelf.level == "user" or not entry.learnt):
        entry = replace(entry, always=True)
    _write(draft, write_entry(entry))
    path = draft.rename(draft.with_name(file_name(entry, os.urandom(3).hex())))
    disk.sync(path.parent)
    # `replaces` hides them already. A run deletes nothing that a person wrote, and git may track.
    deleted = [each for each in outdated if each.learnt or not entry.learnt]
    for each in deleted:
        assert each.path
        each.path.unlink(missing_ok=True)
    for learnt in {entry.learnt, *(each.learnt for each in deleted)}:
        _write_index(shelf, learnt=learnt)
    return Saved(next((each for each in shelf.entries if each.path == path), entry), replaced=tuple(old))


def _says_no_more(entry: Entry, twin: Entry) -> bool:
    same = (entry.kind, entry.learnt) == (twin.kind, twin.learnt)
    return same and entry.always <= twin.always and set(entry.keywords) <= set(twin.keywords)


def _slug(text: str) -> str:
    return re.sub(r"[\W_]+", "-", text.lower()).encode()[:40].decode(errors="ignore").strip("-") or "memory"


def _prepare(shelf: MemoryStore, *, learnt: bool) -> Path:
    place = shelf.place(learnt=learnt)
    if link := shelf.link_on_the_way(place):
        raise UsageError(f"{link} is a symbolic link, so no memory is written there. Make it a folder.")
    if shelf.level == "user":
        paths.private_folder(place)
    place.mkdir(parents=True, exist_ok=True)
    if learnt and shelf.level == "project":
        # What git ignores is not in `changed`, is not rolled back and is not published.
        ignore = place / ".gitignore"
        if not os.path.lexists(ignore) or ignore.lstat().st_size == 0:
            ignore.write_text("*\n")
    for draft in place.glob(".*.draft"):
        with suppress(FileNotFoundError):
            if draft.lstat().st_mtime < time.time() - DRAFT_SECONDS:
                draft.unlink()
    return place


def _write_index(shelf: MemoryStore, *, learnt: bool) -> None:
    entries = [each for each in shelf.refresh() if each.learnt == learnt]
    index = shelf.place(learnt=learnt) / INDEX
    if os.path.lexists(index) and not is_index(index):
        return
    lines = [INDEX_MARK, "# Memory"]
    for kind in KINDS:
        if items := [_index_line(each) for each in entries if each.kind == kind]:
            lines += ["", f"## {kind.capitalize()}", "", *items]
    _write(index, "\n".join([*lines, ""]))


def _index_line(entry: Entry) -> str:
    assert entry.path
    title = re.sub(r"([\\\[\]<])", r"\\\1", " ".join(entry.text.split())[:100])
    target = re.sub(r"[^\w.-]", lambda match: quote(match[0]), entry.path.name)
    return f"- [{title}]({target})"


def _write(path: Path, text: str) -> None:
    """For the holder of the lock."""
    disk.replace_file(path, text.encode(), draft=".partial.draft")
