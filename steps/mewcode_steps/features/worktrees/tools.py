"""`EnterWorktree` and `ExitWorktree`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.features.worktrees.exit import Action, MergeConflict, exit_worktree, named
from mewcode_steps.features.worktrees.feature import Worktrees
from mewcode_steps.features.worktrees.places import enter_worktree, list_worktrees


class EnterArguments(ToolArguments):
    name: str = Field(
        default="",
        pattern=r"^([A-Za-z0-9][A-Za-z0-9_-]{0,39})?$",
        description="A short name. That of a worktree which you kept takes you back into it.",
    )


class EnterWorktree(Tool[EnterArguments]):
    name = "EnterWorktree"
    description = (
        "Moves you into a git worktree of your own: an isolated copy of the present files, on a new branch. "
        "Use it to try something without touching the workspace. All tools then work there, until you "
        "call ExitWorktree."
    )
    arguments = EnterArguments
    changes_files = False
    deferred = True

    def access(self, arguments: EnterArguments, directory: Path) -> Access:
        return Access(like_an_edit=True)

    async def run(self, arguments: EnterArguments, context: ToolContext) -> ToolOutput:
        places = context.caller.feature(Worktrees)
        tree = await enter_worktree(places.home, context.key, places.owner, arguments.name)
        await places.follow()
        lines = [
            places.whereabouts(),
            f"It is on the branch {tree.branch}. Ignored files were not copied. Use paths in this folder, "
            "read a file here before you edit it, and finish with ExitWorktree.",
        ]
        if changed := await tree.changed(places.home):
            lines.append(f"It holds your earlier changes to {named(changed)}.")
        if others := [each.name for each in list_worktrees(places.home, places.owner) if each != tree]:
            lines.append(f"Your other worktrees: {named(others)}.")
        return ToolOutput("\n".join(lines))

    async def recover(
        self, arguments: EnterArguments, context: ToolContext, intent: Mapping[str, Any]
    ) -> ToolOutput:
        return await self.run(arguments, context)


class ExitArguments(ToolArguments):
    action: Action = Field(
        description="merge brings the changes into the workspace; keep leaves them in the worktree; "
        "discard drops them."
    )
    resolved: bool = Field(
        default=False, description="After a conflict: your versions of those files now hold both sides."
    )


class ExitWorktree(Tool[ExitArguments]):
    name = "ExitWorktree"
    description = "Leaves your git worktree for the workspace, and merges, keeps or discards its changes."
    arguments = ExitArguments
    changes_files = False
    deferred = True

    def access(self, arguments: ExitArguments, directory: Path) -> Access:
        return Access(like_an_edit=True)

    async def run(self, arguments: ExitArguments, context: ToolContext) -> ToolOutput:
        places = context.caller.feature(Worktrees)
        try:
            said = await exit_worktree(
                places.home,
                context.key,
                places.owner,
                arguments.action,
                resolved=arguments.resolved,
                may_change=places.may_change,
            )
        except MergeConflict as conflict:
            raise ToolError(
                f"{conflict} You are still in the worktree. Work the workspace's changes, shown below, into "
                f"your files, then merge with resolved: true. Or keep the worktree.\n\n{conflict.patch}"
            ) from None
        await places.follow()
        return ToolOutput(f"{said}\n{places.whereabouts()}")

    async def recover(
        self, arguments: ExitArguments, context: ToolContext, intent: Mapping[str, Any]
    ) -> ToolOutput:
        return await self.run(arguments, context)
