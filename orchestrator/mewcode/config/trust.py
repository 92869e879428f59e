"""Whether the user has agreed to a project's settings and workflows as they are now."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from mewcode.base import disk, paths
from mewcode.base.errors import InvalidFile, Problem
from mewcode.config.gates import ALLOW, Gated, split_settings, without_empty, workflow_files
from mewcode.config.settings import settings_parts
from mewcode.files.document import Document
from mewcode.files.yaml_file import parse_document, read_document

CONFIG_FILES = ("config.yaml", "config.local.yaml")
REMEDY = "Look them over and accept them with: mewcode trust"
_MAX_NAMED = 12


def trusted_by_environment() -> bool:
    return os.environ.get("MEWCODE_TRUST", "").strip().lower() in ("1", "true", "yes")


class Trust:
    """One reading of a project, so that the settings that are checked are the ones that are used.

    The record holds hashes. Those under `project` were accepted as a whole, and lapse together when
    anything changes. Those under `own` count singly: what the user made through MewCode itself.
    While MewCode edits an accepted setting, `next` holds what `project` is about to become.
    """

    def __init__(self, directory: Path) -> None:
        self.root = paths.project_root(directory.resolve())
        self.folder = self.root / paths.PROJECT_FOLDER
        self._record = paths.home() / "trust" / f"{hashlib.sha256(os.fsencode(self.root)).hexdigest()}.json"
        self._accepted: set[str] = set()
        self._own: set[str] = set()
        self._next: set[str] | None = None
        # A damaged record trusts nothing.
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(self._record.read_bytes())
            self._accepted, self._own = set(stored["project"]), set(stored["own"])
            self._next = set(stored["next"]) if "next" in stored else None
        self._documents: dict[Path, Document] = {}
        self.drafted: Path | None = None
        """The file that this reading takes to be edited already."""

    def has(self, file: Path) -> bool:
        return file == self.drafted or os.path.lexists(file)

    @property
    def is_users_folder(self) -> bool:
        return os.path.realpath(self.folder) == str(paths.home())

    def read(self, file: Path) -> Document:
        if file not in self._documents:
            if os.path.exists(file) and not os.path.isfile(file):
                raise InvalidFile([Problem(str(file), "cannot be read: it is not a regular file")])
            self._documents[file] = document = read_document(file)
            document.data = without_empty(document.data)
        return self._documents[file]

    @cached_property
    def gated(self) -> list[Gated]:
        if self.is_users_folder:
            return []
        found = []
        for file in filter(self.has, (self.folder / name for name in CONFIG_FILES)):
            with suppress(InvalidFile):  # Loading the settings reports it.
                found += split_settings(file, self.read(file).data, self.is_own)[1]
        return found + workflow_files(self.folder / "workflows", self.root)

    def is_own(self, item: Gated) -> bool:
        return item.digest in self._own

    def is_new(self, item: Gated) -> bool:
        return not self.is_own(item) and item.digest not in self._accepted

    @property
    def was_granted(self) -> bool:
        return bool(self._accepted)

    @cached_property
    def pending(self) -> list[Gated]:
        """What the record does not cover."""
        foreign = [item for item in self.gated if not self.is_own(item)]
        digests = {item.digest for item in foreign}
        if self._next is not None and digests == self._next - self._own:
            self._accepted, self._next = self._next, None
        return [] if digests == self._accepted - self._own else foreign

    @property
    def ignored(self) -> list[Gated]:
        return [] if trusted_by_environment() else self.pending

    @property
    def guards_lapsed(self) -> bool:
        lapsed = (item for item in self.ignored if item.key) if self.was_granted else ()
        return any(part.guards(item.key, item.value) for item in lapsed for part in settings_parts())

    def ignores(self, file: Path) -> bool:
        return any(item.file == file and not item.key for item in self.ignored)

    def settings_in_force(self, file: Path) -> Any:
        data = self.read(file).data
        return split_settings(file, data, self.is_own)[0] if self.ignored else data

    def label(self, item: Gated) -> str:
        return item.key or os.path.relpath(item.file, self.root)

    @property
    def notice(self) -> str:
        names = list(dict.fromkeys(map(self.label, self.ignored)))
        if not names:
            return ""
        more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
        state = "has changed since you trusted it" if self.was_granted else "is not trusted"
        return f"This project {state}, so these are ignored: {', '.join(names[:_MAX_NAMED])}{more}. {REMEDY}"

    def grant(self) -> None:
        self._accepted, self._next = {item.digest for item in self.gated}, None
        self._save()

    def vouch(self, items: Iterable[Gated]) -> None:
        """Trusts these alone, whatever else the project holds."""
        self._own |= {item.digest for item in items}
        self._save()

    def after_edit(
        self, file: Path, text: str, restored: Mapping[str, str] | None = None
    ) -> tuple["Trust", dict[str, str]]:
        """The reading once MewCode has put `text` in `file`; and by key, the standing of what that removes.

        Nothing else gains or loses trust. A standing is `own`, `project` or empty, and an undo
        says which are to be `restored`.
        """
        is_trusted = not self.pending and self.was_granted
        later, document = Trust(self.root), parse_document(text, str(file))
        document.data = without_empty(document.data)
        later._documents, later.drafted = self._documents | {file: document}, file
        old, new = ({item.digest: item for item in each.gated if item.key} for each in (self, later))
        gone = old.keys() - new.keys()
        standings = {old[digest].key: self._standing(digest) for digest in gone}
        later._own, later._accepted, later._next = self._own - gone, self._accepted - gone, None
        for digest in new.keys() - old.keys():
            key = new[digest].key
            # After a revocation there is no standing to go back to.
            standing = "own" if restored is None else restored.get(key, "") * self._record.exists()
            if key != ".".join(ALLOW):
                standing = standings.get(key, standing)
                # It may be one field of the project's provider or server, and must not outlast the rest.
                if standing and is_trusted:
                    standing = "project"
                elif key in ("providers", "mcp_servers") and self.pending and not self.ignored:
                    standing = ""
            if standing:
                (later._own if standing == "own" else later._accepted).add(digest)
        return later, standings

    def _standing(self, digest: str) -> str:
        return "own" if digest in self._own else "project" if digest in self._accepted else ""

    @contextmanager
    def passing_to(self, later: "Trust") -> Iterator[None]:
        """Write the file inside. Meanwhile the record covers both its texts, so a kill lapses nothing."""
        if (self._own, self._accepted) == (later._own, later._accepted):
            yield
            return
        self._own, self._next = self._own | later._own, later._accepted
        self._save()
        yield
        later._save()

    def revoke(self) -> bool:
        existed = self._record.exists()
        self._record.unlink(missing_ok=True)
        return existed

    def _save(self) -> None:
        stored = {"path": str(self.root), "project": sorted(self._accepted), "own": sorted(self._own)}
        stored |= {} if self._next is None else {"next": sorted(self._next)}
        paths.private_folder(self._record.parent)
        disk.replace_file(self._record, json.dumps(stored).encode(), private=True)
        self.__dict__.pop("pending", None)
