"""One phase's sandbox: what its commands may see and change, and how they are run."""

import asyncio
import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mewcode import paths
from mewcode.errors import PhaseFailure, UsageError
from mewcode.process.commands import CannotStart, Completed
from mewcode.sandbox import git_files
from mewcode.sandbox.bubblewrap import Bubblewrap, Unavailable
from mewcode.sandbox.choosing import choose
from mewcode.sandbox.credentials import credential_paths, private_system_files, without_secrets
from mewcode.sandbox.denied import find_denied
from mewcode.sandbox.mounts import Mounts, real
from mewcode.sandbox.reserving import kept_as_they_are, placeholder
from mewcode.sandbox.settings import Mode
from mewcode.sandbox.toolchain import SYSTEM, caches_in, installed_in_cache, listed, toolchain

if TYPE_CHECKING:
    from mewcode.workspace.workspace import Workspace

PROTECTED = (".git", paths.PROJECT_FOLDER)
_SHARED_FOLDERS = tuple(map(Path, ("/tmp", "/var/tmp", "/run", "/home", "/proc", "/dev")))


def open_sandbox(
    workspace: "Workspace", own: Mode | bool | None, network: bool | None, *, read_only: bool = False
) -> "Sandbox | None":
    """None if commands will run unconfined, which the user is told unless they asked for it."""
    run = workspace.run
    try:
        found = run.shared(
            ("sandbox", own), lambda: choose(own, run.config.settings.sandbox, Path(run.header["directory"]))
        )
    except UsageError as error:
        raise PhaseFailure("environment", str(error), keep_progress=True) from None
    if isinstance(found, Bubblewrap):
        return Sandbox(found, workspace, bool(network), read_only)
    if isinstance(found, Unavailable):
        message = f"There is no sandbox, as {found.reason}, so only permission rules limit commands."
        run.notify("", "warning", f"{message} {found.remedy}", once=True)
    elif network is False:
        run.notify("", "warning", "The sandbox is off, so `network: false` has no effect.", once=True)
    return None


@dataclass
class Sandbox:
    bubblewrap: Bubblewrap
    workspace: "Workspace"
    network: bool
    read_only: bool
    readable: list[Path] = field(default_factory=list)
    is_denied: Callable[[str], bool] | None = None
    """Picks the workspace's files that must be unreadable."""
    _lasting: Mounts | None = None

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        scratch = self.workspace.run.scratch
        own = caches_in(scratch / "cache") | {"TMPDIR": str(scratch)}
        return installed_in_cache(inherited) | without_secrets(inherited) | own

    async def run(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], **options: Any
    ) -> Completed:
        """As `Processes.run`."""
        root, run = real(self.workspace.root), self.workspace.run
        # The loader would obey these in bubblewrap itself, before anything is confined.
        inner = {name: value for name, value in env.items() if name.startswith(("LD_", "GCONV_"))}
        outer = {name: value for name, value in env.items() if name not in inner}
        with ExitStack() as guards:
            if not self.read_only:
                # Anywhere else, an empty folder would hide the project's real settings from other runs.
                if paths.project_root(root) == root:
                    guards.enter_context(placeholder(root / paths.PROJECT_FOLDER))
                guards.enter_context(kept_as_they_are(self._protected_names(), self._warn))
            flags, complete = await asyncio.to_thread(self._options, env, cwd)
            if not complete:
                self._warn("Too many files to search: commands may read some that deny rules name.")
            flags += [word for pair in inner.items() for word in ("--setenv", *pair)]
            command = self.bubblewrap.command(flags, argv, network=self.network)
            try:
                return await run.processes.run(command, cwd=cwd, env=outer, **options)
            except CannotStart as error:
                raise CannotStart(str(error).replace(command[0], argv[0], 1)) from error

    def _warn(self, message: str) -> None:
        self.workspace.run.notify("", "warning", message, once=True)

    def _protected_names(self) -> list[Path]:
        """Wherever git or MewCode would look, starting from the run's folder."""
        root, directory = real(self.workspace.root), real(self.workspace.directory)
        folders = [each for each in (directory, *directory.parents) if each.is_relative_to(root)]
        return [folder / name for folder in folders for name in PROTECTED]

    def _options(self, env: Mapping[str, str], cwd: Path) -> tuple[list[str], bool]:
        root, run = real(self.workspace.root), self.workspace.run
        self._lasting = self._lasting or self._lasting_mounts(env)
        mounts, complete = self._lasting.copy(), True
        mounts.freeze(self._protected_files())
        beside = [path for path in map(real, self.readable) if not path.is_relative_to(root)]
        for folder in (root, *beside):
            if self.is_denied and mounts.kind_at(folder) in ("read", "write"):
                denied, searched_all = find_denied(folder, self.is_denied)
                mounts.hide(denied)
                complete &= searched_all
        replaced = []
        for config in {real(folder / "config") for folder in git_files.git_folders(root)}:
            cleaned = git_files.config_without_secrets(config)
            if cleaned is not None and mounts.kind_at(config) == "read":
                replaced += ["--ro-bind", str(self._stored(cleaned)), str(config)]
        identity = run.shared(
            "git settings in the sandbox",
            lambda: git_files.user_settings(run.secrets.environment(), self.workspace.directory),
        )
        ignores = dict(identity).get("core.excludesfile") or "~/.config/git/ignore"
        mounts.show([Path(os.path.expanduser(ignores)).absolute()])
        mounts.show([settings := self._stored(git_files.as_config(identity))])
        variables = ["--setenv", "GIT_CONFIG_GLOBAL", str(settings)]
        return [
            *mounts.options(),
            *replaced,
            *self._linked_caches(),
            *variables,
            "--chdir",
            str(real(cwd)),
        ], complete

    def _linked_caches(self) -> Iterator[str]:
        """Bundlers and test runners write inside node_modules, which a worktree only links to."""
        for folder in (each for each in self.workspace.linked if each.name == "node_modules"):
            for cache in (folder / name for name in (".cache", ".vite", ".vite-temp")):
                with suppress(OSError):
                    cache.mkdir(exist_ok=True)
                    yield from () if cache.is_symlink() else ("--tmpfs", str(cache))

    def _lasting_mounts(self, env: Mapping[str, str]) -> Mounts:
        workspace, run = self.workspace, self.workspace.run
        root, home = real(workspace.root), Path.home()
        mounts = Mounts()
        mounts.show(SYSTEM)
        mounts.show([workspace.root], "read" if self.read_only else "write")
        needed = [*toolchain(env, home, root, workspace.directory), *workspace.linked, *self.readable]
        needed += git_files.borrowed_objects(root)
        mounts.show(filter(self._may_show, sorted({*needed, *git_files.git_folders(root)})))
        mounts.show([Path("/etc/resolv.conf")] if self.network else [])
        # What is found here runs outside the sandbox: MewCode itself, and the git or bash that it starts.
        mounts.freeze(each for each in (Path(sys.prefix), *listed(os.environ, "PATH")) if real(each) != root)
        mounts.freeze([home / ".gitconfig"])
        self._show_configured(mounts)
        private = [run.host.home, *credential_paths(home), *private_system_files()]
        mounts.hide(path for path in private if real(path) != root)
        # Again, for those that the user has named in or as one of the private paths.
        self._show_configured(mounts)
        mounts.show([run.scratch], "write")
        return mounts

    def _show_configured(self, mounts: Mounts) -> None:
        added = self.workspace.run.config.settings.sandbox_paths
        mounts.show(Path(each).expanduser() for each in added.read)
        mounts.show((Path(each).expanduser() for each in added.write), "read" if self.read_only else "write")

    def _may_show(self, path: Path) -> bool:
        """Guards what is found rather than configured, such as a workflow's folder that is the home."""
        place, home = real(path), Path.home()
        wide = (real(home), self.workspace.run.host.home, *_SHARED_FOLDERS)
        if place in wide or place in real(home).parents:
            return False
        return not any(place.is_relative_to(real(home / name)) for name in (".ssh", ".gnupg", ".aws"))

    def _protected_files(self) -> Iterator[Path]:
        root = real(self.workspace.root)
        folders = [*self._protected_names(), *git_files.git_folders(root)]
        yield from (*folders, *git_files.submodule_metadata(root), *self.workspace.linked)
        for folder in folders:
            for inner in (folder, folder / "hooks", folder / "workflows"):
                with suppress(OSError):
                    yield from [entry for entry in inner.iterdir() if entry.is_symlink()]

    def _stored(self, content: bytes) -> Path:
        file = self.workspace.run.folder / f"git-{hashlib.sha256(content).hexdigest()[:16]}"
        if not file.exists():
            draft = file.with_suffix(f".{os.urandom(6).hex()}")
            draft.write_bytes(content)
            with suppress(FileExistsError):
                os.link(draft, file)
            draft.unlink()
        return file
