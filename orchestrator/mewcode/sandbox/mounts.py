"""The file system that a confined command sees. It starts empty, and the deepest entry for a path wins."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["read", "write", "view", "hidden", "temporary"]
"""A view shows real files, and takes writes that never reach them."""
MAX_LINKS = 40
_EMPTY = ("hidden", "temporary")


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


class Mount(NamedTuple):
    kind: Kind
    sources: Sequence[Path] = ()
    """What appears at the path, lowest first. By default, what is really there."""
    layer: Path | None = None
    """Where a view's writes are kept, under `files`. Without one, they end with the sandbox."""


class Mounts:
    def __init__(self) -> None:
        self._mounts = {Path(name): Mount("temporary") for name in ("/tmp", "/var/tmp")}
        self._links: dict[Path, str] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mounts) and vars(self) == vars(other)

    def copy(self) -> "Mounts":
        other = Mounts()
        other._mounts, other._links = dict(self._mounts), dict(self._links)
        return other

    def kind_at(self, path: Path) -> Kind:
        found = (self._mounts[each].kind for each in (path, *path.parents) if each in self._mounts)
        return next(found, "hidden")

    def is_visible(self, path: Path) -> bool:
        return self.kind_at(path) not in _EMPTY

    def put(self, path: Path, mount: Mount) -> None:
        """In place of whatever was shown there."""
        self._links.update(_links_to(path))
        self._mounts[real(path)] = mount

    def show(self, paths: Iterable[Path], kind: Literal["read", "write"] = "read") -> None:
        """Never takes writing away. The links that lead to each path come with it."""
        for path in filter(os.path.exists, paths):
            self._links.update(_links_to(path))
            present = self.kind_at(real(path))
            if present in _EMPTY or (kind == "write" and present != "write"):
                self._mounts[real(path)] = Mount(kind)

    def freeze(self, paths: Iterable[Path]) -> None:
        """Where writes would last, makes them fail."""
        for path in map(real, filter(os.path.exists, paths)):
            around = next(
                (self._mounts[each] for each in (path, *path.parents) if each in self._mounts), None
            )
            if around and (around.kind == "write" or around.layer):
                self.restrict(path, Mount("read"))

    def hide(self, paths: Iterable[Path]) -> None:
        for path in map(real, filter(os.path.exists, paths)):
            if self.is_visible(path):
                self.restrict(path, Mount("hidden"))

    def mirror(self, place: Path, shown: Path) -> None:
        """Makes the names under `place` lead to those under `shown`, wherever nothing else is mounted."""
        occupied = {each for path in (*self._mounts, *self._links) for each in (path, *path.parents)}
        for entry in shown.iterdir():
            if (path := place / entry.name) not in occupied:
                self._links[path] = str(entry)
            elif not self.is_visible(path) and path not in self._links and entry.is_dir():
                self.mirror(path, entry)

    def restrict(self, path: Path, mount: Mount) -> None:
        """As `put`, for a path whose real files must not be reached."""
        # A mount point cannot be renamed, but a plain folder above it could be, and then made anew.
        for parent in path.parents:
            if self.kind_at(parent) != "write":
                break
            self._mounts.setdefault(parent, Mount("write"))
        self._mounts[path] = mount

    def options(self, moved: tuple[Path, Path] | None = None) -> list[str]:
        """For bubblewrap. With `moved`, the first folder appears at the second, and is a link to it."""
        mounts = dict(self._mounts)
        for path in self._mounts:
            # Or a write beside a workspace under /tmp would seem to succeed.
            if len(path.parts) > 3 and path.parts[1] == "tmp":
                mounts.setdefault(Path(*path.parts[:3]), Mount("hidden"))
        options, sealed = [], ["/"]
        for path, mount in sorted(mounts.items()):
            if mount.kind == "temporary" and self.is_visible(path.parent) and not path.is_dir():
                continue  # there is nothing to mount it on
            name = str(
                moved[1] / path.relative_to(moved[0]) if moved and path.is_relative_to(moved[0]) else path
            )
            options += [*words, name] if (words := _words(path, mount)) else []
            if mount.kind == "hidden" and words == ["--tmpfs"]:
                sealed.append(name)
        links = self._links | ({moved[0]: str(moved[1])} if moved else {})
        for link, target in links.items():
            if not self.is_visible(link.parent):
                options += ["--symlink", target, str(link)]
        options += ["--dev", "/dev", "--proc", "/proc"]
        return options + [word for name in sealed for word in ("--remount-ro", name)]


def _words(path: Path, mount: Mount) -> list[str]:
    sources = [str(each) for each in mount.sources or [path]]
    if mount.kind in ("read", "write"):
        return ["--ro-bind-try" if mount.kind == "read" else "--bind-try", sources[-1]]
    if mount.kind == "view":
        lower = [word for source in sources for word in ("--overlay-src", source)]
        if mount.layer:
            return [*lower, "--overlay", str(mount.layer / "files"), str(mount.layer / "work")]
        return [*lower, "--tmp-overlay"]
    if mount.kind == "temporary" or os.path.isdir(path):
        return ["--tmpfs"]
    # Devices do not work on this mount, so opening it fails.
    return ["--ro-bind", os.devnull] if os.path.exists(path) else []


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
