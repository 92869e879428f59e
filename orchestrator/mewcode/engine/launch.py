"""Starts a run."""

import re
import secrets
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import PhaseFailure, UsageError
from mewcode.config.loader import Config, load_config
from mewcode.engine.context import revalidate
from mewcode.engine.preflight import Preflight
from mewcode.engine.run import Can, Host, Run
from mewcode.expressions.fields import fill
from mewcode.journal.budget import Budget
from mewcode.journal.records import DEFINITION
from mewcode.journal.store import RunEntry
from mewcode.spec.inputs import resolve_inputs
from mewcode.spec.loader import Definition, restore_definition


@dataclass(frozen=True)
class Launch:
    definition: Definition
    directory: Path
    inputs: Mapping[str, Any] = field(default_factory=dict)
    budget: Budget | None = None
    """Replaces the caps that it names."""
    options: Mapping[str, Any] = field(default_factory=dict)
    run_id: str | None = None
    fallback: Budget = field(default_factory=Budget)
    """Caps for the measures that have none. A resume does not inherit them."""
    config: Config | None = None
    """In place of that of the directory."""

    def preflight(self, config: Config | None = None) -> Preflight:
        """With the inputs resolved, and the run's whole budget as its only one."""
        inputs = resolve_inputs(self.definition.workflow.inputs, self.inputs)
        budget = self.fallback.overridden(declared_budget(self.definition, inputs)).overridden(self.budget)
        return Preflight(
            config or self.config or load_config(self.directory),
            self.directory,
            self.options,
            inputs,
            (budget,),
        )


def adopt(run: Run, definition: Definition) -> Definition:
    """Journals the definition. If a secret was taken out of it, the run uses what was recorded."""
    stored = DEFINITION.write(run.journal, "", definition.stored()).data
    return definition if stored == definition.stored() else restore_definition(stored)


def new_entry(run_id: str, definition: Definition, directory: Path) -> RunEntry:
    return RunEntry(run_id, definition.name, str(paths.project_root(directory)), time.time(), time.time())


@asynccontextmanager
async def owning(host: Host, run_id: str, *, new: bool = False) -> AsyncIterator[None]:
    if not await host.store.acquire(run_id):
        raise UsageError(
            f"Run {run_id} is running in another process. Follow it with: mewcode flow watch {run_id}"
        )
    try:
        if new and await host.store.entry(run_id):
            raise UsageError(f"Run {run_id} exists already. See: mewcode flow show {run_id}")
        if new:
            # Reports the damage if a run of this id did exist and the journal has lost it.
            await host.store.read(run_id)
        yield
    finally:
        await host.store.release(run_id)


def new_id(workflow: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", workflow.lower())[:24].strip("-") or "run"
    return f"{name}-{time.strftime('%m%d')}-{secrets.token_hex(3)}"


def checked_id(run_id: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}", run_id):
        raise UsageError(
            f"'{run_id}' cannot be a run id. Use up to 128 letters, digits, '.', '_' and '-', "
            "starting with a letter or digit."
        )
    return run_id


def declared_budget(definition: Definition, inputs: Mapping[str, Any]) -> Budget:
    try:
        rendered = fill(definition.workflow.budget, lambda template: template.evaluate({"inputs": inputs}))
        return revalidate(Budget(), rendered or {})
    except PhaseFailure as failure:
        raise UsageError(f"The workflow's budget is invalid. {failure.message}") from None


def check_machine(definition: Definition, preflight: Preflight, host: Host) -> None:
    if preflight.config.guards_lapsed:
        raise UsageError(
            "This project has changed since you trusted it, so its hooks would not guard this run. "
            "Run `mewcode trust`, or `mewcode trust --revoke` to go on without them."
        )
    if Can.CHECK_MACHINE in host.can:
        preflight.check(definition.top_phases)
