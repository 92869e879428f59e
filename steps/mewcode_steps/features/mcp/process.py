"""A stdio server's process: what it inherits, what it says on stderr, and its end."""

import asyncio
import logging
import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from mewcode.base.secrets import Secrets
from mewcode.config.variables import expand
from mewcode.process.commands import CannotStart, spawn
from mewcode.process.descendants import TOKEN_VARIABLE, ProcessList, end_processes, find_started, start_time
from mewcode_steps.features.mcp.settings import ORDINARY_VARIABLE, McpServerSettings

MAX_MESSAGE_BYTES = 32_000_000
KEPT_STDERR_BYTES = 20_000
SHOWN_STDERR_CHARACTERS = 1000
EXIT_SECONDS = 0.5
"""How long a server has to leave by itself once its input is closed."""
POLL_SECONDS = 0.25
log = logging.getLogger("mewcode.mcp")


class ServerProcess:
    """With the run's `registry`, a later owner of the run finds the process after a crash."""

    def __init__(
        self, settings: McpServerSettings, root: Path, secrets: Secrets, registry: ProcessList | None
    ) -> None:
        def expanded(text: str) -> str:
            return expand(text, f"the MCP server '{settings.name}'")

        self._name, self._secrets, self._token = settings.name, secrets, os.urandom(12).hex()
        argv = [os.path.expanduser(expanded(word)) for word in (settings.command or "", *settings.args)]
        env = {
            name: each for name, each in secrets.environment().items() if ORDINARY_VARIABLE.fullmatch(name)
        }
        cwd = root / os.path.expanduser(expanded(settings.cwd or ""))
        env |= {"PWD": str(cwd)} | {name: expanded(value) for name, value in settings.env.items()}
        env[TOKEN_VARIABLE] = f"{os.environ.get(TOKEN_VARIABLE, '')} {self._token}.1".lstrip()
        if " " in argv[0] and shutil.which(argv[0].partition(" ")[0]) and not shutil.which(cwd / argv[0]):
            raise CannotStart("Its `command` must be the program alone. Put the rest in `args`.")
        if registry:
            registry.add_owner(self._token)
        self._process = spawn(argv, cwd, env, stdin=subprocess.PIPE, merge_stderr=False)
        started = start_time(self._process.pid)
        self._leaders = [] if started is None else [(self._process.pid, started)]
        if registry and started is not None:
            registry.add_child(self._process.pid, started)
        self.output = asyncio.StreamReader(limit=MAX_MESSAGE_BYTES)
        self.fault = ""
        """Why the client gave up on the server's output."""
        self._stderr = b""
        self._input: asyncio.WriteTransport | None = None
        self._reading: asyncio.ReadTransport | None = None

    async def attach(self) -> None:
        loop, process = asyncio.get_running_loop(), self._process
        assert process.stderr
        os.set_blocking(process.stderr.fileno(), False)
        loop.add_reader(process.stderr, self._read_stderr)
        self._input, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
        self._reading, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(self.output), process.stdout
        )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def send(self, line: bytes) -> None:
        """Never waits, so a server that has stopped reading cannot hold up a deadline."""
        if self._input and not self._input.is_closing():
            self._input.write(line)

    def note(self, output: bytes) -> None:
        self._stderr = (self._stderr + output)[-KEPT_STDERR_BYTES:]

    async def watch(self) -> None:
        """A child that outlived the server would keep its output open, and calls waiting."""
        while self.is_running:
            await asyncio.sleep(POLL_SECONDS)
        await self._end_all()

    async def wait_briefly(self) -> None:
        deadline = time.monotonic() + EXIT_SECONDS
        while self.is_running and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    def account(self) -> str:
        """What is known of a failure: the exit code, and the end of what the server printed."""
        self._read_stderr()
        code = self._process.poll()
        how = f"was ended by signal {-code}" if code and code < 0 else f"exited with code {code}"
        said = self._secrets.redact_text(self._stderr.decode(errors="replace")).strip()
        parts = [self.fault or ("" if code is None else f"It {how}.")]
        parts += [f"It printed:\n{said[-SHOWN_STDERR_CHARACTERS:]}"] if said else []
        return " ".join(filter(None, parts))

    async def end(self) -> None:
        process = self._process
        try:
            if self._input and not self._input.is_closing():
                self._input.abort()
            await self.wait_briefly()
        finally:
            await self._end_all()
            log.debug("%s: %s", self._name, self.account())
            if self._reading:
                self._reading.close()
            assert process.stderr
            asyncio.get_running_loop().remove_reader(process.stderr)
            process.stderr.close()

    async def _end_all(self) -> None:
        await end_processes(lambda: find_started({self._token}, self._leaders))
        self._process.poll()

    def _read_stderr(self) -> None:
        stderr = self._process.stderr
        if stderr and not stderr.closed:
            with suppress(BlockingIOError):
                if chunk := os.read(stderr.fileno(), 1 << 16):
                    self.note(chunk)
                else:
                    asyncio.get_running_loop().remove_reader(stderr)
