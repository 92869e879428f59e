"""Gives a run its workspace: the user's own folder, or a worktree."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from mewcode.base.errors import MewError, PhaseFailure, UsageError
from mewcode.engine.authorship import OPENED
from mewcode.engine.workspace import WORKTREE, Workspace, folder_name
from mewcode.engine.worktree_cleanup import clean_when_due
from mewcode.expressions.fields import fill
from mewcode.files.validation import explain
from mewcode.journal.records import INTENT, RESULT, EffectResult
from mewcode.process.git import Git, GitError, current_branch, find_root
from mewcode.spec.loader import Definition
from mewcode.spec.phase import walk_deep
from mewcode.spec.workflow import WorkspaceSettings
from mewcode.workspace.remote import find_destination
from mewcode.workspace.snapshots import Snapshot, SnapshotStore
from mewcode.workspace.worktree import worktrees_folder

if TYPE_CHECKING:
    from mewcode.engine.run import Run


def workspace_settings(definition: Definition, inputs: Mapping[str, Any]) -> WorkspaceSettings:
    written = definition.workflow.workspace
    try:
        return WorkspaceSettings.model_validate(fill(written, lambda each: each.evaluate({"inputs": inputs})))
    except PhaseFailure as failure:
        raise UsageError(f"The workflow's workspace is invalid. {failure.message}") from None
    except ValidationError as error:
        faults = [f"{each.message}. {each.hint}".strip() for each in explain(WorkspaceSettings, error)]
        raise UsageError(f"The workflow's workspace is invalid: {' '.join(faults)}") from None


async def check_workspace(definition: Definition, directory: Path, inputs: Mapping[str, Any]) -> None:
    """Raises UsageError if a run could not get the workspace that it asks for."""
    settings = workspace_settings(definition, inputs)
    if settings.base and not settings.fetch:
        raise UsageError("The workspace has a `base`, which names a branch to fetch. Set `fetch: true`.")
    if settings.in_worktree:
        root = await _repository(directory)
        if not await starts_on_remote(settings, root):
            await _local_start(settings, root)
    elif settings.from_ or settings.fetch:
        key = "from" if settings.from_ else "fetch"
        raise UsageError(
            f"The workspace has a `{key}`, which only a worktree can start at. Set `mode: worktree`."
        )


async def _repository(directory: Path) -> Path:
    if root := await find_root(directory):
        return root
    raise UsageError(
        f"A worktree needs a git repository, and {directory} is not in one. "
        "Run `git init` there, or use `workspace: in_place`."
    )


async def starts_on_remote(settings: WorkspaceSettings, root: Path) -> bool:
    if not (settings.fetch and settings.from_):
        return settings.fetch
    return settings.from_.partition("/")[0] in (await Git(root, filterless=True).text("remote")).splitlines()


async def _start_commit(checkout: Workspace) -> str | None:
    """None for the checkout's present files."""
    settings, root = checkout.settings, checkout.root
    if not await starts_on_remote(settings, root):
        return await _local_start(settings, root)
    destination = await find_destination(checkout.run.config.settings.github, root)
    branch = settings.base
    if settings.from_:
        remote, _, branch = settings.from_.partition("/")
        destination = replace(destination, remote=remote)
    if destination.remote:
        branch = None if branch == "HEAD" else branch
        own = await current_branch(root)
        try:
            default, tips = await destination.tips(*filter(None, (branch, own)))
        except GitError as error:
            raise MewError(
                f"Could not fetch from '{destination.remote}', so what has changed there is unknown. "
                f"Make `git ls-remote {destination.remote}` work without a prompt.\n{error}"
            ) from None
        if branch and branch not in tips:
            raise MewError(
                f"The remote '{destination.remote}' has no branch '{branch}'. Push it, or name another."
            )
        # A new remote may have no default branch yet.
        if tip := tips.get(branch or default or own or ""):
            return tip
    return await Git(root).commit_of(f"refs/heads/{branch}" if branch else "HEAD")


async def _local_start(settings: WorkspaceSettings, root: Path) -> str | None:
    if not settings.from_:
        return None
    if "\0" not in settings.from_ and (commit := await Git(root).commit_of(settings.from_)):
        return commit
    raise UsageError(
        f"The workspace starts from '{settings.from_}', which is no branch, tag or commit here. "
        "Fetch it, or see the choice with: git branch --all"
    )


async def open_workspace(run: "Run", definition: Definition) -> Workspace:
    """A run that has begun stays where it is, whatever an edited workflow says."""
    journal, directory = run.journal, Path(run.header["directory"])
    settings = workspace_settings(definition, run.header["inputs"])
    opened = journal.get(RESULT, OPENED)
    apart = "fork" in run.header or journal.has(WORKTREE) or (settings.in_worktree and not opened)
    root = await _repository(directory) if apart else await find_root(directory)
    if opened and not run.host.may_lose_files:
        await _require_same_repository(directory, root, opened.data["value"]["base"])
    if root is None:
        return Workspace(run, directory, directory)
    store = await SnapshotStore.open(run.host.home / "snapshots", root)
    await run.cleanup.enter_async_context(store.in_use())
    if not opened:
        await clean_when_due(run.host.home, run.host.store, run.config.settings.worktree)
    phases = list(walk_deep(definition.top_phases, same_files=True))
    is_open_ended = any(phase.is_open_ended() for phase in phases)
    checkout = Workspace(run, directory, root, store, settings=settings, is_open_ended=is_open_ended)
    if apart:
        workspace = await _in_worktree(checkout)
    else:
        branch = opened.data["value"]["branch"] if opened else await current_branch(root)
        base = opened and opened.data["value"]["base"]
        if not base and any(phase.writes for phase in phases):
            base = (await checkout.take()).stored()
        workspace = replace(checkout, found=base, branch=branch)
    found: EffectResult = {"value": {"base": workspace.base, "branch": workspace.branch}}
    if not opened or opened.data != found:
        RESULT.write(journal, OPENED, found)
    return workspace


async def _require_same_repository(directory: Path, root: Path | None, base: Any) -> None:
    if base and not (root and (not base[1] or await Git(root).commit_of(base[1]))):
        raise MewError(
            f"{directory} is no longer in the repository that the run began in. "
            "Put that one back and resume, or start a new run."
        )


async def _in_worktree(checkout: Workspace) -> Workspace:
    run, journal = checkout.run, checkout.run.journal
    fork = run.header.get("fork") or {}
    if not (intent := journal.get(INTENT, WORKTREE)):
        source = fork.get("snapshot") or await _start_commit(checkout)
        plan = {
            "name": folder_name(checkout.root.name),
            "branch": await free_branch(checkout.root, run.id),
            "source": source or (await checkout.take()).stored(),
        }
        intent = INTENT.write(journal, WORKTREE, plan)
        await journal.flush()
    name, source = intent.data["name"], intent.data["source"]
    workspace = checkout.moved_to(worktrees_folder(run.host.home, run.id) / name, intent.data["branch"])

    async def create() -> Any:
        start = await workspace.build(
            source if isinstance(source, str) else Snapshot(*source), exact=bool(fork)
        )
        message = f"Working in {workspace.root}, on branch {workspace.branch}."
        run.notify("", "info", f"{message} To bring the changes here: mewcode flow apply {run.id}")
        return fork.get("base") or start.stored()

    workspace = replace(workspace, found=await journal.effect(WORKTREE, create))
    await workspace.ensure()
    return workspace


async def free_branch(root: Path, run_id: str) -> str:
    """`mewcode/RUN`, unless that is taken or git would refuse it."""
    listed = await Git(root).text("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
    taken = set(listed.lower().splitlines())
    name = ("mewcode-" if "mewcode" in taken else "mewcode/") + re.sub(r"\.(?=\.|lock$|$)", "-", run_id)
    candidates = (f"{name}-{number}" if number > 1 else name for number in count(1))
    return next(each for each in candidates if each.lower() not in taken)
