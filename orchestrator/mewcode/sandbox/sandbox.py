"""One phase's or chat's sandbox, which stands from its first command until it is closed."""

import asyncio
import fcntl
import os
import stat
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mewcode.base import paths
from mewcode.base.errors import PhaseFailure, UsageError
from mewcode.config.sandbox import Mode, Network, hosts_in
from mewcode.engine.branches import cancel_and_wait
from mewcode.process.commands import CannotStart, Completed
from mewcode.process.git import Git
from mewcode.sandbox.bubblewrap import Bubblewrap, Container, Unavailable
from mewcode.sandbox.choice import choose, configured_mode
from mewcode.sandbox.credentials import without_secrets
from mewcode.sandbox.git_files import git_folders
from mewcode.sandbox.home import OFFLINE, cache_variables
from mewcode.sandbox.mounts import Mounts, real
from mewcode.sandbox.plan import TMPDIR, MountPlan
from mewcode.sandbox.ports import forward_ports
from mewcode.sandbox.proxy import proxy_variables, proxying

if TYPE_CHECKING:
    from mewcode.engine.run import Run
    from mewcode.engine.workspace import Workspace

# The sticky bit tells a placeholder from the user's own empty folder, even one left by a crash.
_PLACEHOLDER_MODE = stat.S_ISVTX | 0o755


@contextmanager
def placeholder(folder: Path) -> Iterator[None]:
    """An empty folder to mount on. Removing it would undo every such mount, so the last user does that."""
    descriptor = _hold(folder)
    try:
        yield
    finally:
        if descriptor is not None:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(descriptor).st_mode & stat.S_ISVTX:
                    folder.rmdir()
            os.close(descriptor)


def _hold(folder: Path) -> int | None:
    for _ in range(10):
        with suppress(OSError):
            folder.mkdir(_PLACEHOLDER_MODE)
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError:
            continue
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        if os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)
    return None


def guard_names(names: Iterable[Path], report: Callable[[str], None]) -> Callable[[], None]:
    """For names that are free or are links. Calling the result moves aside whatever took their place."""
    before = {path: _target(path) for path in names if os.path.islink(path) or not os.path.lexists(path)}

    def put_back() -> None:
        for path, target in before.items():
            try:
                if os.path.lexists(path) and (target is None or _target(path) != target):
                    aside = path.rename(path.with_name(f"{path.name}-refused-{os.urandom(3).hex()}"))
                    report(f"{path} appeared while a sandboxed command ran, and was moved to {aside.name}.")
                if target is not None and not os.path.lexists(path):
                    path.symlink_to(target)
            except OSError as error:
                report(f"A sandboxed command changed {path}. Check it: undoing that failed ({error}).")

    return put_back


def _target(path: Path) -> str | None:
    return os.readlink(path) if os.path.islink(path) else None


def find_sandbox(run: "Run", own: Mode | bool | None) -> Bubblewrap | Unavailable | None:
    configured, directory = configured_mode(run.config.settings, run.options), Path(run.header["directory"])
    try:
        return run.shared(("sandbox", own, configured), lambda: choose(own, configured, directory))
    except UsageError as error:
        raise PhaseFailure("environment", str(error), keep_progress=True) from None


def open_sandbox(
    workspace: "Workspace", own: Mode | bool | None, network: Network | None
) -> "Sandbox | None":
    """None if commands will run unconfined. It is built for its first command, and must be closed."""
    found = find_sandbox(workspace.run, own)
    return Sandbox(found, workspace, network or False) if isinstance(found, Bubblewrap) else None


def warn_unconfined(run: "Run", own: Mode | bool | None, network: Network | None) -> None:
    """For a command that gets no sandbox, unless the user asked for that."""
    if isinstance(found := find_sandbox(run, own), Unavailable):
        message = f"There is no sandbox, as {found.reason}, so only permission rules limit commands."
        run.notify("", "warning", f"{message} {found.remedy}", once=True)
    elif network is False or hosts_in(network):
        limit = "the list in `network`" if network else "`network: false`"
        run.notify("", "warning", f"The sandbox is off, so {limit} has no effect.", once=True)


@dataclass
class Sandbox:
    """It is built anew when `read_only` changes, or a file that it covers or shows through an overlay."""

    bubblewrap: Bubblewrap
    workspace: "Workspace"
    network: Network
    read_only: bool = False
    """Nothing but the run's temporary folder is written for real."""
    readable: list[Path] = field(default_factory=list)
    is_denied: Callable[[str], bool] | None = None
    """Picks the workspace's files that must be unreadable."""
    installs: bool = False
    """What it adds to tools' caches stays with the worktree, for later sandboxes."""
    layer: Path | None = None
    """Where writes to the workspace go instead, if there are overlays."""
    moves: bool = False
    """Whether a worktree may appear under another path."""
    _built: "_Built | None" = None
    _is_running: bool = False
    """A command in the foreground."""
    _put_back: Callable[[], None] = field(default=lambda: None)
    _guards: AsyncExitStack = field(default_factory=AsyncExitStack)
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        usual = cache_variables(inherited, Path.home(), self.workspace.root) | (
            {} if self.network else OFFLINE
        )
        own = proxy_variables(hosts) if (hosts := hosts_in(self.network)) else {}
        return usual | without_secrets(inherited) | own | {"TMPDIR": str(TMPDIR)}

    async def run(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], **options: Any
    ) -> Completed:
        """As `Processes.run`."""
        async with self._turn:
            built = await self._standing(env)
            self._is_running = True
            try:
                return await self._run(built, argv, cwd, env, options)
            finally:
                self._is_running = False

    async def run_beside(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], forwards: bool, **options: Any
    ) -> Completed:
        """Other commands run meanwhile. With `forwards`, this machine can reach the sandbox's ports."""
        async with self._turn:
            built = await self._standing(env)
        if not forwards or self.network is True:
            return await self._run(built, argv, cwd, env, options)
        if not built.forwarding:
            tell = partial(self.workspace.run.notify, "", "info")
            built.forwarding.append(asyncio.create_task(forward_ports(built.container, tell)))
        built.servers += 1
        try:
            return await self._run(built, argv, cwd, env, options)
        finally:
            built.servers -= 1
            if not built.servers:
                await cancel_and_wait([built.forwarding.pop()])

    @asynccontextmanager
    async def left(self) -> AsyncIterator[None]:
        """Around a command that a person lets run outside, which may make `.git` or install packages."""
        if self._built and self._built.container.is_busy:
            self._put_back()
        try:
            yield
        finally:
            self._expect_names()
            if self._built and not self._built.container.is_busy:
                # An overlay does not show what was installed below it.
                await self.close()

    def as_outside(self, text: str) -> str:
        """With the usual path of a worktree that commands see under another."""
        return text.replace(str(moved[1]), str(moved[0])) if (moved := self._moved()) else text

    async def _run(
        self, built: "_Built", argv: Sequence[str], cwd: Path, env: Mapping[str, str], options: dict[str, Any]
    ) -> Completed:
        env = {**env, "GIT_CONFIG_GLOBAL": str(built.plan.git_settings[0])}
        try:
            done = await built.container.run(argv, cwd=real(cwd), env=env, **options)
        finally:
            self._put_back()
        return replace(done, stdout=self.as_outside(done.stdout), stderr=self.as_outside(done.stderr))

    async def hold(self) -> None:
        """Stops its background processes, which could swap a path between its check and its use."""
        if self._built and not self._is_running:
            async with self._turn:
                await self._built.container.hold()

    def release(self) -> None:
        if self._built:
            self._built.container.release()

    async def close(self) -> None:
        """Ends its processes and drops its throwaway writes. Another command would build it anew."""
        self._expect_names_if_idle()
        self._built = None
        await self._guards.aclose()
        self._put_back = lambda: None

    def _expect_names(self) -> None:
        if self._built and not self._built.plan.read_only:
            self._put_back = guard_names(self._built.plan.protected_names(), self._warn)

    def _expect_names_if_idle(self) -> None:
        """A `.git` that appeared while nothing ran in the sandbox is a person's."""
        if self._built and not self._built.container.is_busy:
            self._expect_names()

    async def _standing(self, env: Mapping[str, str]) -> "_Built":
        self._expect_names_if_idle()
        if built := self._built:
            is_current = built.container.is_alive and built.plan.read_only == self.read_only
            if is_current and built.options == await self._options(built.plan):
                return built
            if built.container.is_alive and built.container.has_commands:
                cause = (
                    "a file that it guards has changed" if is_current else "the permission mode has changed"
                )
                message = f"The sandbox is built anew, as {cause}. That ends its background commands."
                self.workspace.run.notify("", "warning", message)
        refusals = self.workspace.run.shared("overlay refusals", list[str])
        try:
            self._built = await self._build(env, has_overlays=not refusals)
        except CannotStart as error:
            if refusals:
                raise
            self._built = await self._build(env, has_overlays=False)
            refusals.append(str(error).partition(": ")[2])
            self._warn(
                f"The sandbox has no overlays here ({refusals[0]}), so tools start with empty caches, and "
                "linked dependencies are read-only. Overlays need bubblewrap 0.11 and Linux 5.11."
            )
        return self._built

    async def _build(self, env: Mapping[str, str], *, has_overlays: bool) -> "_Built":
        await self.close()
        workspace, root = self.workspace, real(self.workspace.root)
        plan = MountPlan(
            workspace,
            env,
            self.network is True,
            self.read_only,
            self.readable,
            self.installs,
            self.layer,
            has_overlays,
        )
        # Anywhere else, an empty folder would hide the project's real settings from other runs.
        if paths.project_root(root) == root and not self.read_only:
            self._guards.enter_context(placeholder(root / paths.PROJECT_FOLDER))
        self._put_back = guard_names(() if self.read_only else plan.protected_names(), self._warn)
        self._guards.callback(lambda: self._put_back())
        options = await self._options(plan)
        container = await Container.start(
            self.bubblewrap,
            options[0].options(self._moved()),
            workspace.run.processes,
            network=self.network is True,
        )
        self._guards.push_async_callback(container.close)
        if hosts := hosts_in(self.network):
            await self._guards.enter_async_context(proxying(container, hosts, self._warn))
        return _Built(plan, options, container)

    async def _options(self, plan: MountPlan) -> tuple[Mounts, list[int]]:
        mounts, covered, complete = await asyncio.to_thread(plan.mounts, self.is_denied)
        if not complete:
            self._warn("Too many files to search: commands may read some that deny rules name.")
        # An overlay does not see a file below it being replaced.
        stamps = await _stamps(self.workspace.root) if plan.read_only and self.workspace.store else []
        return mounts, [*covered, *stamps]

    def _moved(self) -> tuple[Path, Path] | None:
        """Web servers and globs in Node.js refuse a file whose path has a folder such as `.mewcode`."""
        tree = self.workspace.worktree
        if self.moves and tree and "/." in str(tree.path) and (tree.origin / "package.json").exists():
            return tree.path, Path("/mewcode-worktree", tree.path.name)
        return None

    def _warn(self, message: str) -> None:
        self.workspace.run.notify("", "warning", message, once=True)


async def _stamps(root: Path) -> list[int]:
    """They change with any file that git does not ignore."""
    listed = await Git(root).run("ls-files", "-z", "--modified", "--others", "--exclude-standard")
    indexes = (folder / "index" for folder in git_folders(root))
    files = [*indexes, *(root / os.fsdecode(name) for name in listed.split(b"\0")[:-1])]
    return [file.lstat().st_ctime_ns if os.path.lexists(file) else 0 for file in files]


@dataclass
class _Built:
    plan: MountPlan
    options: tuple[Mounts, list[int]]
    container: Container
    forwarding: list[asyncio.Task[None]] = field(default_factory=list)
    servers: int = 0
    """The commands for which ports are forwarded."""
