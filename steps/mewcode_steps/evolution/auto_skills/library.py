"""One project's generated skills, and the record of what happened to them.

Each change is one transaction and writes a record under the caller's `key`. A key that is on record
already changes nothing, so a step that is resumed is applied once. Calls may wait for a lock.
"""

import hashlib
import json
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import MewError, UsageError, suggest
from mewcode.base.secrets import Secrets
from mewcode_steps.evolution.auto_skills.entries import LIVE, AutoSkill, Origin, SkillDraft, SkillEvent, State
from mewcode_steps.evolution.auto_skills.screen import PREFIX, RefusedDraft, screened, skill_file, slug
from mewcode_steps.features.skills.skill import parse_skill

FORMAT = 1
LOCK_WAIT_SECONDS = 30
_TABLES = (
    "CREATE TABLE skills (name TEXT PRIMARY KEY, description TEXT NOT NULL, path TEXT NOT NULL,"
    " kind TEXT NOT NULL, state TEXT NOT NULL, reason TEXT NOT NULL, sources TEXT NOT NULL,"
    " created REAL NOT NULL, changed REAL NOT NULL)",
    "CREATE TABLE records (id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, path TEXT NOT NULL,"
    " event TEXT NOT NULL, skill TEXT, run TEXT, cycle TEXT, data TEXT NOT NULL, key TEXT NOT NULL UNIQUE)",
    "CREATE INDEX records_of_skill ON records (skill, event)",
    # `before` is null for a skill that did not exist; `after` is the state it was last given here.
    "CREATE TABLE backups (backup TEXT NOT NULL, skill TEXT NOT NULL, before TEXT, after TEXT NOT NULL,"
    " PRIMARY KEY (backup, skill))",
)
__all__ = ["AutoSkill", "AutoSkills", "RefusedDraft", "SkillDraft", "SkillEvent", "library_for"]
_RECORD = "SELECT id, at, path, event, skill, run, cycle, data FROM records"


@contextmanager
def transaction(file: Path, *, writes: bool) -> Iterator[sqlite3.Connection]:
    """Reading a library that does not exist finds it empty, and creates nothing."""
    try:
        if writes:
            paths.private_folder(file.parent)
        elif file.exists():
            with closing(_connect(file)) as connection:
                connection.execute("BEGIN")
                if _has_tables(connection, file):
                    yield connection
                    return
        with closing(_connect(file if writes else ":memory:")) as connection:
            connection.execute("BEGIN IMMEDIATE")
            if not _has_tables(connection, file):
                for statement in (*_TABLES, f"PRAGMA user_version = {FORMAT}"):
                    connection.execute(statement)
            yield connection
            connection.execute("COMMIT")
    except (sqlite3.Error, OSError) as error:
        remedy = "If it is damaged, move its folder away to start anew."
        raise MewError(f"Cannot use the generated skills in {file}: {error}. {remedy}") from None


def _connect(file: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(file, timeout=LOCK_WAIT_SECONDS, isolation_level=None)


def _has_tables(connection: sqlite3.Connection, file: Path) -> bool:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise MewError(f"{file} has format {version}, from a newer MewCode. Upgrade MewCode to use it.")
    return bool(version)


class AutoSkills:
    """The database says which skills exist. A skill's file is written before its row, and never rewritten."""

    def __init__(self, folder: Path, secrets: Secrets | None = None, cycle: str | None = None) -> None:
        """`cycle` is the run of `evolve` that new records will name."""
        self.folder = folder
        self.database = folder / "_library.db"
        self.secrets = secrets or Secrets()
        self.cycle = cycle
        self._open: sqlite3.Connection | None = None

    def skills(self, *states: State, path: Origin | None = None) -> list[AutoSkill]:
        """Oldest first."""
        rows = self._select("SELECT * FROM skills ORDER BY created, name")
        found = (replace(AutoSkill(*row), sources=tuple(json.loads(row[6]))) for row in rows)
        return [each for each in found if (not states or each.state in states) and path in (None, each.path)]

    def get(self, name: str) -> AutoSkill:
        """Raises `UsageError`."""
        skills = {each.name: each for each in self.skills()}
        if found := skills.get(name.lower()) or skills.get(f"auto-{name.lower()}"):
            return found
        raise UsageError(f"There is no generated skill '{name}'. {suggest(name, skills)}".strip())

    def file_of(self, name: str) -> Path:
        return self.folder / name / "SKILL.md"

    def text_of(self, name: str) -> str:
        """Empty if someone deleted the file."""
        try:
            return self.file_of(name).read_text(encoding="utf-8", errors="replace")
        except OSError:
            return ""

    def records(self, limit: int = -1, **wanted: str | int | None) -> list[SkillEvent]:
        """The latest `limit`, oldest first, by `id`, `key`, `path`, `event`, `skill`, `run` or `cycle`."""
        given = {column: value for column, value in wanted.items() if value is not None}
        where = " AND ".join(f"{column} = ?" for column in given) or "1"
        rows = self._select(f"{_RECORD} WHERE {where} ORDER BY id DESC LIMIT ?", *given.values(), limit)
        return [replace(SkillEvent(*row), data=json.loads(row[7])) for row in reversed(rows)]

    @contextmanager
    def atomically(self) -> Iterator[sqlite3.Connection]:
        """Makes the calls inside it one transaction. The object must not be shared meanwhile."""
        if self._open:
            yield self._open
            return
        with transaction(self.database, writes=True) as self._open:
            try:
                yield self._open
            finally:
                self._open = None

    def record(
        self,
        key: str,
        path: Origin,
        event: str,
        data: Mapping[str, Any] | None = None,
        *,
        skill: str | None = None,
        run: str | None = None,
    ) -> bool:
        """Whether it is new."""
        text = json.dumps(self.secrets.redact(dict(data or {})))
        with self.atomically() as database:
            if self.records(key=key):
                return False
            row = (time.time(), path, event, skill, run, self.cycle, text, key)
            database.execute("INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            return True

    def add(self, key: str, draft: SkillDraft, *, limit: int, backup: str | None = None) -> str:
        """Stores a candidate, and returns the name that it got. Raises `RefusedDraft`.

        At `limit` live skills, the candidate with the fewest sources makes room, the oldest first.
        """
        with self.atomically():
            if done := self.records(key=key):
                return str(done[0].skill)
            draft = screened(draft, self.secrets)
            self._make_room(key, limit, backup)
            draft = replace(draft, name=self._free_name(draft.name))
            self._insert(draft)
            name, sources = draft.name, list(draft.sources)
            self._back_up(backup, name, None, "candidate")
            self.record(key, draft.path, "created", {"kind": draft.kind, "sources": sources}, skill=name)
            return name

    def restore(self, rolled_back: SkillEvent) -> None:
        """Makes a candidate again of the text that the record has kept."""
        data, name = rolled_back.data, str(rolled_back.skill)
        skill = parse_skill(data["text"], self.file_of(name), "")
        draft = SkillDraft(
            name, skill.description, skill.body, rolled_back.path, data["kind"], data["sources"]
        )
        with self.atomically():
            self._insert(draft)

    def set_state(self, key: str, name: str, state: State, reason: str, *, backup: str | None = None) -> bool:
        """Whether it changed. A retired skill stays so, since a person may have retired it meanwhile.

        Activating a skill supersedes the other live ones of its path and kind.
        """
        with self.atomically():
            if self.records(key=key):
                return False
            skill = self.get(name)
            if skill.state not in LIVE or skill.state == state:
                return False
            self._move(key, skill, state, reason, backup)
            for other in self.skills(*LIVE, path=skill.path) if state == "active" else ():
                if other.kind == skill.kind and other.name != skill.name:
                    self._move(f"{key}/{other.name}", other, "superseded", f"by {skill.name}", backup)
            return True

    def add_source(self, name: str, run: str) -> None:
        with self.atomically() as database:
            sources = json.dumps(list(dict.fromkeys((*self.get(name).sources, run))))
            database.execute("UPDATE skills SET sources = ? WHERE name = ?", (sources, name))

    def roll_back(self, backup: str, reason: str) -> None:
        """Undoes the changes made with that `backup`, and no others. Removed text goes on record."""
        query = "SELECT skill, before, after FROM backups WHERE backup = ? ORDER BY rowid DESC"
        with self.atomically() as database:
            for name, before, after in self._select(query, backup):
                key, skill = f"{backup}/rolled back/{name}", self.get(name)
                if before is None:
                    data = {"reason": reason, "kind": skill.kind, "sources": list(skill.sources)}
                    self.record(
                        key, skill.path, "rolled_back", data | {"text": self.text_of(name)}, skill=name
                    )
                    self._delete(name)
                elif skill.state == after:
                    self._move(key, skill, before, f"restored: {reason}", None)
            database.execute("DELETE FROM backups WHERE backup = ?", (backup,))
        self._sweep()

    def prune(self, before: float) -> None:
        """Forgets skills that were retired before that time, and old records of no remaining skill."""
        if not self.database.exists():
            return
        with self.atomically() as database:
            for skill in self.skills("deprecated", "superseded"):
                if skill.changed < before:
                    self._delete(skill.name)
            unowned = "skill IS NULL OR skill NOT IN (SELECT name FROM skills)"
            database.execute(f"DELETE FROM records WHERE at < ? AND ({unowned})", (before,))
        self._sweep()

    def _select(self, query: str, *values: Any) -> list[Any]:
        if self._open:
            return self._open.execute(query, values).fetchall()
        with transaction(self.database, writes=False) as database:
            return database.execute(query, values).fetchall()

    def _move(self, key: str, skill: AutoSkill, state: State, reason: str, backup: str | None) -> None:
        reason = self.secrets.redact_text(reason)
        change = "UPDATE skills SET state = ?, reason = ?, changed = ? WHERE name = ?"
        self._select(change, state, reason, time.time(), skill.name)
        self._back_up(backup, skill.name, skill.state, state)
        event = "activated" if state == "active" else state
        self.record(key, skill.path, event, {"from": skill.state, "reason": reason}, skill=skill.name)

    def _back_up(self, backup: str | None, name: str, before: State | None, after: State) -> None:
        if backup:
            keep_first = "ON CONFLICT (backup, skill) DO UPDATE SET after = excluded.after"
            self._select(f"INSERT INTO backups VALUES (?, ?, ?, ?) {keep_first}", backup, name, before, after)

    def _make_room(self, key: str, limit: int, backup: str | None) -> None:
        excess = len(self.skills(*LIVE)) + 1 - limit
        candidates: Sequence[AutoSkill] = sorted(self.skills("candidate"), key=lambda each: len(each.sources))
        if excess > len(candidates):
            raise RefusedDraft(
                f"The limit of {limit} skills is reached. Deprecate one, or raise max_auto_skills."
            )
        for each in candidates[: max(excess, 0)]:
            self._move(f"{key}/{each.name}", each, "deprecated", "made room for a newer candidate", backup)

    def _free_name(self, wanted: str) -> str:
        """Not even a removed skill's name is used again, so that a record is about one text."""
        names = (f"{wanted}-{number}" if number > 1 else wanted for number in count(1))
        return next(name for name in names if not self.records(1, skill=name))

    def _insert(self, draft: SkillDraft) -> None:
        paths.private_folder(self.folder / draft.name)
        with self.file_of(draft.name).open("w", encoding="utf-8") as file:
            file.write(skill_file(draft))
            file.flush()
            os.fsync(file.fileno())
        row = (draft.name, draft.description, draft.path, draft.kind, json.dumps(list(draft.sources)))
        now = time.time()
        self._select("INSERT INTO skills VALUES (?, ?, ?, ?, 'candidate', 'new', ?, ?, ?)", *row, now, now)

    def _delete(self, name: str) -> None:
        self._select("DELETE FROM skills WHERE name = ?", name)
        self._select("DELETE FROM backups WHERE skill = ?", name)

    def _sweep(self) -> None:
        """Removes the folders that have no row, once that is committed. A kill in `add` may leave one too."""
        if self._open:
            return
        with self.atomically():
            kept = {each.name for each in self.skills()}
            for folder in [each for each in self.folder.glob(f"{PREFIX}*") if each.name not in kept]:
                shutil.rmtree(folder, ignore_errors=True)


def library_for(directory: Path, secrets: Secrets | None = None, cycle: str | None = None) -> AutoSkills:
    """In the user's home, so no checkout is dirtied; and by project, so no project teaches another."""
    root = paths.project_root(directory.resolve())
    digest = hashlib.sha256(os.fsencode(root)).hexdigest()[:12]
    folder = paths.home() / "skills" / "auto-generated" / f"{slug(root.name) or 'project'}-{digest}"
    return AutoSkills(folder, secrets, cycle)
