"""Requests to a run's owner from other processes, as files beside the run's lock."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from mewcode.base import disk
from mewcode.base.paths import private_folder


class RequestInbox:
    """Not durable: a sender keeps asking until it sees the effect in the journal."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def post(self, ticket: str, request: dict[str, Any] | None) -> None:
        """None takes the request back."""
        path = private_folder(self._folder) / f"{ticket}.json"
        if request is None:
            path.unlink(missing_ok=True)
            return
        disk.replace_file(path, json.dumps(request).encode(), durable=False)

    def collect(self) -> list[dict[str, Any]]:
        requests = []
        for path in sorted(self._folder.glob("*.json")) if os.path.isdir(self._folder) else ():
            with suppress(OSError, ValueError):
                content = path.read_text()
                path.unlink()
                requests.append(json.loads(content))
        return requests
