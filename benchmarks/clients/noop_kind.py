"""A kind of phase that does nothing, durably, many times. It uses only the public extension API."""

import json
import os
import signal
import time
from functools import partial
from pathlib import Path

from mewcode.extension import Phase


class NoopPhase(Phase):
    kind = "noop"
    noop: int
    crash: bool = False

    async def perform(self, context):
        journal, performed, total = context.journal, 0, 0

        async def nothing(key, number):
            nonlocal performed
            await journal.intend(key, {})
            performed += 1
            return number

        started = time.perf_counter()
        for number in range(self.noop):
            key = context.path(number)
            total += await journal.effect(key, partial(nothing, key, number))
        # Puts the last result on disk too.
        await journal.intend(context.path("end"), {})
        figures = {"seconds": time.perf_counter() - started, "performed": performed, "total": total}
        Path("figures.json").write_text(json.dumps(figures))
        if self.crash and performed:
            os.kill(os.getpid(), signal.SIGKILL)
        return {}
