"""Finds the workspace's files that deny rules name, at a bounded cost."""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

MAX_ENTRIES = 50_000
MAX_FOUND = 200
_NOT_ENTERED = frozenset({".git", "node_modules", "site-packages", "__pycache__"})


def find_denied(root: Path, is_denied: Callable[[str], bool]) -> tuple[list[Path], bool]:
    """Nearest the top first. Also says whether the search was complete."""
    found: list[Path] = []
    pending, seen = deque([str(root)]), 0
    while pending:
        with suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in entries:
                if (seen := seen + 1) > MAX_ENTRIES or len(found) >= MAX_FOUND:
                    return found, False
                if is_denied(entry.path):
                    found.append(Path(entry))
                elif entry.name not in _NOT_ENTERED and entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return found, True
