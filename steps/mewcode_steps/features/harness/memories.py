"""Works out a change to one memory's file."""

from dataclasses import replace
from pathlib import Path

from mewcode.base.errors import MewError
from mewcode_steps.features.harness.change import NothingToChange, SettingsChange, diff_of
from mewcode_steps.features.harness.settings_files import text_of
from mewcode_steps.features.memory.entry import Entry, write_entry
from mewcode_steps.features.memory.library import Library
from mewcode_steps.features.memory.screen import holds_secret, screened
from mewcode_steps.features.memory.store import MAX_FILES
from mewcode_steps.features.memory.writer import file_name


def added(library: Library, entry: Entry, suffix: str) -> SettingsChange:
    entry, known = screened(entry, library.secrets), library.entries(entry.level)
    if twin := next((e for e in known if e.fingerprint == entry.fingerprint and not e.replaced_by), None):
        raise NothingToChange(f"Nothing was changed: that is remembered already, as {twin.id}.")
    place = library.shelf(entry.level).place(learnt=True)
    if sum(each.learnt for each in known) >= MAX_FILES:
        raise MewError(f"{place} is full, at {MAX_FILES:,} memories. Forget some.")
    file = place / file_name(entry, suffix)
    return _change(library, f"Remember {entry.level}/learnt/{file.stem}", entry, file, write_entry(entry))


def updated(library: Library, old: Entry, new: Entry) -> SettingsChange:
    assert old.path
    if (new := screened(new, library.secrets)) == old:
        raise NothingToChange(f"Nothing was changed: {old.id} says that already.")
    judged = replace(old, always=old.always or new.always)
    return _change(library, f"Rewrite the memory {old.id}", judged, old.path, write_entry(new))


def forgotten(library: Library, entry: Entry) -> SettingsChange:
    assert entry.path
    return _change(library, f"Forget {entry.id}", entry, entry.path, None)


def _change(library: Library, summary: str, entry: Entry, file: Path, after: str | None) -> SettingsChange:
    shelf, before = library.shelf(entry.level), text_of(file)
    if link := shelf.link_on_the_way(file.parent) or (file if file.is_symlink() else None):
        raise MewError(f"{link} is a symbolic link. A person must make this change.")
    if holds_secret(before or "", library.secrets):
        raise MewError(f"{entry.id} holds a credential, which the log cannot keep. Ask a person.")
    reasons = {
        "This memory is read in every project": entry.level == "user",
        "This memory comes with every prompt": entry.always,
        "A person wrote this memory": not entry.learnt,
    }
    reason = next((text for text, holds in reasons.items() if holds), "")
    diff = diff_of(file, before, after)
    return SettingsChange(summary, file, before, after, diff, reason, shelf=(shelf.level, str(shelf.folder)))
