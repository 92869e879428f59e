"""Where a cluster run's files come from, as a worker can get them."""

import asyncio
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.config.gates import Gated
from mewcode.config.trust import Trust
from mewcode.engine.launch import Launch
from mewcode.engine.preflight import Preflight
from mewcode.files.model import plain_data
from mewcode.journal.records import Header
from mewcode.process.git import Git, GitError, find_root
from mewcode.spec.loader import Definition
from mewcode.spec.phase import Phase

REMOTE_SECONDS = 60


@dataclass(frozen=True)
class Origin:
    """Kept in the run's header, under `cluster`."""

    task_queue: str
    url: str
    remote: str
    """The name that the submitter has for `url`."""
    root: str
    """The top of the submitter's checkout."""
    builtin: str
    """The submitter's folder of built-in workflows."""
    branch: str | None
    trusted: list[str]
    """The `portable_digest` of each project setting and workflow that the submitter trusted."""
    all_trusted: bool
    head: str = ""
    tree: str | None = None
    """The checkout's files, with what was not committed. None: those of `head`."""
    start: str | None = None
    """The commit that the workflow's `from` meant."""
    basis: list[str] = field(default_factory=list)
    """Commits that the remote has. What they lack is in PostgreSQL."""

    @classmethod
    def of(cls, header: Header) -> "Origin":
        return cls(**header["cluster"])

    @property
    def source(self) -> Any:
        """What the run's worktree begins with: a commit or a snapshot."""
        return self.start or ([self.tree, self.head] if self.tree else self.head)


def portable_digest(item: Gated, root: Path) -> str:
    """The same for the same content, wherever the project is checked out."""
    text = json.dumps([str(item.file), item.key, item.value, plain_data(item.value)])
    return hashlib.sha256(text.replace(json.dumps(f"{root}/")[1:-1], "").encode()).hexdigest()


async def origin_of(launch: Launch, task_queue: str) -> Origin:
    """Without commits as yet. Raises `UsageError` for what no worker could get or do."""
    preflight = launch.preflight()
    if not (root := await find_root(launch.directory)):
        raise UsageError(
            f"A worker gets the project from its git remote, and {launch.directory} is not in a repository. "
            "Run `git init`, add a remote and push, or leave out --cluster."
        )
    git = Git(root, filterless=True)
    branch = await git.ask("symbolic-ref", "--quiet", "--short", "HEAD")
    if not (names := (await git.text("remote")).splitlines()):
        raise UsageError(
            "A worker gets the project from its git remote, and this repository has none. "
            "Add one and push: git remote add origin URL && git push origin HEAD"
        )
    upstream = branch and await git.ask("config", "--get", f"branch.{branch}.remote")
    wished = (preflight.config.settings.github.remote, upstream, "origin")
    remote = next((name for name in wished if name and name in names), names[0])
    url = for_workers(await git.text("remote", "get-url", "--", remote), root)
    _refuse_lost_files(launch.definition.top_phases, preflight)
    trust = Trust(launch.directory)
    if trust.guards_lapsed:
        raise UsageError("This project's hooks have changed since you trusted it. Run `mewcode trust`.")
    trusted = [portable_digest(item, root) for item in trust.gated if item not in trust.ignored]
    builtin = str(paths.builtin("workflows"))
    return Origin(task_queue, url, remote, str(root), builtin, branch, trusted, not trust.ignored)


def for_workers(url: str, root: Path) -> str:
    """Without credentials, since each worker has its own, and with no relative path."""
    if "://" in url:
        return re.sub(r"^(https?://)[^/]*@|^(\w+://[^/:@]*):[^/]*(?=@)", r"\1\2", url, flags=re.IGNORECASE)
    return url if ":" in url.partition("/")[0] else str((root / Path(url).expanduser()).resolve())


async def remote_tips(url: str, directory: Path) -> dict[str, str]:
    """The commit of each branch and tag, by its full name."""
    git = Git(directory, filterless=True)
    try:
        async with asyncio.timeout(REMOTE_SECONDS):
            listed = await git.text("ls-remote", "--heads", "--tags", "--", url)
    except (GitError, TimeoutError) as error:
        raise UsageError(
            f"The remote cannot be read without a prompt, and a worker must do that. Check its address "
            f"and git's credentials. {str(error) or 'It did not answer in time.'}"
        ) from None
    # An annotated tag is listed again, as the commit that it leads to.
    return {ref.removesuffix("^{}"): commit for commit, ref in map(str.split, listed.splitlines())}


async def with_basis(origin: Origin) -> Origin:
    """Finds the newest commits behind `head` and `start` that the remote has."""
    root = Path(origin.root)
    git, tips = Git(root, filterless=True), await remote_tips(origin.remote, root)
    branches = [ref.removeprefix("refs/heads/") for ref in tips if ref.startswith("refs/heads/")]
    # A branch that has moved on since the last fetch still has what was fetched.
    known = [*tips.values(), *(f"refs/remotes/{origin.remote}/{name}" for name in branches)]
    basis = []
    for commit in dict.fromkeys(filter(None, (origin.head, origin.start))):
        asked = "".join(f"{each}\n" for each in (commit, *(f"^{each}" for each in known))).encode()
        listed = (await git.run("rev-list", "--ignore-missing", "--boundary", "--stdin", stdin=asked)).split()
        shared = [line[1:].decode() for line in listed if line.startswith(b"-")] if listed else [commit]
        if not shared:
            raise UsageError(
                f"The remote '{origin.remote}' has none of this branch's commits, so a worker cannot get "
                f"them. Push first: git push {origin.remote} HEAD"
            )
        basis += shared
    return replace(origin, basis=list(dict.fromkeys(basis)))


async def refuse_lost_helpers(definition: Definition, origin: Origin, git: Git, tree: str) -> None:
    """A workflow's text travels with its run, but the scripts beside it only as files of the project."""
    for each in _with_called(definition):
        uses_folder = any("MEWCODE_WORKFLOW_DIR" in text for text in (each.text, *each.files.values()))
        if not uses_folder or each.path.is_relative_to(origin.builtin):
            continue
        inside = each.path.is_relative_to(origin.root)
        name = str(each.path.relative_to(origin.root)) if inside else ""
        if not (inside and await git.run("ls-tree", "--name-only", tree, "--", name)):
            raise UsageError(
                f"{each.path} uses $MEWCODE_WORKFLOW_DIR, and a worker would not have that folder. "
                "Move it into the project, where git does not ignore it."
            )


def _with_called(definition: Definition) -> Iterator[Definition]:
    yield definition
    for child in definition.called.values():
        yield from _with_called(child)


def _refuse_lost_files(phases: Sequence[Phase], preflight: Preflight) -> None:
    for phase in filter(preflight.may_run, phases):
        file = getattr(getattr(phase, "publish", None), "file", None)
        path = file and preflight.shown(file.path)
        if file and not (isinstance(path, str) and path.strip().startswith(("/", "~"))):
            raise UsageError(
                f"The phase '{phase.id}' publishes a file in the checkout, and a worker's does not last. "
                "Give an absolute path that the workers share, or publish a branch or a webhook."
            )
        _refuse_lost_files(phase.inner(), phase.preflight_inside(preflight))
