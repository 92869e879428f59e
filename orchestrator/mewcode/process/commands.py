"""Runs a command in its own process group, with bounded output.

asyncio's own subprocess support waits for the pipes to close, which a background child can put
off for ever, and it can be cancelled in the middle of a spawn.
"""

import asyncio
import errno
import itertools
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mewcode.base.errors import MewError
from mewcode.process.descendants import (
    KILL_SECONDS,
    TOKEN_VARIABLE,
    ProcessList,
    end_processes,
    find_group,
    find_started,
    start_time,
)
from mewcode.process.pipes import Completed, Pipes

__all__ = ["CannotStart", "Completed", "Processes"]


class CannotStart(MewError):
    """The command never ran."""


def spawn(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], *, stdin: int, merge_stderr: bool
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
    except (ValueError, OSError) as error:
        raise cannot_start(error, argv, cwd, env) from error


def cannot_start(
    error: ValueError | OSError, argv: Sequence[str], cwd: Path, env: Mapping[str, str]
) -> CannotStart:
    if isinstance(error, OSError):
        return CannotStart(f"Cannot start {argv[0]}: {_explain_refusal(error, argv, cwd, env)}")
    return CannotStart(f"Cannot start {argv[0]}: {_explain_value(error, argv, env)}")


def _values(argv: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    arguments = {f"argument {index}": value for index, value in enumerate(argv)}
    return arguments | {f"the environment variable {name}": value for name, value in env.items()}


def _explain_value(error: ValueError, argv: Sequence[str], env: Mapping[str, str]) -> str:
    for name in env:
        if "=" in name or "\0" in name:
            return f"{name!r} cannot be the name of an environment variable. Use letters, digits and '_'."
    for label, value in _values(argv, env).items():
        if "\0" in value:
            return f"{label} holds a NUL character, which only a stream can carry. Pass it by stdin."
        try:
            os.fsencode(value)
        except UnicodeEncodeError:
            return f"{label} holds a character that this system cannot encode. Pass it by stdin."
    return f"{error}."


def _explain_refusal(error: OSError, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> str:
    if error.errno == errno.E2BIG:
        size, label = max((len(os.fsencode(value)), label) for label, value in _values(argv, env).items())
        return (
            f"its arguments and environment are too large for this system. The largest is {label}, "
            f"at {size:,} bytes. Pass it by stdin."
        )
    if not os.path.isdir(cwd):
        return f"its working directory {cwd} is missing or is not a folder. Create it, or choose another."
    if not os.access(cwd, os.X_OK):
        return f"its working directory {cwd} cannot be entered. Check the folder's permissions."
    if error.errno == errno.ENOENT:
        return "the program, or its interpreter, was not found. Install it, or add its folder to PATH."
    if error.errno in (errno.EACCES, errno.ENOEXEC):
        return "it is not an executable program. Check its permissions and its #! line."
    return f"{error.strerror}. Check this machine's limits on memory, processes and open files."


class ChildProcess:
    def __init__(self, process: subprocess.Popen[bytes], token: str, pipes: Pipes) -> None:
        self.pipes = pipes
        self._process = process
        self._token = token
        self._loop = asyncio.get_running_loop()
        self._exit_descriptor: int | None = None

    @property
    def exit_code(self) -> int:
        code = -signal.SIGKILL if self._process.returncode is None else self._process.returncode
        return code if code >= 0 else 128 - code

    async def wait(self, stdin: bytes, timeout: float | None) -> bool:
        """Whether the main process exited in time."""
        self.pipes.attend(stdin)
        self._watch_exit()
        await self.pipes.wait(timeout)
        if self._process.poll() is None:
            return False
        await self.pipes.linger(lambda: find_group(self._process.pid))
        return True

    async def end(self, *, with_escaped: bool) -> None:
        """Ends the process group, and `with_escaped` whatever left it. Safe to cancel."""
        pid = self._process.pid
        try:
            if with_escaped:
                await end_processes(lambda: find_started({self._token}, session=pid))
            else:
                await end_processes(lambda: find_group(pid))
        finally:
            if self._process.poll() is None:
                # The search failed, perhaps for want of file descriptors.
                with suppress(OSError, subprocess.TimeoutExpired):
                    os.killpg(pid, signal.SIGKILL)
                    self._process.wait(KILL_SECONDS)
            self._stop_watching()
            self.pipes.close()

    def _watch_exit(self) -> None:
        if sys.platform == "linux":
            # Old kernels, some containers and some builds of Python have no pidfd.
            with suppress(OSError, AttributeError):
                self._exit_descriptor = os.pidfd_open(self._process.pid)
                self._loop.add_reader(self._exit_descriptor, self._on_exit)
                return
        threading.Thread(target=self._wait_in_thread, daemon=True).start()

    def _wait_in_thread(self) -> None:
        self._process.wait()
        with suppress(RuntimeError):  # The loop may have closed.
            self._loop.call_soon_threadsafe(self._on_exit)

    def _on_exit(self) -> None:
        self._stop_watching()
        self.pipes.finished.set()

    def _stop_watching(self) -> None:
        if self._exit_descriptor is not None:
            self._loop.remove_reader(self._exit_descriptor)
            os.close(self._exit_descriptor)
            self._exit_descriptor = None


class Processes:
    """The children of one run. `registry` is a file in which they are listed as they start."""

    def __init__(self, registry: Path) -> None:
        self._registry = ProcessList(registry)
        self._token = os.urandom(12).hex()
        self._numbers = itertools.count(1)
        self._listed = False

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
        """Of each stream, `max_output` bytes are kept: half from its start and half from its end.

        `on_output` gets all of both streams as it arrives. Raises `CannotStart` if nothing ran.
        """
        # Nothing is awaited between the spawn and the `try`, so a cancellation cannot lose the child.
        process, token = self.start(
            argv, cwd, env, stdin=subprocess.PIPE if stdin else subprocess.DEVNULL, merge_stderr=merge_stderr
        )
        child = ChildProcess(
            process, token, Pipes(process.stdin, process.stdout, process.stderr, max_output, on_output)
        )
        exited = False
        try:
            exited = await child.wait(stdin, timeout)
        finally:
            await child.end(with_escaped=not exited)
        return child.pipes.completed(child.exit_code, timed_out=not exited)

    def start(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], *, stdin: int, merge_stderr: bool
    ) -> tuple[subprocess.Popen[bytes], str]:
        """A process that the caller attends to, and the token that its descendants carry."""
        token = self._next_token()
        inherited = env.get(TOKEN_VARIABLE) or os.environ.get(TOKEN_VARIABLE, "")
        env = {**env, TOKEN_VARIABLE: f"{inherited} {token}".lstrip()}
        process = spawn(argv, cwd, env, stdin=stdin, merge_stderr=merge_stderr)
        if (started := start_time(process.pid)) is not None:
            self._registry.add_child(process.pid, started)
        return process, token

    async def end_leftovers(self) -> int:
        """Ends whatever this run, or an earlier owner of it, left running. Returns how many."""
        tokens, children = self._registry.read()
        if not tokens and not children:
            return 0
        return await end_processes(lambda: find_started(tokens, children))

    def _next_token(self) -> str:
        if not self._listed:
            try:
                self._registry.add_owner(self._token)
            except OSError as error:
                raise CannotStart(
                    f"Cannot start a command, because the list of processes at {self._registry.path} "
                    f"cannot be written: {error.strerror}. Check the folder's permissions and free space."
                ) from error
            self._listed = True
        return f"{self._token}.{next(self._numbers)}"
