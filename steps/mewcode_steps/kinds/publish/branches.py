"""Puts the run's changes on a branch, here or on the remote, and never over a person's commits."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mewcode.engine.records import PUBLISHED
from mewcode.process.git import Git, GitError
from mewcode.process.git_names import listed
from mewcode.workspace.remote import Destination
from mewcode_steps.kinds.publish.changes import RunChanges, versions_held
from mewcode_steps.kinds.publish.publication import (
    Action,
    Publication,
    Published,
    digest,
    refusal,
    refusal_of_files,
)
from mewcode_steps.kinds.publish.text import printable

SEAL = "\n\nMewCode-Seal: "
UNRESOLVED = "MewCode: a merge with its conflicts still in it\n\n"
"""Begins the message of a commit that is only worked on, and then replaced. The files follow."""
_TRIES = 3


def branch_for(key: str) -> str:
    name = re.sub(r"[^a-z0-9_]+", "-", key.lower()).strip("-")[:60]
    # Keys that differ must not share a branch.
    return f"mewcode/{name}" if name == key else f"mewcode/{name or 'changes'}-{digest(key)[:6]}"


async def commit_tree(root: Path, tree: str, parents: Sequence[str], message: str) -> str:
    env: dict[str, str] = {}
    for role in ("AUTHOR", "COMMITTER"):
        try:
            await Git(root, {}, ("user.useConfigOnly=true",), True).run("var", f"GIT_{role}_IDENT")
        except GitError:
            env |= {f"GIT_{role}_NAME": "MewCode", f"GIT_{role}_EMAIL": "mewcode@localhost"}
    git = Git(root, env, ("i18n.commitEncoding=UTF-8",), filterless=True)
    options = [word for parent in parents for word in ("-p", parent)]
    made = await git.run("commit-tree", "--no-gpg-sign", *options, tree, stdin=f"{message}\n".encode())
    return made.decode().strip()


async def unresolved_in(git: Git, commit: str | None) -> list[str]:
    """The files in conflict, if the commit is such a merge."""
    message = (await git.text("cat-file", "commit", commit)).partition("\n\n")[2] if commit else ""
    return list(json.loads(message.removeprefix(UNRESOLVED))) if message.startswith(UNRESOLVED) else []


@dataclass(frozen=True)
class GitBranches:
    publication: Publication
    destination: Destination
    changes: RunChanges

    @property
    def _git(self) -> Git:
        return Git(self.changes.root, filterless=True)

    async def fork_point(self, base: str | None) -> str | None:
        """The commit to build on. Those that the base branch lacks are not the run's to publish."""
        if not (base or self.destination.remote):
            return self.changes.head
        default, tips = await self.destination.tips(*filter(None, [base]))
        if not (tip := tips.get(base or default or "")):
            if base:
                raise refusal(f"There is no branch '{base}' to base the changes on. Push it, or set `base`.")
            return self.changes.head
        heads = list(filter(None, (self.changes.head, self.destination.remote and self.changes.present_head)))
        return (await self._git.ask("merge-base", tip, *heads) if heads else None) or tip

    async def is_replaceable(self, tip: str | None, parent: str | None) -> bool:
        """Whether nothing of a person's is lost if the branch starts again from `parent`."""
        if tip is None:
            return True
        headers, _, message = (await self._git.text("cat-file", "commit", tip)).partition("\n\n")
        message, _, seal = message.rpartition(SEAL)
        parts, needed = re.findall(r"(?m)^(?:tree|parent) (\w+)$", headers), [tip]
        if seal.strip() == digest(self.publication.key, parts, message):
            # Work that started `from` a branch has that branch's commits, and people's, under its own.
            needed = parts[1:] if self.publication.context.workspace.own_base else []
        if not (needed and parent):
            return not needed
        return not await self._git.text("rev-list", "-1", *needed, f"^{parent}")

    async def deliver(self, name: str, message: str, parent: str | None, *guarded: str) -> Published:
        """Refuses the default branch, and those that are `guarded`."""
        if await self._git.ask(
            "check-ref-format", f"refs/heads/{printable(name)}"
        ) is None or name != printable(name):
            raise refusal(f"git does not take '{name}' as the name of a branch. Try '{branch_for(name)}'.")
        tree, conflicts = await self.changes.onto(parent)
        if conflicts:
            raise refusal_of_files(
                f"The run's changes to {listed(conflicts)} build on work that is not committed or pushed. "
                "Commit and push that first, or take the changes with `mewcode flow apply`.",
                "conflict",
            )
        if not await self._refuse_markers(parent, tree) and tree == await self.changes.tree_of(parent):
            return Published("skipped", reason="The base already has the run's changes.")
        message = printable(self.publication.redacted(message))
        for tries_left in reversed(range(_TRIES)):
            default, tips = await self.destination.tips(name)
            await self._refuse_guarded(name, [*guarded, *([default] if default else ["main", "master"])])
            commit = await self._next_tip(name, tips.get(name), tree, parent, message)
            if commit == tips.get(name):
                break
            await self.publication.intend("push", "updated" if name in tips else "created")
            try:
                await self._move(name, tips.get(name), commit)
                break
            except GitError as error:
                # If the branch has moved since it was examined, it is examined again.
                if not tries_left or (await self.destination.tips(name))[1].get(name) == tips.get(name):
                    # Unlike an outage, a refusal will not pass by itself.
                    if re.search(r"\[remote rejected\]|returned error: 403", str(error)):
                        raise refusal(str(error)) from None
                    raise
        context = self.publication.context
        PUBLISHED.write(context.journal, context.key, {"snapshot": self.changes.snapshot, "commit": commit})
        action: Action = self.publication.begun("push") or "unchanged"
        return Published(action, branch=name, commit=commit)

    async def _next_tip(self, name: str, tip: str | None, tree: str, parent: str | None, message: str) -> str:
        if await self.is_replaceable(tip, parent):
            is_merge = await unresolved_in(self._git, parent)
            parents = (await self._git.text("rev-parse", f"{parent}^@")).split() if is_merge else [parent]
            parts = [tree, *filter(None, parents)]
            if tip and (await self._git.text("rev-parse", f"{tip}^{{tree}}", f"{tip}^@")).split() == parts:
                return tip
            # The seal covers the commit's content, so one that a person amended or rebased is theirs.
            sealed = f"{message}{SEAL}{digest(self.publication.key, parts, message)}"
            return await commit_tree(self.changes.root, tree, parts[1:], sealed)
        assert tip
        changes = replace(self.changes, before=await self.changes.tree_of(parent), after=tree)
        tree, conflicts = await changes.onto(tip)
        if conflicts:
            tree, conflicts = await changes.onto(tip, await versions_held(self.publication))
        if conflicts:
            raise refusal_of_files(
                f"People have committed to {name}, and the run's changes conflict with it in "
                f"{listed(conflicts)}. The branch is as they left it. Merge or delete it, and resume.",
                "conflict",
            )
        if tree == await self.changes.tree_of(tip):
            return tip
        self.publication.tell(f"People have committed to {name}, so the run's changes go on top of theirs.")
        return await commit_tree(self.changes.root, tree, [tip], message)

    async def _refuse_markers(self, parent: str | None, tree: str) -> bool:
        """Returns whether this concludes a merge."""
        if not (names := await unresolved_in(self._git, parent)):
            return False
        if left := await self._git.ask("grep", "-l", "-E", "^(<{7}|>{7}) [0-9a-f]{40}", tree, "--", *names):
            left = listed([line.partition(":")[2] for line in left.splitlines()])
            raise refusal_of_files(
                f"Nothing was published, as conflict markers are left in: {left}", "blocked"
            )
        return True

    async def _refuse_guarded(self, name: str, guarded: list[str]) -> None:
        if name.lower() in ("head", *(each.lower() for each in guarded)):
            raise refusal(
                f"Nothing is published to the default or base branch, '{name}'. Name another.", "blocked"
            )
        if self.destination.remote or self._is_own(name):
            return
        worktrees = await self._git.text("worktree", "list", "--porcelain")
        if f"branch refs/heads/{name}".lower() in worktrees.lower().splitlines():
            raise refusal(
                f"The branch {name} is checked out, so it was left alone. Switch to another, and resume."
            )

    def _is_own(self, name: str) -> bool:
        worktree = self.publication.context.workspace.worktree
        return worktree is not None and worktree.branch == name

    async def _move(self, name: str, tip: str | None, commit: str) -> None:
        """Fails unless the branch is still at `tip`."""
        ref = f"refs/heads/{name}"
        if remote := self.destination.remote:
            options = ("--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
            lease = f"--force-with-lease={ref}:{tip or ''}"
            await self.destination.talk("push", *options, lease, "--", remote, f"{commit}:{ref}")
            return
        await self._git.run(
            "update-ref", "--create-reflog", "--no-deref", "-m", "MewCode: publish", ref, commit, tip or ""
        )
        if (worktree := self.publication.context.workspace.worktree) and self._is_own(name):
            await worktree.reset(commit)
