"""Decides what a sandbox shows: the workspace, the toolchain and its caches, and no credentials."""

import hashlib
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mewcode.base import paths
from mewcode.sandbox import git_files
from mewcode.sandbox.credentials import credential_paths, private_system_files
from mewcode.sandbox.home import caches, settings_without_secrets, writable_folders
from mewcode.sandbox.mounts import Mount, Mounts, real
from mewcode.sandbox.toolchain import SYSTEM, listed, toolchain

if TYPE_CHECKING:
    from mewcode.engine.workspace import Workspace

MAX_ENTRIES = 50_000
MAX_FOUND = 200
_NOT_ENTERED = frozenset({".git", "node_modules", "site-packages", "__pycache__"})
PROTECTED = (".git", paths.PROJECT_FOLDER)
TMPDIR = Path("/tmp/run")
"""The run's temporary folder, under a name that leaves room for a socket's path."""
_SHARED_FOLDERS = tuple(map(Path, ("/tmp", "/var/tmp", "/run", "/home", "/proc", "/dev")))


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


@dataclass(frozen=True)
class MountPlan:
    """Its fields are those of `Sandbox`."""

    workspace: "Workspace"
    env: Mapping[str, str]
    network: bool
    read_only: bool
    readable: Sequence[Path]
    installs: bool
    layer: Path | None
    has_overlays: bool

    def mounts(self, is_denied: Callable[[str], bool] | None) -> tuple[Mounts, list[int], bool]:
        """For the files as they are now.

        Also the inodes of those that are covered, since replacing a file takes its cover off, and whether
        all that `is_denied` could be looked for.
        """
        root, mounts, complete = real(self.workspace.root), self._lasting.copy(), True
        mounts.freeze(covered := list(self._protected_files()))
        beside = [path for path in map(real, self.readable) if not path.is_relative_to(root)]
        for folder in (root, *beside):
            if is_denied and mounts.is_visible(folder):
                denied, searched_all = find_denied(folder, is_denied)
                mounts.hide(denied)
                covered += denied
                complete &= searched_all
        for config in sorted({real(folder / "config") for folder in git_files.git_folders(root)}):
            if (cleaned := git_files.config_without_secrets(config)) is not None and mounts.is_visible(
                config
            ):
                mounts.restrict(config, Mount("read", [self._stored(cleaned)]))
                covered.append(config)
        return mounts, [path.stat().st_ino for path in covered if os.path.exists(path)], complete

    def protected_names(self) -> list[Path]:
        """Wherever git or MewCode would look, starting from the run's folder."""
        root, directory = real(self.workspace.root), real(self.workspace.directory)
        folders = [each for each in (directory, *directory.parents) if each.is_relative_to(root)]
        return [folder / name for folder in folders for name in PROTECTED]

    @cached_property
    def _lasting(self) -> Mounts:
        workspace, run, env, home = self.workspace, self.workspace.run, self.env, Path.home()
        root = real(workspace.root)
        origin = real(workspace.worktree.origin) if workspace.worktree else root
        mounts = Mounts()
        mounts.show(SYSTEM)
        for folder in writable_folders(env, home):
            if real(folder) != Path("/") and not real(folder).is_relative_to(root):
                mounts.put(folder, Mount("temporary"))
        if origin != root:
            mounts.hide([origin])
        mounts.put(workspace.root, self._workspace_mount())
        needed = [*toolchain(env, home, root, workspace.directory, origin), *self.readable]
        needed += [*git_files.borrowed_objects(root), *git_files.git_folders(root)]
        mounts.show(filter(self._may_show, sorted(set(needed))))
        mounts.show([Path("/etc/resolv.conf")] if self.network else [])
        self._guard_programs(mounts)
        self._show_configured(mounts)
        self._show_dependencies(mounts)
        self._show_caches(mounts)
        private = [run.host.home, *credential_paths(home), *private_system_files()]
        mounts.hide(path for path in private if real(path) != root)
        # Again, for those that the user has named in or as one of the private paths.
        self._show_configured(mounts)
        for file, content in settings_without_secrets(env, home):
            if not mounts.is_visible(real(file)):
                mounts.put(file, Mount("read", [self._stored(content)]))
        mounts.show(self.git_settings)
        mounts.show([run.scratch], "write")
        mounts.put(TMPDIR, Mount("write", [run.scratch]))
        if origin != root and not mounts.is_visible(origin):
            # Editable installs and the like name the checkout.
            mounts.mirror(origin, root)
        return mounts

    def _view(self, *sources: Path) -> Mount:
        return Mount("view" if self.has_overlays else "read", sources)

    def _workspace_mount(self) -> Mount:
        if self.read_only:
            return self._view()
        return (
            Mount("view", layer=_prepared(self.layer)) if self.layer and self.has_overlays else Mount("write")
        )

    def _guard_programs(self, mounts: Mounts) -> None:
        """What is found here runs outside the sandbox: MewCode itself, and the git or bash that it starts."""
        root = real(self.workspace.root)
        for folder in map(real, (Path(sys.prefix), Path(sys.base_prefix), *listed(os.environ, "PATH"))):
            if folder != root and folder.is_relative_to(root) and folder.is_dir():
                # The whole of an environment, so that no install into it is left half done.
                whole = folder.parent if folder.name in ("bin", ".bin") else folder
                is_environment = whole.name == "node_modules" or (whole / "pyvenv.cfg").exists()
                if is_environment and whole != root:
                    mounts.restrict(whole, self._view())
                else:
                    mounts.freeze([folder])
        mounts.freeze([Path.home() / ".gitconfig"])

    def _show_dependencies(self, mounts: Mounts) -> None:
        if not (tree := self.workspace.worktree):
            return
        for name in tree.layout.links:
            place, folder = tree.path / name, real(tree.origin / name)
            if not (folder.is_dir() and self._may_show(folder)):
                continue
            mount = Mount("write", [folder]) if mounts.kind_at(folder) == "write" else self._view(folder)
            mounts.put(tree.origin / name, mount)
            # Seen in its own place, a package has the worktree around it, and no path that leads out.
            if place.is_dir() and real(place) == place and mount.kind != "read":
                mounts.put(place, mount)

    def _show_caches(self, mounts: Mounts) -> None:
        tree, root = self.workspace.worktree, real(self.workspace.root)
        for path, holds_software in caches(self.env, Path.home()):
            if (
                real(path).is_relative_to(root)
                or mounts.kind_at(real(path)) == "write"
                or not self._may_show(path)
            ):
                continue
            sources = [real(path)] if os.path.isdir(path) and (holds_software or self.has_overlays) else []
            layer = tree and tree.caches / _digest(os.fsencode(path))
            if layer and self.installs and (sources or mounts.kind_at(real(path)) == "temporary"):
                files = _prepared(layer) / "files"
                is_view = sources and self.has_overlays
                mounts.put(path, Mount("view", sources, layer) if is_view else Mount("write", [files]))
            elif layer and any(layer.glob("files/*")):
                mounts.put(path, Mount("view" if self.has_overlays else "write", [*sources, layer / "files"]))
            elif sources:
                mounts.put(path, self._view(*sources))

    def _show_configured(self, mounts: Mounts) -> None:
        added = self.workspace.run.config.settings.sandbox_paths
        mounts.show(Path(each).expanduser() for each in added.read)
        for path in (Path(each).expanduser() for each in added.write):
            if not self.read_only:
                mounts.show([path], "write")
            elif path.is_dir():
                mounts.put(path, self._view())
            else:
                mounts.show([path])

    def _may_show(self, path: Path) -> bool:
        """Guards what is found rather than configured, such as a workflow's folder that is the home."""
        place, home = real(path), Path.home()
        wide = (real(home), self.workspace.run.host.home, *_SHARED_FOLDERS)
        if place in wide or place in real(home).parents:
            return False
        return not any(place.is_relative_to(real(home / name)) for name in (".ssh", ".gnupg", ".aws"))

    def _protected_files(self) -> Iterator[Path]:
        root = real(self.workspace.root)
        folders = [*self.protected_names(), *git_files.git_folders(root)]
        yield from (*folders, *git_files.submodule_metadata(root))
        yield from (each for each in self.workspace.run.config.guarded_files if each.is_relative_to(root))
        for folder in folders:
            for inner in (folder, folder / "hooks", folder / "workflows"):
                with suppress(OSError):
                    yield from [entry for entry in inner.iterdir() if entry.is_symlink()]

    @cached_property
    def git_settings(self) -> list[Path]:
        """A global configuration without secrets, and the file of patterns that it ignores."""
        run = self.workspace.run
        identity = run.shared(
            "git settings in the sandbox",
            lambda: git_files.user_settings(run.secrets.environment(), self.workspace.directory),
        )
        ignores = dict(identity).get("core.excludesfile") or "~/.config/git/ignore"
        return [self._stored(git_files.as_config(identity)), Path(os.path.expanduser(ignores)).absolute()]

    def _stored(self, content: bytes) -> Path:
        file = self.workspace.run.folder / f"settings-{_digest(content)}"
        if not file.exists():
            draft = file.with_suffix(f".{os.urandom(6).hex()}")
            draft.write_bytes(content)
            with suppress(FileExistsError):
                os.link(draft, file)
            draft.unlink()
        return file


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _prepared(layer: Path) -> Path:
    for name in ("files", "work"):
        (layer / name).mkdir(parents=True, exist_ok=True)
    return layer
