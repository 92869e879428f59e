"""A provider's `api_key_command`, for tokens that expire."""

import asyncio
import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

from mewcode.base.secrets import Secrets
from mewcode_steps.models.providers.endpoint import Endpoint
from mewcode_steps.models.providers.failures import failure, quoted

KEPT_SECONDS = 300
TIMEOUT = 60


class KeyCommand:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._key, self._fetched = "", 0.0
        self.has_failed = False
        """A key was refused, and no call has succeeded since."""
        self.secrets = Secrets()
        """They learn of each key."""
        self._turn = asyncio.Lock()

    async def current(self) -> str:
        async with self._turn:
            if not 0 <= time.time() - self._fetched < KEPT_SECONDS:
                self._key, self._fetched = await self._fetch(), time.time()
                self.secrets.add(f"{self._endpoint.provider}.api_key", self._key)
            return self._key

    def expire(self) -> bool:
        """After a refusal. False if the key was fetched because of one, so that another would not help."""
        if self.has_failed and self._fetched:
            return False
        self._fetched, self.has_failed = 0.0, True
        return True

    async def _fetch(self) -> str:
        # Away from the project, whose files an agent can change.
        process = await asyncio.create_subprocess_shell(
            self._endpoint.key_command,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            cwd=Path.home(),
            start_new_session=True,
        )
        try:
            async with asyncio.timeout(TIMEOUT):
                printed, complaint = await process.communicate()
        except TimeoutError:
            printed, complaint = b"", f"It took over {TIMEOUT} s.".encode()
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode == 0 and re.fullmatch(rb"[!-~]+", printed.strip()):
            return printed.strip().decode()
        why = quoted(self._endpoint, complaint.decode(errors="replace")) or "It must print the key alone."
        raise failure(
            self._endpoint, "auth", f"got no key from its api_key_command: {why}", "Try it in a shell."
        )
