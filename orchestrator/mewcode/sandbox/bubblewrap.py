"""Finds out whether bubblewrap works here, and runs commands in a sandbox that it has built."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

from mewcode.base import paths
from mewcode.base.locks import uninterrupted
from mewcode.process.commands import CannotStart, Completed, Processes, cannot_start
from mewcode.process.pipes import Pipes

PROBE_SECONDS = 20
ENDING_SECONDS = 5
KILLED = 137
# No --new-session: bubblewrap already leads a session without a terminal.
_ISOLATION = ("--unshare-all", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL")
PYTHON = Path(getattr(sys, "_base_executable", sys.executable)).resolve()


@dataclass(frozen=True)
class Bubblewrap:
    program: str


@dataclass(frozen=True)
class Unavailable:
    reason: str
    remedy: str


def find_bubblewrap(directory: Path) -> Bubblewrap | Unavailable:
    """Never one from inside the project, where an agent could have put it."""
    project = paths.project_root(directory.resolve())
    folders = [
        folder
        for folder in os.get_exec_path()
        if os.path.isabs(folder) and (project == Path("/") or not Path(folder).is_relative_to(project))
    ]
    return _probe(os.pathsep.join(folders))


@cache
def _probe(search_path: str) -> Bubblewrap | Unavailable:
    if sys.platform != "linux":
        return Unavailable("it needs Linux", "Run MewCode in a Linux container or virtual machine.")
    if not (program := shutil.which("bwrap", path=search_path)):
        return Unavailable("bwrap is not on PATH", "Install bubblewrap, as with `apt install bubblewrap`.")
    argv = [
        program,
        *_ISOLATION,
        "--ro-bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--proc",
        "/proc",
        "/bin/sh",
        "-c",
        ":",
    ]
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=PROBE_SECONDS)
        if done.returncode == 0:
            return Bubblewrap(os.path.realpath(program))
        failure = done.stderr.decode(errors="replace").strip()[:200] or f"exit code {done.returncode}"
    except (OSError, subprocess.TimeoutExpired) as error:
        failure = type(error).__name__
    remedy = "Allow it to create user namespaces; docs/security.md says where they are forbidden."
    return Unavailable(f"bwrap does not work here ({failure})", remedy)


def throwaway_view(root: Path, directory: Path) -> list[str] | None:
    """A prefix for a command that confines nothing, but drops its writes to `root`. None without overlays."""
    if isinstance(found := find_bubblewrap(directory), Unavailable):
        return None
    view = ["--overlay-src", str(root), "--tmp-overlay", str(root), "--chdir", str(directory)]
    prefix = [found.program, "--dev-bind", "/", "/", *view, "--"]
    tried = subprocess.run([*prefix, "/bin/sh", "-c", ":"], stdin=subprocess.DEVNULL, capture_output=True)
    return None if tried.returncode else prefix


class Container:
    """A sandbox that has been built. It runs commands through `keeper.py`."""

    def __init__(self, process: subprocess.Popen[bytes], control: socket.socket) -> None:
        self._process = process
        self._control = control
        self._lingering: list[Pipes] = []
        """Those of earlier commands' background processes, which a closed pipe would kill."""
        self._commands = self._others = 0

    @classmethod
    async def start(
        cls, bubblewrap: Bubblewrap, options: Sequence[str], processes: Processes, *, network: bool
    ) -> "Container":
        """Raises `CannotStart`."""
        flags = [*_ISOLATION, *(["--share-net"] if network else []), *options, "--chdir", "/"]
        if libraries := os.environ.get("LD_LIBRARY_PATH"):
            # Python may need it, but bubblewrap itself must not obey it before anything is confined.
            flags += ["--setenv", "LD_LIBRARY_PATH", libraries]
        keeper = Path(__file__).with_name("keeper.py").read_text(encoding="utf-8")
        argv = [bubblewrap.program, *flags, "--", str(PYTHON), "-I", "-S", "-X", "utf8", "-c", keeper]
        control, inner = socket.socketpair(type=socket.SOCK_SEQPACKET)
        control.setblocking(False)
        with ExitStack() as failing:
            failing.callback(control.close)
            with inner:
                process, _ = processes.start(argv, Path("/"), {}, stdin=inner.fileno(), merge_stderr=True)
            container = cls(process, control)
            failing.callback(container._kill)
            if await _answer(control) != b"ready":
                assert process.stdout
                reason = (await asyncio.to_thread(process.stdout.read, 2000)).decode(errors="replace")
                raise CannotStart(f"The sandbox could not be built: {reason.strip()}")
            failing.pop_all()
        return container

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def has_commands(self) -> bool:
        return bool(self._commands)

    @property
    def is_busy(self) -> bool:
        """Whether any process may have been at work in it since its last command ended."""
        return bool(self._commands or self._others)

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdin: bytes = b"",
        timeout: float | None = None,
        max_output: int,
        merge_stderr: bool = False,
        on_output: Callable[[str], None] | None = None,
    ) -> Completed:
        """As `Processes.run`, but what a command leaves in the background stays until `close`."""
        with ExitStack() as theirs:
            request = theirs.enter_context(open(os.memfd_create("request"), "wb", buffering=0))
            request.write(json.dumps([list(argv), str(cwd), dict(env)]).encode())
            source, feed = _pipe() if stdin else (open(os.devnull, "rb"), None)  # noqa: SIM115
            stdout, out = _pipe()
            stderr, err = (None, out) if merge_stderr else _pipe()
            self._lingering.append(pipes := Pipes(feed, stdout, stderr, max_output, on_output))
            sent = [request, *(theirs.enter_context(each) for each in (source, out, err))]
            channel = self._request(b"run", *(each.fileno() for each in sent))
        answer = asyncio.ensure_future(_answer(channel))
        answer.add_done_callback(lambda _: pipes.finished.set())
        self._commands += 1
        try:
            pipes.attend(stdin)
            await pipes.wait(timeout)
        finally:
            with channel:
                if timed_out := not answer.done():
                    await self._end_command(channel, answer)
            word, *numbers = (b"" if answer.cancelled() else answer.result()).split() or [b""]
            self._commands -= 1
            self._others = int(numbers[1]) if word == b"exit" else 1
        if word in (b"errno", b"invalid"):
            code = int(numbers[0]) if numbers else 0
            raise cannot_start(
                OSError(code, os.strerror(code)) if numbers else ValueError("it is not valid"), argv, cwd, env
            )
        await pipes.linger()
        if not pipes.are_open and pipes in self._lingering:
            self._lingering.remove(pipes)
            pipes.close()
        return pipes.completed(int(numbers[0]) if numbers else KILLED, timed_out=timed_out)

    async def hold(self) -> None:
        """Stops what runs in the background, until `release` or the next command."""
        with suppress(OSError), self._request(b"hold") as channel:
            await uninterrupted(_answer(channel))

    async def ports(self) -> list[int]:
        """Those on which something in it listens."""
        with suppress(OSError, ValueError), self._request(b"ports") as channel:
            return list(map(int, json.loads(await _answer(channel))))
        return []

    async def dial(self, port: int) -> socket.socket:
        """A connection to one of its ports. Raises `OSError`."""
        return await self._socket(b"dial %d" % port)

    async def listen(self, port: int) -> socket.socket:
        """A socket on its own loopback, for this process to serve. Raises `OSError`."""
        return await self._socket(b"serve %d" % port)

    async def _socket(self, message: bytes) -> socket.socket:
        loop, answered = asyncio.get_running_loop(), asyncio.Event()
        with self._request(message) as channel:
            loop.add_reader(channel, answered.set)
            try:
                await answered.wait()
            finally:
                loop.remove_reader(channel)
            if not (descriptors := socket.recv_fds(channel, 64, 1)[1]):
                raise ConnectionRefusedError
        return socket.socket(fileno=descriptors[0])

    def release(self) -> None:
        with suppress(OSError):
            self._control.send(b"go")

    async def close(self) -> None:
        """Ends whatever still runs in it. Cancelling this cuts their grace short."""
        try:
            with suppress(OSError, TimeoutError):
                self._control.shutdown(socket.SHUT_WR)
                async with asyncio.timeout(ENDING_SECONDS):
                    while self.is_alive:
                        await asyncio.sleep(0.002)
        finally:
            self._kill()
            self._control.close()
            while self._lingering:
                self._lingering.pop().close()

    def _request(self, message: bytes, *descriptors: int) -> socket.socket:
        """Returns the socket on which the answer comes."""
        channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, ExitStack() as failing:
            failing.callback(channel.close)
            socket.send_fds(self._control, [message], [theirs.fileno(), *descriptors])
            failing.pop_all()
        channel.setblocking(False)
        return channel

    async def _end_command(self, channel: socket.socket, answer: "asyncio.Future[bytes]") -> None:
        try:
            with suppress(OSError):
                channel.send(b"end")
            await asyncio.wait([answer], timeout=ENDING_SECONDS)
        finally:
            if not answer.done():
                answer.cancel()
                self._kill()
                await asyncio.wait([answer])

    def _kill(self) -> None:
        self._process.kill()
        self._process.wait()
        if self._process.stdout:
            self._process.stdout.close()


async def _answer(channel: socket.socket) -> bytes:
    try:
        return await asyncio.get_running_loop().sock_recv(channel, 1024)
    except ConnectionError:
        return b""


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return open(reading, "rb", buffering=0), open(writing, "wb", buffering=0)
