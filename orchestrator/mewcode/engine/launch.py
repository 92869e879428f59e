"""Starts and resumes runs."""

import asyncio
import re
import secrets
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mewcode import paths
from mewcode.budget.limits import Budget
from mewcode.config.loader import Config, load_config
from mewcode.engine.context import revalidate
from mewcode.engine.outcome import Outcome
from mewcode.engine.preflight import Preflight
from mewcode.engine.reopening import reopen
from mewcode.engine.run import Host, Run, notice_of
from mewcode.engine.session import Session
from mewcode.errors import PhaseFailure, UsageError
from mewcode.journal.reading import History, last_session
from mewcode.journal.store import RunEntry
from mewcode.spec.fields import fill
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


async def start_run(launch: Launch, host: Host, interrupt: asyncio.Event) -> Outcome:
    """With the id of an existing run, resumes or reports that run instead."""
    definition = launch.definition
    run_id = checked_id(launch.run_id) if launch.run_id is not None else new_id(definition.name)
    if launch.run_id and await host.store.entry(run_id):
        return await resume_run(run_id, host, interrupt, budget=launch.budget, same_as=launch)
    config = load_config(launch.directory)
    inputs = resolve_inputs(definition.workflow.inputs, launch.inputs)
    budget = declared_budget(definition, inputs).overridden(launch.budget)
    check_machine(definition, Preflight(config, launch.directory, launch.options, inputs, (budget,)))
    async with owning(host, run_id):
        if await host.store.entry(run_id):
            raise UsageError(f"Another process has just run {run_id}. See: mewcode flow show {run_id}")
        run = Run(run_id, host, config, [])
        header = {"directory": str(launch.directory), "inputs": inputs, "options": dict(launch.options)}
        run.journal.record("run", "", header)
        stored = run.journal.record("definition", "", definition.stored()).data
        if stored != definition.stored():
            definition = restore_definition(stored)
        now = time.time()
        entry = RunEntry(run_id, definition.name, str(paths.project_root(launch.directory)), now, now)
        return await Session(run, entry, definition, budget).carry_out(interrupt)


async def resume_run(
    run_id: str,
    host: Host,
    interrupt: asyncio.Event,
    *,
    budget: Budget | None = None,
    same_as: Launch | None = None,
) -> Outcome:
    async with owning(host, run_id):
        history = await History.load(host.store, run_id)
        definition = restore_definition(history.root.records["definition"].data)
        directory = Path(history.header["directory"])
        config = load_config(directory)
        if same_as:
            _require_same(same_as, history, definition, config)
        if history.entry.status == "succeeded":
            return recorded_outcome(history)
        if not directory.is_dir():
            raise UsageError(f"The run's folder {directory} is gone. Put it back to resume the run.")
        before = Budget.model_validate(history.root.records["session"].data["budget"])
        budget = before.overridden(budget)
        options, inputs = history.header["options"], history.header["inputs"]
        check_machine(definition, Preflight(config, directory, options, inputs, (budget,)))
        run = Run(history.entry.id, host, config, history.records)
        reopen(run.journal, budget_changed=budget.caps != before.caps)
        return await Session(run, history.entry, definition, budget).carry_out(interrupt)


def recorded_outcome(history: History) -> Outcome:
    end = last_session(history, "end")
    ending: dict[str, Any] = end.data if end else {"status": history.entry.status}
    notices = tuple(notice_of(record) for record in history.records if record.kind == "notice")
    seconds = history.records[-1].clock
    return Outcome(
        history.entry.id, usage=history.spending.spent(), seconds=seconds, notices=notices, **ending
    )


@asynccontextmanager
async def owning(host: Host, run_id: str) -> AsyncIterator[None]:
    if not await host.store.acquire(run_id):
        raise UsageError(f"Run {run_id} is running in another process. See: mewcode flow show {run_id}")
    try:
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


def check_machine(definition: Definition, preflight: Preflight) -> None:
    preflight.check([*definition.workflow.phases, *definition.workflow.finally_])


def _require_same(launch: Launch, history: History, definition: Definition, config: Config) -> None:
    """Reporting another job's success under this id would be a lie."""
    given = config.secrets().redact(resolve_inputs(launch.definition.workflow.inputs, launch.inputs))
    recorded = history.header["inputs"]
    differences: Sequence[tuple[str, bool]] = [
        ("another workflow", launch.definition.name != definition.name),
        (
            "another project",
            paths.project_root(launch.directory) != paths.project_root(Path(history.header["directory"])),
        ),
        ("other inputs", any(given[name] != recorded.get(name) for name in launch.inputs)),
        (
            "other options",
            any(history.header["options"].get(name) != value for name, value in launch.options.items()),
        ),
    ]
    for what, differs in differences:
        if differs:
            raise UsageError(
                f"Run {history.entry.id} exists and has {what}. Choose a new --run-id, "
                f"or continue it as it was with: mewcode flow resume {history.entry.id}"
            )
