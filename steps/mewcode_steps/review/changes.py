"""Works out which changes a review is about."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mewcode.errors import MewError, suggest
from mewcode.workspace.diffs import FileDiff
from mewcode.workspace.git import Git
from mewcode.workspace.snapshots import SnapshotStore
from mewcode.workspace.working_diff import diff_commits, diff_working_tree

_USUAL_DEFAULTS = ("main", "master", "trunk", "develop")
# Where GitHub Actions and GitLab CI name the branch that a pull request is for.
_CI_TARGETS = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
_FETCH_ALL = "Run `git fetch --unshallow`, or check out with `fetch-depth: 0` in GitHub Actions."


@dataclass(frozen=True)
class Changes:
    files: list[FileDiff]
    description: str
    """A phrase, such as "uncommitted changes"."""
    base_commit: str | None
    """What the working tree was compared with; None before the first commit."""
    tip: str | None = None
    """The end of a range of commits, which takes the working tree's place."""


async def collect_changes(
    root: Path, store: SnapshotStore, source: Literal["uncommitted", "auto"] | None, base: str | None
) -> Changes:
    """A `base` wins over `source`; with neither, `auto` applies."""
    git, leave_out = Git(root), store.own_paths(root)
    head = await git.commit_of("HEAD")
    if not base:
        uncommitted = Changes(await diff_working_tree(root, head, leave_out), "uncommitted changes", head)
        if uncommitted.files or source == "uncommitted" or head is None:
            return uncommitted
    elif head is None:
        raise MewError(f"There is no commit yet to compare with {base!r}. Leave `base` out.")
    refs = await _Refs.read(git)
    if base and (ends := re.fullmatch(r"(.*?)\.\.\.?(.*)", base)):
        return await _range(refs, ends[1] or "HEAD", ends[2] or "HEAD", head)
    ref = await refs.resolve(base) if base else await refs.guess_base()
    if ref is None:
        return Changes([], "uncommitted changes", head)
    fork = await refs.merge_base(ref)
    label = refs.branch or f"commit {head[:7]}"
    description = f"{label} against {_short(ref)} (merge base {fork[:7]})"
    return Changes(await diff_working_tree(root, fork, leave_out), description, fork)


async def _range(refs: "_Refs", old: str, new: str, head: str | None) -> Changes:
    """What the commits of `old..new` changed, as `git log` lists them."""
    tip = await refs.git.commit_of(await refs.resolve(new))
    assert tip
    fork = await refs.merge_base(await refs.resolve(old), tip)
    description = f"the commits {fork[:7]}..{tip[:7]}"
    if tip != head:
        description += f". The files on disk are of another commit, so read with `git show {tip[:12]}:PATH`"
    return Changes(await diff_commits(refs.git, fork, tip), description, fork, tip)


def _short(ref: str) -> str:
    return ref.removeprefix("refs/heads/").removeprefix("refs/remotes/")


@dataclass(frozen=True)
class _Refs:
    git: Git
    branch: str | None
    """None when HEAD is detached."""
    targets: dict[str, str]
    """Every local and remote branch by its full name, with its target if it is symbolic."""
    remotes: list[str]
    """Each as the start of a full name; origin comes first."""

    @classmethod
    async def read(cls, git: Git) -> "_Refs":
        branch = await git.ask("symbolic-ref", "--quiet", "HEAD")
        listing = await git.text(
            "for-each-ref", "--format=%(refname) %(symref)", "refs/heads", "refs/remotes"
        )
        targets = dict(line.split(" ") for line in listing.split("\n") if line)
        names = {ref.split("/")[2] for ref in targets if ref.startswith("refs/remotes/")}
        remotes = [f"refs/remotes/{name}/" for name in sorted(names, key=lambda n: (n != "origin", n))]
        return cls(git, branch and branch.removeprefix("refs/heads/"), targets, remotes)

    def copies_of(self, branch: str) -> list[str]:
        return [start + branch for start in ("refs/heads/", *self.remotes) if start + branch in self.targets]

    async def resolve(self, base: str) -> str:
        if base.startswith("-") or not base.isprintable():
            raise MewError(f"The base {base!r} is not a branch, tag or commit. Give one, such as main.")
        if await self.git.commit_of(base):
            return base
        if copies := self.copies_of(base):
            return copies[0]
        hint = _FETCH_ALL if await self._is_shallow() else suggest(base, map(_short, self.targets))
        raise MewError(f"The base {base!r} is not in this repository; if it is remote, fetch it. {hint}")

    async def guess_base(self) -> str | None:
        """None on the default branch when it has no upstream."""
        if not self.branch:
            for variable in _CI_TARGETS:
                if target := os.environ.get(variable):
                    return await self.resolve(target)
        names = [self.targets.get(f"{remote}HEAD", "").removeprefix(remote) for remote in self.remotes]
        names += [*_USUAL_DEFAULTS, await self.git.ask("config", "init.defaultBranch") or ""]
        default = next((name for name in names if self.copies_of(name)), None)
        if default is None:
            raise MewError(
                f"Nothing is uncommitted, and no branch was found to compare {self.branch or 'HEAD'} with. "
                "Give `base` a branch, tag or commit, after fetching it if need be."
            )
        copies = self.copies_of(default)
        if self.branch == default:
            upstream = await self.git.text("for-each-ref", "--format=%(upstream)", copies[0])
            return next((ref for ref in (upstream, *copies[1:]) if ref in self.targets), None)
        if not self.branch:
            copies = [ref for ref in copies if ref.startswith("refs/remotes/")] or copies
        # Either copy may be stale, and would pass off others' commits as this branch's.
        ahead = {ref: int(await self.git.text("rev-list", "--count", f"{ref}..HEAD", "--")) for ref in copies}
        return min(copies, key=ahead.__getitem__)

    async def merge_base(self, ref: str, tip: str = "HEAD") -> str:
        if fork := await self.git.ask("merge-base", ref, tip):
            return fork
        if await self._is_shallow():
            raise MewError(
                f"This clone is too shallow to show where {tip[:12]} left {_short(ref)}. {_FETCH_ALL}"
            )
        raise MewError(
            f"{tip[:12]} shares no history with {_short(ref)}. Give `base` a commit that it grew from."
        )

    async def _is_shallow(self) -> bool:
        return await self.git.text("rev-parse", "--is-shallow-repository") == "true"
