"""Writes a change, its entry in the log and its trust, so that a kill at any point loses none of them."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import MewError
from mewcode.config.writer import write_settings
from mewcode_steps.features.harness.change import SettingsChange, digest
from mewcode_steps.features.harness.log import Log, Logged, Splice
from mewcode_steps.features.harness.settings_files import text_of
from mewcode_steps.features.memory.store import MemoryStore
from mewcode_steps.features.memory.writer import put


def new_id() -> str:
    return os.urandom(5).hex()


def write(change: SettingsChange, log: Log, directory: Path, **about: Any) -> Logged:
    """For the holder of the settings' lock. `about` is the entry's `id`, and who made the change."""
    entry = Logged(
        time=datetime.now(UTC).isoformat(timespec="microseconds"),
        project=str(paths.project_root(directory.resolve())),
        summary=change.summary,
        file=str(change.file),
        diff=change.diff,
        before=digest(change.before),
        after=digest(change.after),
        splice=Splice.between(change.before or "", change.after or ""),
        edit=list(change.edit) if change.edit else None,
        standings=change.standings,
        **{"shelf": change.shelf, **about},
    )
    log.save(entry)
    # An editor takes no lock.
    if text_of(change.file) != change.before:
        log.drop(entry)
        raise MewError(f"{change.file} was edited just now, so nothing was written. Try again.")
    if entry.shelf:
        put(MemoryStore(entry.shelf[0], Path(entry.shelf[1])), change.file, change.after)
    else:
        assert change.trust
        with change.trust[0].passing_to(change.trust[1]):
            write_settings(change.file, change.after)
    entry.state = "applied"
    log.save(entry)
    return entry
