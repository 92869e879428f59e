"""The process that the server starts for one run. It reads its order from standard input.

It writes one verdict to standard output, as soon as the run is under way or has been refused. Until
then it holds the lock that it inherited, so a server that is restarted cannot start the run again.
"""

import asyncio
import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from mewcode.base.errors import MewError, UsageError
from mewcode.base.events import Event, RunStarted
from mewcode.engine.launch import Launch
from mewcode.engine.outcome import Outcome
from mewcode.engine.resume import Resume, resume_run
from mewcode.engine.run import Host
from mewcode.engine.start import start_run
from mewcode.journal.budget import Budget, parse_budget
from mewcode.scheduler.registry import Registry
from mewcode.scheduler.runner import run_by_hand
from mewcode.scheduler.workers import open_log
from mewcode_cli.common.display.text import complain
from mewcode_cli.common.options import CHAT, UNATTENDED_CAPS, parse_caps
from mewcode_cli.common.runner import drive
from mewcode_cli.web.catalogue import load_by_name


class _Order:
    def __init__(self, order: dict[str, Any]) -> None:
        self._order = order
        self._is_reported = False
        os.set_inheritable(order["lock"], False)

    def carry_out(self) -> int:
        try:
            return drive(self._run, as_json=False)
        except (MewError, OSError) as error:
            complain(f"error: {error}")
            if not self._is_reported:
                _tell({"error": str(error), "is_usage": isinstance(error, UsageError)})
            return 1

    async def _run(self, host: Host, interrupt: asyncio.Event) -> Outcome:
        def listen(event: Event) -> None:
            if isinstance(event, RunStarted):
                self._order["run_id"] = event.run_id
                self._report_started()
                # A cluster's run has been handed over, and needs nobody to follow it.
                if event.watched:
                    interrupt.set()
            host.listener(event)

        order, listening = self._order, replace(host, listener=listen)
        if "schedule" in order:
            with Registry() as registry:
                return await run_by_hand(
                    registry, order["schedule"], None, listening, interrupt, lambda news: None
                )
        budget = parse_caps(order["budget"])
        # A chat's workflow has no budget, since it counts on a person who watches the cost.
        caps = parse_budget(UNATTENDED_CAPS) if order["workflow"] == CHAT else Budget()
        if order["is_new"]:
            definition = load_by_name(order["workflow"], Path.cwd(), has_budget=budget is not None)
            inputs, options = order["inputs"], order["options"]
            launch = Launch(definition, Path.cwd(), inputs, budget, options, order["run_id"], caps)
            outcome = await start_run(launch, listening, interrupt)
        else:
            how = Resume(budget, order["edited"], allowance=caps)
            outcome = await resume_run(order["run_id"], listening, interrupt, how)
        if not self._is_reported and outcome.error:
            raise MewError(outcome.error["message"])
        self._report_started()
        return outcome

    def _report_started(self) -> None:
        if not self._is_reported:
            self._is_reported = True
            _tell({"error": None, "run_id": self._order["run_id"]})
            os.close(self._order["lock"])
            with open_log(self._order["run_id"]) as log, open(os.devnull) as nothing:
                for source, number in ((nothing, 0), (log, 1), (log, 2)):
                    os.dup2(source.fileno(), number)


def _tell(verdict: dict[str, Any]) -> None:
    os.write(1, f"\n{json.dumps(verdict)}\n".encode())


if __name__ == "__main__":
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(_Order(json.load(sys.stdin)).carry_out())
