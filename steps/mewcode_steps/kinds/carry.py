"""`carry`: brings what a job's open pull request holds into the worktree, since publishing replaces it."""

from collections.abc import Mapping
from typing import Any

from mewcode.base.errors import PhaseFailure
from mewcode.engine.context import Context
from mewcode.expressions.fields import Text
from mewcode.expressions.shapes import Shape, scalars
from mewcode.process.git import Git
from mewcode.process.git_names import listed
from mewcode.spec.phase import Phase
from mewcode.workspace.remote import Destination, find_destination
from mewcode.workspace.trees import empty_tree
from mewcode.workspace.worktree import Worktree
from mewcode_steps.kinds.publish.branches import SEAL, branch_for
from mewcode_steps.kinds.publish.changes import RunChanges
from mewcode_steps.kinds.publish.github import GitHub, on_github
from mewcode_steps.kinds.publish.items import Items
from mewcode_steps.kinds.publish.publication import Publication
from mewcode_steps.kinds.upgrade import require_worktree


class CarryPhase(Phase):
    kind = "carry"
    writes = True

    carry: Text
    """The pull request's key."""
    base: Text = ""
    branch: Text = ""

    async def perform(self, context: Context) -> Mapping[str, Any]:
        tree = require_worktree(context, "Continuing a pull request")
        name = self.branch.strip() or branch_for(self.carry.strip())
        plan = await context.journal.effect(context.path("plan"), lambda: self._plan(context, tree, name))

        if plan and plan.get("declined"):
            return {"text": "", "declined": plan["declined"]}

        async def write() -> None:
            await context.journal.intend(context.path("files"), {})
            names = "\0".join(plan["paths"]).encode(errors="surrogateescape")
            options = ("--worktree", "--pathspec-from-file=-", "--pathspec-file-nul")
            await tree.git.run("restore", f"--source={plan['tree']}", *options, stdin=names)
            await context.workspace.secure()

        if plan:
            await context.journal.effect(context.path("files"), write)
        return {"text": name if plan else ""}

    async def _plan(self, context: Context, tree: Worktree, name: str) -> dict[str, Any] | None:
        """None if the branch has nothing that is not here."""
        git, workspace = tree.git, context.workspace
        destination = await find_destination(context.run.config.settings.github, workspace.checkout)
        if not (head := await git.commit_of("HEAD")) or not (
            tip := await self._tip(destination, git, name, head)
        ):
            return None
        if destination.repository and (url := await _declined(Publication(context, name), destination)):
            return {"declined": url}
        if not (fork := await git.ask("merge-base", head, tip)):
            raise _conflict(
                f"{name} shares no history with this checkout. Fetch the whole history, or delete it."
            )
        # What lies under the job's first commit is the user's own: another branch, or commits since dropped.
        own = await git.text("rev-list", "--first-parent", f"--grep=^{SEAL.strip()} ", f"{fork}..{tip}")
        below = own and await git.commit_of(f"{own.split()[-1]}^")
        if below and await git.ask("merge-base", "--is-ancestor", below, head) is None:
            fork = below
        before, after = (await git.text("rev-parse", f"{fork}^{{tree}}", f"{tip}^{{tree}}")).split()
        changes = RunChanges(tree.path, head, before, after, empty_tree(tree.store), "")
        merged, conflicts = await changes.onto(head)
        if conflicts:
            raise _conflict(
                f"The earlier work on {name} conflicts with newer commits in {listed(conflicts)}. "
                "Merge or delete that branch."
            )
        paths = (await git.text("diff-tree", "-r", "-z", "--name-only", "--no-renames", head, merged)).split(
            "\0"
        )[:-1]
        if edited := sorted({*paths} & {*await workspace.changed_in_run()}):
            raise _conflict(f"The run has changed {listed(edited)} already. Put this phase first.")
        return {"tree": merged, "paths": paths} if paths else None

    async def _tip(self, destination: Destination, git: Git, name: str, head: str) -> str | None:
        base = self.base.strip()
        default, tips = await destination.tips(name, *filter(None, [base]))
        # Publishing leaves such commits out, so what is published would not be what was verified.
        base_tip = destination.remote and tips.get(base or default or "")
        if base_tip and await git.ask("merge-base", "--is-ancestor", head, base_tip) is None:
            raise PhaseFailure(
                "publish",
                f"HEAD has commits that {base or default} on {destination.remote} lacks, so a pull "
                "request would not hold what was verified. Push them, or leave `from` out.",
            )
        return tips.get(name)

    def result_fields(self) -> Mapping[str, Shape]:
        return scalars("text", "declined")


async def _declined(publication: Publication, destination: Destination) -> str | None:
    """The address of the branch's latest pull request, if that was closed without being merged."""

    async def look(github: GitHub) -> str | None:
        pulls = await Items(publication, github).pulls_from(publication.key)
        is_over = pulls and all(pull["state"] == "closed" for pull in pulls)
        return pulls[0]["html_url"] if is_over and not pulls[0]["merged_at"] else None

    return await on_github(publication, destination, look)


def _conflict(message: str) -> PhaseFailure:
    return PhaseFailure("conflict", message)
