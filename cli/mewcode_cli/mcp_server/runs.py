"""Starts and resumes runs for a client, within what the server's flags allow."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.engine.launch import Launch, declared_budget
from mewcode.engine.outcome import Outcome
from mewcode.engine.resume import Resume, resume_run
from mewcode.engine.run import Host
from mewcode.engine.start import start_run
from mewcode.journal.budget import Budget
from mewcode.journal.history import History, with_true_status
from mewcode.journal.records import DEFINITION, SESSION
from mewcode.spec.inputs import resolve_inputs
from mewcode_cli.mcp_server.offers import Offer

SERVED = {"started_by": "mcp"}
RECENT_RUNS = 50


@dataclass(frozen=True)
class OfferedRuns:
    offers: dict[str, Offer]
    directory: Path
    cap: Budget
    options: Mapping[str, Any]

    async def start(
        self, offer: Offer, arguments: Mapping[str, Any], host: Host, interrupt: asyncio.Event
    ) -> Outcome:
        offer.require_trust(self.directory)
        definition = offer.definition
        given = {name: value for name, value in arguments.items() if value is not None}
        if missing := [name for name in offer.input_schema["required"] if name not in given]:
            raise UsageError(f"These arguments are required: {', '.join(missing)}.")
        own = declared_budget(definition, resolve_inputs(definition.workflow.inputs, given))
        launch = Launch(definition, self.directory, given, self._capped(own.caps), {**self.options, **SERVED})
        return await start_run(launch, host, interrupt)

    async def resume(self, run_id: Any, host: Host, interrupt: asyncio.Event) -> Outcome:
        entry = await host.store.entry(run_id) if isinstance(run_id, str) else None
        history = await History.load(host.store, entry.id) if entry else None
        if not (history and (offer := self._offer_of(history))):
            raise UsageError(f"Give the run_id of a run that these tools started. {await self._recent(host)}")
        offer.require_trust(self.directory)
        budget = self._capped(history.need(SESSION).data["budget"])
        return await resume_run(history.entry.id, host, interrupt, Resume(budget))

    def _capped(self, own: Mapping[Any, float]) -> Budget | None:
        """The flag only ever lowers a budget."""
        caps = {measure: min(cap, own.get(measure, cap)) for measure, cap in self.cap.caps.items()}
        return Budget.model_validate(caps) if caps else None

    def _offer_of(self, history: History) -> Offer | None:
        """The user's own runs may have been given more than this server allows."""
        header, path = history.header, history.need(DEFINITION).data["path"]
        if header["directory"] != str(self.directory) or header["options"] != {**self.options, **SERVED}:
            return None
        return next((offer for offer in self.offers.values() if str(offer.definition.path) == path), None)

    async def _recent(self, host: Host) -> str:
        """A client that cancelled a call may never have seen its run's id."""
        found = []
        for entry in await host.store.entries(str(paths.project_root(self.directory)), RECENT_RUNS):
            status = (await with_true_status(host.store, entry)).status
            is_over = status in ("succeeded", "cancelled")
            if not is_over and self._offer_of(await History.load(host.store, entry.id)):
                found.append(f"{entry.id} ({status})")
        return f"Unfinished, newest first: {', '.join(found)}." if found else "None is unfinished."
