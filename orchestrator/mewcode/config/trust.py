"""Whether the user has agreed to a project's settings and workflows as they are now."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from mewcode import paths
from mewcode.config.gating import Gated, split_settings, without_empty, workflow_files
from mewcode.errors import InvalidFile, Problem
from mewcode.files.document import Document
from mewcode.files.yaml_file import read_document

CONFIG_FILES = ("config.yaml", "config.local.yaml")
REMEDY = "Look them over and accept them with: mewcode trust"
_MAX_NAMED = 12


def trusted_by_environment() -> bool:
    return os.environ.get("MEWCODE_TRUST", "").strip().lower() in ("1", "true", "yes")


class Trust:
    """One reading of a project, so that the settings that are checked are the ones that are used.

    The record holds hashes. Those under `project` were accepted as a whole, and lapse together when
    anything changes. Those under `own` count singly: what the user made through MewCode itself.
    """

    def __init__(self, directory: Path) -> None:
        self.root = paths.project_root(directory.resolve())
        self.folder = self.root / paths.PROJECT_FOLDER
        self._record = paths.home() / "trust" / f"{hashlib.sha256(os.fsencode(self.root)).hexdigest()}.json"
        self._accepted: set[str] = set()
        self._own: set[str] = set()
        # A damaged record trusts nothing.
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(self._record.read_bytes())
            self._accepted, self._own = set(stored["project"]), set(stored["own"])
        self._documents: dict[Path, Document] = {}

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
        for file in filter(os.path.lexists, (self.folder / name for name in CONFIG_FILES)):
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
        return [] if {item.digest for item in foreign} == self._accepted - self._own else foreign

    @property
    def ignored(self) -> list[Gated]:
        return [] if trusted_by_environment() else self.pending

    @property
    def guards_lapsed(self) -> bool:
        files = (
            {item.file for item in self.ignored if item.key.startswith("hooks")} if self.was_granted else ()
        )
        return any("pre_tool_use" in str(self.read(file).data["hooks"]) for file in files)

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
        self._accepted = {item.digest for item in self.gated}
        self._save()

    def vouch(self, items: Iterable[Gated]) -> None:
        """Trusts these alone, whatever else the project holds."""
        self._own |= {item.digest for item in items}
        self._save()

    def revoke(self) -> bool:
        existed = self._record.exists()
        self._record.unlink(missing_ok=True)
        return existed

    def _save(self) -> None:
        stored = {"path": str(self.root), "project": sorted(self._accepted), "own": sorted(self._own)}
        folder = paths.private_folder(self._record.parent)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=folder, delete=False) as draft:
            json.dump(stored, draft)
        os.replace(draft.name, self._record)
        self.__dict__.pop("pending", None)
