"""The file system that a confined command sees. It starts empty, and the deepest entry for a path wins."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

Kind = Literal["read", "write", "hidden", "temporary"]
MAX_LINKS = 40


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


class Mounts:
    def __init__(self) -> None:
        self._kinds: dict[Path, Kind] = {Path("/tmp"): "temporary"}
        self._links: dict[Path, str] = {}

    def copy(self) -> "Mounts":
        other = Mounts()
        other._kinds, other._links = dict(self._kinds), dict(self._links)
        return other

    def kind_at(self, path: Path) -> Kind:
        return next((self._kinds[each] for each in (path, *path.parents) if each in self._kinds), "hidden")

    def show(self, paths: Iterable[Path], kind: Literal["read", "write"] = "read") -> None:
        """Never takes writing away. The links that lead to each path come with it."""
        for path in filter(os.path.exists, paths):
            self._links.update(_links_to(path))
            if self.kind_at(real(path)) not in (kind, "write"):
                self._kinds[real(path)] = kind

    def freeze(self, paths: Iterable[Path]) -> None:
        for path in map(real, filter(os.path.exists, paths)):
            if self.kind_at(path) == "write":
                self._restrict(path, "read")

    def hide(self, paths: Iterable[Path]) -> None:
        for path in map(real, filter(os.path.exists, paths)):
            if self.kind_at(path) in ("read", "write"):
                self._restrict(path, "hidden")

    def _restrict(self, path: Path, kind: Kind) -> None:
        # A mount point cannot be renamed, but a plain folder above it could be, and then made anew.
        for parent in path.parents:
            if self.kind_at(parent) != "write":
                break
            self._kinds[parent] = "write"
        self._kinds[path] = kind

    def options(self) -> list[str]:
        kinds = dict(self._kinds)
        for path in self._kinds:
            # Or a write beside a workspace under /tmp would seem to succeed.
            if len(path.parts) > 3 and self.kind_at(top := Path(*path.parts[:3])) == "temporary":
                kinds[top] = "hidden"
        options, sealed = [], ["/"]
        for path, kind in sorted(kinds.items()):
            name = str(path)
            if kind in ("read", "write"):
                options += ["--ro-bind-try" if kind == "read" else "--bind-try", name, name]
            elif kind == "temporary" or os.path.isdir(path):
                options += ["--tmpfs", name]
                sealed += [name] * (kind == "hidden")
            elif os.path.exists(path):
                # Devices do not work on this mount, so opening it fails.
                options += ["--ro-bind", os.devnull, name]
        for link, target in self._links.items():
            if self.kind_at(link) in ("hidden", "temporary"):
                options += ["--symlink", target, str(link)]
        options += ["--dev", "/dev", "--proc", "/proc"]
        return options + [word for name in sealed for word in ("--remount-ro", name)]


def _links_to(path: Path) -> Iterator[tuple[Path, str]]:
    """Every symbolic link that is followed on the way to `path`, with its target."""
    here, ahead, followed = Path("/"), list(path.parts), 0
    while ahead and followed < MAX_LINKS:
        step = Path(os.path.normpath(here / ahead.pop(0)))
        if os.path.islink(step):
            yield step, (target := os.readlink(step))
            ahead[:0], followed = Path(target).parts, followed + 1
        else:
            here = step
