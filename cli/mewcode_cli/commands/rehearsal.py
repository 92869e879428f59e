"""Runs a job's set-up and check as a night would, with no model, and finds out why it fails there alone."""

import asyncio
import filecmp
import glob
import json
import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mewcode.base import paths
from mewcode.base.errors import MewError, PhaseFailure
from mewcode.base.events import Event, Notice, Output
from mewcode.config.loader import Config
from mewcode.engine.launch import Launch
from mewcode.engine.placement import workspace_settings
from mewcode.engine.preflight import NotKnownYet, Preflight
from mewcode.engine.run import Can, Host
from mewcode.engine.start import start_run
from mewcode.engine.worktree_cleanup import discard_worktrees
from mewcode.engine.worktree_setup import DEPENDENCY_FOLDERS
from mewcode.journal.sqlite import SqliteStore
from mewcode.process.git import Git, GitError, find_root
from mewcode.process.terminal import as_shown
from mewcode.project.reports import is_worse
from mewcode.sandbox.bubblewrap import throwaway_view
from mewcode.sandbox.credentials import credential_paths, without_secrets
from mewcode.sandbox.hints import likely_cause
from mewcode.sandbox.toolchain import SYSTEM
from mewcode.scheduler.environment import keys_file
from mewcode.spec.phase import Phase, walk_deep
from mewcode.spec.workflow import Workflow, WorkspaceSettings
from mewcode.workspace.worktree import ignored_in, remove_folder
from mewcode_cli.common.logs import start_logging
from mewcode_cli.common.runner import interrupt_on_signals
from mewcode_steps.kinds.check import CheckPhase
from mewcode_steps.kinds.survey import SurveyPhase
from mewcode_steps.tools.environment import NOT_SET_UP, STRICT, bash

SEARCH_SECONDS = 600
_ONLY_SET_UP = {"kind": "only the set-up failed"}
_SHELLS_OWN = re.compile(r"_|PWD|OLDPWD|SHLVL|PATH|HOME|TMPDIR|PS\d|LS_COLORS|MEWCODE_.*|.*\W.*")
_NEVER_NEEDED = re.compile(r"(^|/)(__pycache__|target|\.mewcode|\.tox|\.nox|\.idea|\.vscode|\.\w*_?cache)$")


class Difference(NamedTuple):
    """Something that the checkout has and a night lacks."""

    kind: Literal["variable", "file", "path", "network", "sandbox"]
    name: str = ""


def hidden_paths(output: str) -> Iterator[Path]:
    """Those that are there for the user, and that a sandbox hides."""
    home = Path.home()
    shown = (*SYSTEM, paths.home(), Path("/dev"), Path("/proc"), *credential_paths(home))
    for name in re.findall(r"(?<![\w.:/])~?(?:/[\w.@+-]+){2,}", output)[:500]:
        path = Path(os.path.normpath(os.path.expanduser(name)))
        if (
            os.path.exists(path)
            and not home.is_relative_to(path)
            and not any(map(path.is_relative_to, shown))
        ):
            yield path


def is_hinted(change: Difference, output: str) -> bool:
    if change.kind == "network":
        return "network" in (likely_cause(output, network=False) or "")
    return bool(re.search(rf"(?<!\w){re.escape(os.path.basename(change.name))}(?!\w)", output))


def remedy(changes: Sequence[Difference], shell: dict[str, str]) -> str:
    def names(kind: str) -> list[str]:
        return [each.name for each in changes if each.kind == kind]

    causes, settings = [], []
    if files := names("file"):
        causes.append(f"A worktree lacks what git ignores, and it needs {', '.join(files)}.")
        causes.append(
            "If a build makes that, set `project.setup` to a command that installs and builds instead."
        )
        settings.append(f"worktree: {{copy_files: {json.dumps(list(map(glob.escape, files)))}}}")
    if variables := names("variable"):
        plain = without_secrets(shell)
        causes.append(f"It needs your shell's {', '.join(variables)}.")
        if any(name not in plain for name in variables):
            causes.append(
                f"For a schedule, put the secret values in {keys_file()}. Agents can read them then."
            )
        values = {name: plain.get(name, f"${{{name}}}") for name in variables}
        settings.append(f"project: {{env: {json.dumps(values)}}}")
    if hidden := names("path"):
        causes.append(f"The sandbox hides {', '.join(hidden)}.")
        settings.append(f"sandbox_paths: {{read: {json.dumps(hidden)}}}")
    if names("sandbox"):
        causes.append("The sandbox stops it. Add what it uses under `sandbox_paths`, or do without one.")
        settings.append("sandbox: off")
    if names("network"):
        causes.append("It needs the network, or a server on this machine. Give the job `-i network=true`.")
    if settings:
        causes.append("To mend that, put this in .mewcode/config.local.yaml, and run `mewcode trust`:")
    return "\n".join([" ".join(causes), *(f"  {each}" for each in settings)])


class Verdict(NamedTuple):
    status: Literal["passed", "failing", "broken"]
    """`failing` is the code's fault, and a night's work. `broken` needs the user."""
    detail: str


@dataclass(frozen=True)
class Rehearsal:
    launch: Launch
    tell: Callable[[str], None]
    surroundings: Callable[[], AbstractContextManager[object]] = nullcontext
    """Those that the job will run in, where they are not this shell's."""

    def subject(self) -> tuple[str, ...] | None:
        """The same for jobs whose rehearsal would be."""
        phases, workspace, _ = self._parts()
        return (repr(workspace), *map(repr, phases)) if phases else None

    def carry_out(self) -> Verdict | None:
        """None for a job with no check."""
        start_logging()
        phases, workspace, config = self._parts()
        return asyncio.run(_Search(self, phases, workspace, config).verdict()) if phases else None

    def _parts(self) -> tuple[list[Phase], WorkspaceSettings, Config]:
        preflight = self.launch.preflight()
        phases = _rehearsed(self.launch.definition.top_phases, preflight)
        workspace = workspace_settings(self.launch.definition, preflight.inputs)
        is_apart = any(phase.works_apart() for phase in walk_deep(self.launch.definition.top_phases))
        mode = "worktree" if workspace.in_worktree or is_apart else "in_place"
        workspace = workspace.model_copy(update={"mode": mode, "fetch": workspace.fetch or is_apart})
        return phases if phases and isinstance(phases[-1], CheckPhase) else [], workspace, preflight.config


def _rehearsed(phases: Sequence[Phase], preflight: Preflight) -> list[Phase]:
    """The first check, and before it a survey that installs dependencies. Nothing else is safe to run."""
    found: list[Phase] = []
    for phase in filter(preflight.may_run, phases):
        with suppress(NotKnownYet, PhaseFailure):
            if isinstance(phase, SurveyPhase) and preflight.render(phase.survey) == "dependencies":
                found.append(_known(phase, preflight, "survey", "install", "outdated", "network"))
            elif isinstance(phase, CheckPhase):
                known = _known(phase, preflight, "env", "sandbox", "network", "timeout")
                return [*found, known.model_copy(update={"command": phase.known_command(preflight)})]
        found += _rehearsed(phase.inner(), phase.preflight_inside(preflight))
        if found and isinstance(found[-1], CheckPhase):
            break
    return found


def _known(phase: Phase, preflight: Preflight, *names: str) -> Phase:
    values = {name: preflight.render(getattr(phase, name)) for name in names}
    given = {name: value for name, value in values.items() if value is not None}
    return type(phase).model_validate({"id": phase.id, phase.kind: "test", **given})


class _Search:
    def __init__(
        self, rehearsal: Rehearsal, phases: list[Phase], workspace: WorkspaceSettings, config: Config
    ) -> None:
        assert isinstance(phases[-1], CheckPhase)
        self._rehearsal, self._phases, self._check = rehearsal, phases, phases[-1]
        self._workspace, self._config = workspace, config
        self._shell = config.secrets().environment()
        self._is_required = config.settings.sandbox == "required"

    async def verdict(self) -> Verdict:
        self._interrupt = interrupt_on_signals()
        workspace, command = self._workspace, self._check.command
        self._rehearsal.tell(f"Rehearsing `{command or 'the tests'}`, with no model. Ctrl-C stops this.")
        error = await self._attempt(workspace)
        if error == _ONLY_SET_UP:
            return await self._without_set_up()
        if not error:
            return Verdict("passed", f"`{command}` passes, as the job will run it.")
        if error["phase"] != self._check.id or not command:
            return Verdict("broken", error["message"])
        self._rehearsal.tell("It did not pass. Trying it in your checkout.")
        self._own = await self._attempt(None)
        if self._own and self._own["kind"] != "command":
            if error["kind"] != "command" or self._own["kind"] != "cannot_run":
                return Verdict("broken", error["message"])
            return Verdict(
                "failing", f"It fails, and your checkout is not set up to run it. {error['message']}"
            )
        if not self._is_worse(error):
            return Verdict("failing", f"It fails, and so it does in your checkout. {error['message']}")
        self._rehearsal.tell("It does better there. Looking for the difference.")
        if workspace.fetch or workspace.from_:
            self._workspace = workspace.model_copy(
                update={"mode": "worktree", "fetch": False, "from_": None, "base": None}
            )
            if await self._passes(()):
                start = workspace.from_ or "the remote's base branch"
                detail = f"It fails at {start}, where the job starts, unlike on your own files."
                return Verdict("failing", f"{detail} {error['message']}")
        how = "It fails in your checkout, and worse" if self._own else "It passes in your checkout, but fails"
        cause = await self._cause(error["text"])
        return Verdict("broken", f"{how} as the job will run it. {error['message']}\n{cause}")

    async def _without_set_up(self) -> Verdict:
        """It passed, but perhaps only by skipping the tests of what could not be built."""
        self._own, self._deadline = _ONLY_SET_UP, time.monotonic() + SEARCH_SECONDS
        said = f"`{self._check.command}` passes, but the set-up before it fails as the job will run it."
        variables = [each async for each in self._differences("") if each.kind == "variable"]
        if variables and await self._passes(variables):
            return Verdict("broken", f"{said}\n{remedy(await self._narrowed((), variables), self._shell)}")
        return Verdict("passed", f"{said} Correct `project.setup`.")

    def _is_worse(self, error: dict[str, str]) -> bool:
        """Than in the checkout, where the tests may be failing too."""
        if _ONLY_SET_UP in (error, self._own):
            return error == self._own
        if not (error and self._own):
            return bool(error)
        return error["kind"] != "command" or is_worse(error["text"], self._own["text"])

    async def _cause(self, output: str) -> str:
        changes = [each async for each in self._differences(output)]
        likely = [each for each in changes if is_hinted(each, output)]
        self._deadline = time.monotonic() + SEARCH_SECONDS
        for candidates in dict.fromkeys(
            map(tuple, (likely, changes, [] if self._is_required else [Difference("sandbox")]))
        ):
            if time.monotonic() > self._deadline:
                return "The search for the cause ran out of time. docs/project.md lists the usual ones."
            if candidates and await self._passes(candidates):
                return remedy(await self._narrowed((), candidates), self._shell)
        return (
            "The cause is the worktree itself. If the checkout's dependencies do not work from another "
            "folder, set `project.setup` to a command that installs and builds the project. If the tests "
            f"refuse a path like {paths.home()}, set MEWCODE_HOME to a plain one."
        )

    async def _differences(self, output: str) -> AsyncIterator[Difference]:
        if self._workspace.in_worktree and (root := await find_root(self._rehearsal.launch.directory)):
            for name in (each.rstrip("/") for each in await ignored_in(root)):
                if Path(name).name not in DEPENDENCY_FOLDERS[:3] and not _NEVER_NEEDED.search(name):
                    yield Difference("file", name)
        if self._is_required:
            return
        with self._rehearsal.surroundings():
            present = without_secrets(os.environ)
        for name in self._shell:
            if name not in present and not _SHELLS_OWN.fullmatch(name):
                yield Difference("variable", name)
        for path in dict.fromkeys(hidden_paths(output)):
            yield Difference("path", str(path))
        if not self._check.network:
            yield Difference("network")

    async def _narrowed(
        self, needed: Sequence[Difference], rest: Sequence[Difference]
    ) -> Sequence[Difference]:
        """Those of `rest` that it takes to pass beside `needed`, found by halving."""
        if len(rest) == 1 or time.monotonic() > self._deadline:
            return rest
        halves = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        for half in halves:
            if await self._passes([*needed, *half]):
                return await self._narrowed(needed, half)
        first = await self._narrowed([*needed, *halves[1]], halves[0])
        return [*first, *await self._narrowed([*needed, *first], halves[1])]

    async def _passes(self, changes: Sequence[Difference]) -> bool:
        return not self._is_worse(await self._attempt(self._workspace, changes))

    async def _attempt(
        self, workspace: WorkspaceSettings | None, changes: Sequence[Difference] = ()
    ) -> dict[str, str]:
        """Its error and `text`, or nothing. With no `workspace`, the check runs as the user would run it."""
        rehearsal, kinds = self._rehearsal, {each.kind for each in changes}
        is_free = "sandbox" in kinds or (workspace is None and not self._is_required)
        update = (
            {"sandbox": "off", "network": None}
            if is_free
            else {"network": True}
            if "network" in kinds
            else {}
        )
        check = self._check.model_copy(update=update)
        phases = [*(self._phases[:-1] if workspace else ()), check]
        definition = rehearsal.launch.definition
        workflow = Workflow.model_construct(
            phases=phases, workspace=workspace or WorkspaceSettings(), inputs=definition.workflow.inputs
        )
        launch = replace(
            rehearsal.launch,
            definition=replace(definition, workflow=workflow),
            options={},
            config=self._with(changes),
        )
        with rehearsal.surroundings() if workspace else nullcontext():
            if workspace and workspace.in_worktree:
                return await _run_aside(launch, self._interrupt, rehearsal.tell)
            root = await find_root(launch.directory) or launch.directory
            if is_free and (wrapper := throwaway_view(root, launch.directory)):
                command = shlex.join([*wrapper, bash(), *STRICT, "-c", check.command])
                phases[-1] = check.model_copy(update={"command": command})
            async with _copies_kept(root, rehearsal.tell):
                return await _run_aside(launch, self._interrupt, rehearsal.tell)

    def _with(self, changes: Sequence[Difference]) -> Config:
        settings = self._config.settings

        def names(kind: str) -> list[str]:
            return [each.name for each in changes if each.kind == kind]

        more: dict[str, tuple[str, Any]] = {
            "project": (
                "env",
                settings.project.env | {name: self._shell[name] for name in names("variable")},
            ),
            "worktree": ("copy_files", [*settings.worktree.copy_files, *map(glob.escape, names("file"))]),
            "sandbox_paths": ("read", [*settings.sandbox_paths.read, *names("path")]),
        }
        update = {
            name: getattr(settings, name).model_copy(update={key: value})
            for name, (key, value) in more.items()
        }
        return replace(self._config, settings=settings.model_copy(update=update), notice="")


async def _run_aside(launch: Launch, interrupt: asyncio.Event, tell: Callable[[str], None]) -> dict[str, str]:
    """With a journal of its own, so that it is no run of the user's."""
    home = Path(tempfile.mkdtemp(prefix="rehearsal-", dir=paths.private_folder(paths.home() / "tmp")))
    run_id = f"rehearsal-{os.urandom(3).hex()}"
    store, output, warnings = SqliteStore(home), list[str](), list[str]()

    def listen(event: Event) -> None:
        if isinstance(event, Output):
            output.append(event.text)
        elif isinstance(event, Notice) and event.level == "warning":
            warnings.append(event.message)
            tell(event.message)

    try:
        # With a stand-in, no hook fires.
        host = Host(home, store, listen, can=Can.NOTHING)
        outcome = await start_run(replace(launch, run_id=run_id), host, interrupt)
    except MewError as error:
        return {"kind": "invalid", "phase": "", "message": str(error)}
    finally:
        await store.close()
        await discard_worktrees(home, run_id)
        remove_folder(home)
    if outcome.status == "interrupted":
        raise KeyboardInterrupt
    if outcome.error:
        return outcome.error | {"text": as_shown("".join(output))}
    return _ONLY_SET_UP if any(each.startswith(NOT_SET_UP) for each in warnings) else {}


@asynccontextmanager
async def _copies_kept(root: Path, tell: Callable[[str], None]) -> AsyncIterator[None]:
    """Of the uncommitted files that a check rewrites, where nothing can keep it from that."""
    listed = b""
    with suppress(GitError):
        listed = await Git(root).run("ls-files", "-z", "--modified", "--others", "--exclude-standard")
    names = [name for name in os.fsdecode(listed).split("\0") if (root / name).is_file()]
    copies = paths.home() / "rewritten" / time.strftime(f"%Y%m%d-%H%M%S-{os.urandom(2).hex()}")
    for name in names:
        shutil.copy2(root / name, paths.private_folder((copies / name).parent))
    try:
        yield
    finally:
        _, rewritten, removed = filecmp.cmpfiles(root, copies, names, shallow=False)
        if lost := [*rewritten, *removed]:
            tell(f"The check has rewritten {', '.join(lost)}. Your uncommitted files are kept in {copies}.")
        elif names:
            remove_folder(copies)
