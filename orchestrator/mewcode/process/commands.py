"""Runs a command in its own process group, with bounded output."""

import itertools
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from mewcode.process.child import Child
from mewcode.process.ending import end_processes
from mewcode.process.finding import TOKEN_VARIABLE, find_started, start_time
from mewcode.process.pipes import Completed, Pipes
from mewcode.process.registry import Registry
from mewcode.process.spawning import CannotStart, spawn

__all__ = ["CannotStart", "Completed", "Processes"]


class Processes:
    """The children of one run. `registry` is a file in which they are listed as they start."""

    def __init__(self, registry: Path) -> None:
        self._registry = Registry(registry)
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
        child = Child(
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
