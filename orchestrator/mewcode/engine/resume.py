"""Resumes a run: as it was, with its edited file, or from a given phase."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import InvalidFile, UsageError
from mewcode.config.loader import Config, load_config
from mewcode.engine.adoption import accept_failure, cancel_unfinished, skip_passed
from mewcode.engine.launch import Launch, adopt, check_machine, owning
from mewcode.engine.outcome import Outcome, recorded_outcome
from mewcode.engine.preflight import Preflight
from mewcode.engine.rewind import Rewinder, reopen
from mewcode.engine.run import Host, Run, remote
from mewcode.engine.session import Session
from mewcode.engine.workflows import FINALLY
from mewcode.journal.budget import Budget
from mewcode.journal.draft import Draft
from mewcode.journal.history import History, find_phase
from mewcode.journal.keys import last_step
from mewcode.journal.records import DEFINITION, RUN, SESSION, Header
from mewcode.journal.stores import cluster_of
from mewcode.process.git import inside_repository
from mewcode.spec.inputs import resolve_inputs
from mewcode.spec.loader import Definition, load_workflow, restore_definition


@dataclass(frozen=True)
class Resume:
    budget: Budget | None = None
    edited: bool = False
    start_at: str | None = None
    same_as: Launch | None = None
    """What `--run-id` was given with, which must be the same job."""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    moves: bool = False
    """For a fork, which may bring other `inputs` for the work that it does again."""
    past_stop: bool = False
    """Enters the phase again that stopped the run, as a chat does to take its next message."""
    keep_files: bool = False
    """Work that is taken back leaves its changes to files."""
    past_failure: bool = False
    """The phase that failed the run is not tried again."""
    drops_unfinished: bool = False
    """A phase that was at work ends as cancelled, if its `allow_failure` covers that."""
    from_now_on: Definition | None = None
    """Takes the journaled workflow's place for what is still to come. Nothing is done again."""
    allowance: Budget = field(default_factory=Budget)
    """What this session alone may add to the spend, in the measures that have no cap."""

    @property
    def rewinds(self) -> bool:
        return self.edited or self.start_at is not None


class ResumePlan:
    """What a resume would do. Making it changes nothing."""

    def __init__(self, history: History, resume: Resume, *, is_copy: bool = False) -> None:
        if history.entry.status == "cancelled" and not (resume.moves or resume.past_stop):
            raise UsageError(
                f"Run {history.entry.id} was cancelled. To reuse its work, see: mewcode flow fork --help"
            )
        self.history = history
        self.draft = Draft(history.records)
        header, session = history.header, history.need(SESSION).data
        directory = Path(header["directory"])
        old = restore_definition(history.need(DEFINITION).data)
        self.given = Budget.model_validate(session["given"]).overridden(resume.budget)
        self.definition = _edited(old, directory, bool(self.given.caps)) if resume.edited else old
        if resume.from_now_on:
            self.definition = resume.from_now_on
            skip_passed(self.draft, self.definition.workflow.phases)
        if resume.drops_unfinished:
            cancel_unfinished(self.draft, self.definition, history.spending)
        if resume.past_failure:
            accept_failure(self.draft)
        declared = self.definition.workflow.inputs
        kept = {
            name: value
            for name, value in header["inputs"].items()
            if name in declared and (name in header["given"] or self.definition is old)
        }
        launch = Launch(
            self.definition,
            directory,
            kept | dict(resume.inputs),
            self.given,
            header["options"] | dict(resume.options),
            fallback=resume.allowance if is_copy else _on_top(resume.allowance, history),
        )
        self.preflight: Preflight = launch.preflight(config := load_config(directory))
        self.header: Header = header | {
            "inputs": config.secrets().redact(self.preflight.inputs),
            "given": sorted({*header["given"], *resume.inputs}),
            "options": dict(launch.options),
        }
        start_at = None if resume.start_at is None else find_phase(history, resume.start_at)
        self.rewinder = Rewinder(
            self.draft, (header["inputs"], self.header["inputs"]), start_at, resume.moves, resume.keep_files
        )
        if resume.rewinds:
            self.rewinder.sequence(old.workflow.phases, self.definition.workflow.phases, "")
            self.rewinder.drop(FINALLY)
        other_budget = self.budget.caps != session["budget"]
        reopen(self.draft, may_end_differently=resume.rewinds or resume.past_stop or other_budget)
        self.is_outdated = not (resume.past_stop or resume.edited) and _differs_on_disk(
            old, directory, config
        )
        self.notice = "" if resume.past_stop else self._notice(resume, old)

    @property
    def budget(self) -> Budget:
        return self.preflight.budgets[0]

    def _notice(self, resume: Resume, old: Definition) -> str:
        if self.rewinder.reasons and not (resume.keep_files or inside_repository(self.preflight.directory)):
            return "Outside git there are no snapshots, so no change to a file is undone."
        for key in () if resume.moves else self.rewinder.reasons:
            phase = self.definition.phases.get(last_step(key))
            if phase and phase.budget and self.history.spending.spent(key).tokens:
                return (
                    f"What {key} spent before still counts against its own budget. Raise that if it is short."
                )
        if self.is_outdated:
            return (
                f"{old.path} has changed since the run read it. The run goes on with the journaled version; "
                "--edited adopts the changes."
            )
        return ""


async def resume_run(
    run_id: str, host: Host, interrupt: asyncio.Event, resume: Resume | None = None
) -> Outcome:
    resume = resume or Resume()
    if await cluster_of(host.store, run_id):
        return await remote().resume(run_id, host, interrupt, resume)
    async with owning(host, run_id):
        history = await History.load(host.store, run_id)
        if resume.same_as:
            require_same(resume.same_as, history)
        if history.entry.status in ("succeeded", "cancelled") and not (resume.rewinds or resume.past_stop):
            return recorded_outcome(history)
        if not Path(history.header["directory"]).is_dir():
            raise UsageError(
                f"The run's folder {history.header['directory']} is gone. Put it back to resume."
            )
        plan = ResumePlan(history, resume)
        if not resume.keep_files:
            plan.rewinder.plan_file_rewinds()
        check_machine(plan.definition, plan.preflight, host)
        run = Run(history.entry.id, host, plan.preflight.config, history.records)
        plan.draft.commit_to(run.journal)
        definition = plan.definition
        if resume.edited or resume.from_now_on or resume.options or resume.inputs:
            RUN.write(run.journal, "", plan.header)
        if resume.edited or resume.from_now_on:
            definition = adopt(run, definition)
        session = Session(run, history.entry, definition, plan.budget, plan.given)
        return await session.carry_out(interrupt, plan.notice)


def _on_top(allowance: Budget, history: History) -> Budget:
    spent = history.spending.spent()
    used = {"usd": spent.usd, "tokens": spent.tokens, "time": history.records[-1].clock}
    return Budget.model_validate({measure: cap + used[measure] for measure, cap in allowance.caps.items()})


def _edited(old: Definition, directory: Path, has_budget: bool) -> Definition:
    new = load_workflow(old.path, has_budget=has_budget, directory=directory)
    if new.workflow.workspace != old.workflow.workspace:
        raise UsageError("A run cannot change its `workspace`. Put that key back, or start a new run.")
    return new


def _differs_on_disk(old: Definition, directory: Path, config: Config) -> bool:
    try:
        current = load_workflow(old.path, has_budget=True, directory=directory)
    except InvalidFile:
        return old.path.exists()
    return bool(config.secrets().redact(current.stored()) != old.stored())


def require_same(launch: Launch, history: History) -> None:
    """Reporting another job's success under this id would be a lie."""
    header, directory = history.header, Path(history.header["directory"])
    given = (
        load_config(launch.directory)
        .secrets()
        .redact(resolve_inputs(launch.definition.workflow.inputs, launch.inputs))
    )
    differences = {
        "another workflow": launch.definition.name != history.entry.workflow,
        "another project": paths.project_root(launch.directory) != paths.project_root(directory),
        "other inputs": any(
            given.get(name) != header["inputs"].get(name) for name in {*launch.inputs, *header["given"]}
        ),
        "other options": any(header["options"].get(name) != value for name, value in launch.options.items()),
    }
    for what, differs in differences.items():
        if differs:
            raise UsageError(
                f"Run {history.entry.id} exists and has {what}. Choose a new --run-id, "
                f"or continue it as it was with: mewcode flow resume {history.entry.id}"
            )
