"""`upgrade`: installs what the manifests name, and moves the given dependencies up in the lock file."""

from collections.abc import Mapping
from typing import Any

from mewcode.base.errors import PhaseFailure
from mewcode.config.sandbox import Network
from mewcode.engine.context import Context
from mewcode.expressions.fields import Templated, Text
from mewcode.files.model import ListOf
from mewcode.project.dependencies import install_command, managers
from mewcode.spec.phase import Phase
from mewcode.workspace.worktree import Worktree
from mewcode_steps.kinds.check import Script
from mewcode_steps.tools.environment import install, sandbox_for


def require_worktree(context: Context, what: str) -> Worktree:
    if not (tree := context.workspace.worktree):
        raise PhaseFailure(
            "configuration", f"{what} must not touch your checkout. Set `workspace: worktree`."
        )
    return tree


class UpgradePhase(Phase):
    kind = "upgrade"
    writes = True

    upgrade: Templated[ListOf[Text]]
    install: Script = ""
    network: Templated[Network] = False

    async def perform(self, context: Context) -> Mapping[str, Any]:
        workspace, project = context.workspace, context.workspace.project
        require_worktree(context, "An upgrade")
        installing = f"(\n{self.install}\n)" if self.install.strip() else install_command(project)
        # Node's tools move a package only once it is installed; Python's install only what is locked.
        first = [each.upgrade(self.upgrade) for each in managers(project) if each.family == "pip"]
        last = [each.upgrade(self.upgrade) for each in managers(project) if each.family == "npm"]
        command = " && ".join(filter(None, [*first, installing, *last]))

        async def run() -> dict[str, Any]:
            await context.journal.intend(context.path("command"), {"command": command})
            for each in managers(project):
                each.unlock(self.upgrade)
            failure = await install(workspace, sandbox_for(workspace, True, self.network), command)
            await workspace.secure()
            return {"exit_code": int(bool(failure)), "failure": failure}

        if failure := (await context.journal.effect(context.path("command"), run))["failure"]:
            raise PhaseFailure("setup", failure)
        return {}
