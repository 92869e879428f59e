"""What `mewcode harness` does: lists changes, and takes them back."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import MewError, UsageError, suggest
from mewcode.base.secrets import CREDENTIAL_VARIABLES, Secrets
from mewcode.config.loader import load_config
from mewcode.config.trust import Trust
from mewcode.config.writer import settings_lock
from mewcode.engine.waits import given_answer
from mewcode_steps.features.harness.change import Edit, SettingsChange, diff_of, digest
from mewcode_steps.features.harness.log import Log, Logged, undone_by
from mewcode_steps.features.harness.settings_files import applied, rewritten, text_of
from mewcode_steps.features.harness.writer import new_id, write


def list_changes(directory: Path, *, everywhere: bool = False) -> tuple[list[dict[str, Any]], list[str]]:
    """Those that bear on this project, the newest first; and why any entry is left out."""
    log = Log()
    with settings_lock():
        entries = log.entries()
    undone = undone_by(entries)
    shown = [each for each in reversed(entries) if everywhere or _bears_on(each, directory)]
    return _secrets(directory).redact([each.public(undone.get(each.id)) for each in shown]), log.problems


def undo_change(directory: Path, name: str | None = None) -> dict[str, Any]:
    """By default the project's latest change that stands. Returns the undo's own entry."""
    log = Log()
    with settings_lock():
        entry = _chosen(log.entries(), directory, name)
        project, user = Path(entry.project), given_answer("", "", "terminal")["user"]
        try:
            return write(_reverse(entry), log, project, id=new_id(), undoes=entry.id, approver=user).public()
        except (MewError, OSError) as error:
            raise MewError(f"Cannot undo {entry.id}. {error}") from None


def _chosen(entries: list[Logged], directory: Path, name: str | None) -> Logged:
    undone = undone_by(entries)
    if name is None:
        standing = [e for e in entries if _bears_on(e, directory) and not e.undoes and e.id not in undone]
        if not standing:
            raise UsageError("There is no change to undo here. `mewcode harness log --all` shows the others.")
        return standing[-1]
    found = [each for each in entries if name and each.id.startswith(name)]
    if len(found) > 1:
        raise UsageError(
            f"'{name}' could be {' or '.join(each.id for each in found[:5])}. Give the whole id."
        )
    if not found:
        raise UsageError(
            f"There is no change '{name}'. {suggest(name, [each.id for each in entries])}".strip()
        )
    if found[0].id in undone:
        raise UsageError(f"{found[0].id} is undone already, by {undone[found[0].id]}.")
    return found[0]


def _reverse(entry: Logged) -> SettingsChange:
    file, summary = Path(entry.file), f"Undo {entry.id}: {entry.summary}"
    present, edit = text_of(file), None
    if entry.edit:
        key, of, old, new = entry.edit
        edit = Edit(key, of, new, old)
    if digest(present) == entry.after:
        earlier = None if entry.before is None else entry.splice.reversed_in(present or "")
    elif edit and present is not None:
        earlier = applied(edit, present, file)
    else:
        raise MewError(f"{file} has been edited since, and is left as it is.")
    if entry.shelf:
        return SettingsChange(
            summary, file, present, earlier, diff_of(file, present, earlier), shelf=entry.shelf
        )
    project = Path(entry.project)
    change = rewritten(summary, file, present, earlier, Trust(project), _secrets(project), entry.standings)
    return replace(change, edit=edit)


def _bears_on(entry: Logged, directory: Path) -> bool:
    is_users = entry.shelf[0] == "user" if entry.shelf else Path(entry.file).parent == paths.home()
    return is_users or entry.project == str(paths.project_root(directory.resolve()))


def _secrets(directory: Path) -> Secrets:
    with suppress(MewError):
        return load_config(directory).secrets()
    return Secrets(variables=CREDENTIAL_VARIABLES)
