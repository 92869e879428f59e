"""The file by which a later owner of a run finds an earlier owner's children: one JSON object a line."""

import json
import os
from contextlib import suppress
from pathlib import Path

from mewcode.process.finding import boot_id


class Registry:
    """Never synced: whatever loses the page cache also ends the processes."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def add_owner(self, token: str) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._append({"token": token})

    def add_child(self, pid: int, started: float) -> None:
        # The command already runs, and its token finds it if this line is lost.
        with suppress(OSError):
            self._append({"pid": pid, "started": started, "boot": boot_id()})

    def read(self) -> tuple[set[str], set[tuple[int, float]]]:
        """Every owner's token, and the id and start time of each child since the machine booted."""
        tokens: set[str] = set()
        children: set[tuple[int, float]] = set()
        try:
            lines = self.path.read_bytes().split(b"\n")
        except (FileNotFoundError, NotADirectoryError):
            lines = []
        for line in filter(None, lines):
            with suppress(ValueError):
                match json.loads(line):
                    case {"token": str(token)} if token:
                        tokens.add(token)
                    case {"pid": int(pid), "started": float(started), "boot": boot} if boot == boot_id():
                        children.add((pid, started))
        return tokens, children

    def _append(self, record: dict[str, object]) -> None:
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        with open(descriptor, "wb") as file:
            # The line break comes first, so that a torn record never spoils the next one.
            file.write(b"\n" + json.dumps(record).encode())
