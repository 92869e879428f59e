"""Runs one case, in a folder and a home of its own."""

import asyncio
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mewcode.base.secrets import CREDENTIAL_VARIABLES
from mewcode.engine.launch import Launch, adopt, new_entry, owning
from mewcode.engine.outcome import Outcome
from mewcode.engine.placement import check_workspace
from mewcode.engine.records import ATTEMPT
from mewcode.engine.run import Can, Host, Run
from mewcode.engine.session import Session
from mewcode.journal.budget import Budget
from mewcode.journal.history import History
from mewcode.journal.journal import Journal
from mewcode.journal.ledger import Ledger
from mewcode.journal.records import PHASE, RUN, Header
from mewcode.journal.sqlite import SqliteStore
from mewcode.journal.store import Record
from mewcode.process.git import Git
from mewcode.spec.loader import Definition
from mewcode.spec.workflow import WorkspaceSettings
from mewcode_cli.cases.comparison import Observed, PathMask, compare, differences, observe
from mewcode_cli.cases.model import Case
from mewcode_cli.cases.stand_in import StandIn, write_files

MODEL = "script:case"
_FOREIGN = ("ANTHROPIC_", "OPENAI_", "OLLAMA_", "MEWCODE_", "GIT_", "GITHUB_", "GH_", "CI_MERGE_")


@dataclass(frozen=True)
class CaseResult:
    seen: Observed
    files: dict[str, str | None]
    given: dict[int, dict[str, Any]]
    failures: list[str]
    remembered: dict[str, Any]


class _CaseStore(SqliteStore):
    """The workflow and those that it calls all start from the case's state."""

    def __init__(self, home: Path, state: dict[str, Any]) -> None:
        super().__init__(home)
        self._state = state

    async def read_state(self, scope: str) -> dict[str, Any]:
        return self._state | await super().read_state(scope)


class _CaseJournal(Journal):
    """Retries do not wait, and a stub's `changed` stands. In a recording, no time passes."""

    changed: dict[str, Any]
    timeless = False

    @property
    def clock(self) -> float:
        return 0 if self.timeless else super().clock

    def record(self, kind: str, key: str, data: dict[str, Any], *, redact: bool = True) -> Record:
        if kind == ATTEMPT:
            data = data | {"delay": 0}
        if kind == PHASE and key in self.changed:
            data = data | {"result": data["result"] | {"changed": self.changed.pop(key)}}
        return super().record(kind, key, data, redact=redact)


async def run_case(case: Case, definition: Definition, interrupt: asyncio.Event) -> CaseResult:
    """Changes the process's environment meanwhile, so cases run one at a time."""
    if case.recorded:
        # A worktree's `setup` would run commands, and its `from` names a commit that is not here.
        workflow = definition.workflow.model_copy(update={"workspace": WorkspaceSettings()})
        definition = replace(definition, workflow=workflow)
    with tempfile.TemporaryDirectory(prefix="mewcode-case-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch).resolve()
        workspace, home = folder / "project", folder / "home"
        places = PathMask(workspace, home)
        stand_in, store = StandIn(case, definition, places), _CaseStore(home, case.state)
        with _environment(folder, home):
            try:
                await _prepare(case, workspace)
                host = Host(home, store, lambda event: None, stand_in=stand_in.perform, can=Can.NOTHING)
                options = {"model": MODEL, "permission_mode": case.permission_mode}
                launch = Launch(definition, workspace, case.inputs, case.budget, options)
                outcome = await _carry_out(case, launch, host, stand_in, interrupt)
                seen = observe(outcome, await History.load(store, outcome.run_id), definition, places)
            finally:
                await store.close()
        files = {name: places(_content((stand_in.root or workspace) / name)) for name in case.expect.files}
    failures = [*stand_in.faults(), *differences(case.expect, seen, files)]
    for name, wanted in case.expect.state.items():
        failures += compare(f"state {name}", wanted, (case.state | stand_in.remembered).get(name))
    return CaseResult(seen, files, stand_in.given, failures, stand_in.remembered)


@contextmanager
def _environment(folder: Path, home: Path) -> Iterator[None]:
    before = dict(os.environ)
    for name in before:
        if name.startswith(_FOREIGN) or name in CREDENTIAL_VARIABLES:
            del os.environ[name]
    os.environ.update(MEWCODE_HOME=str(home), GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    os.environ.update(GIT_CEILING_DIRECTORIES=str(folder), XDG_CONFIG_HOME=str(folder / "config"))
    for role in ("AUTHOR", "COMMITTER"):
        os.environ.update({f"GIT_{role}_NAME": "MewCode", f"GIT_{role}_EMAIL": "case@example.com"})
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


async def _prepare(case: Case, workspace: Path) -> None:
    workspace.mkdir()
    write_files(workspace, case.files)
    if case.git:
        git, branch = Git(workspace), (case.recorded and case.recorded.branch) or "main"
        await git.run("init", "--quiet", "--template=", f"--initial-branch={branch}")
        await git.run("add", "--all", "--force")
        await git.run("commit", "--quiet", "--allow-empty", "--message", "The case's files")
    else:
        # Marks the project's root, so that no settings are found above it.
        (workspace / ".mewcode").mkdir(exist_ok=True)
    write_files(workspace, case.uncommitted)


async def _carry_out(
    case: Case, launch: Launch, host: Host, stand_in: StandIn, interrupt: asyncio.Event
) -> Outcome:
    run_id, preflight = case.recorded.id if case.recorded else "case", launch.preflight()
    await check_workspace(launch.definition, launch.directory, preflight.inputs)
    async with owning(host, run_id):
        run = Run(run_id, host, preflight.config, [])
        run.journal = journal = _CaseJournal(host.store, run_id, [], run.secrets)
        journal.changed, journal.timeless = stand_in.changed, case.recorded is not None
        run.ledger = Ledger(journal, [], lambda message: run.notify("", "warning", message))
        run.shared(("model", MODEL), lambda: stand_in.model)
        header = Header(
            directory=str(launch.directory), inputs=preflight.inputs, given=[], options=dict(launch.options)
        )
        RUN.write(journal, "", header)
        stand_in.put_reads(journal)
        entry = new_entry(run_id, launch.definition, launch.directory)
        if case.recorded:
            entry = replace(entry, created=case.recorded.started.timestamp())
        definition = launch.definition if case.recorded else adopt(run, launch.definition)
        return await Session(run, entry, definition, preflight.budgets[0], Budget()).carry_out(interrupt)


def _content(file: Path) -> str | None:
    return file.read_bytes().decode(errors="surrogateescape") if file.is_file() else None
