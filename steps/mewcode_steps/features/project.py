"""Tells an agent the project's commands and its phase's checks, and has a worktree set up for them."""

import re
from collections.abc import Sequence

from mewcode.base.errors import PhaseFailure
from mewcode.engine.context import Context
from mewcode_steps.agent.agent import ENVIRONMENT, Call, Feature, Section
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.records import DECISION
from mewcode_steps.agent.tool import ToolOutput
from mewcode_steps.models.messages import Block, Text
from mewcode_steps.tools.environment import Check, bash, command_of, project_environment, set_up


class ProjectCommands(Feature):
    order = Order.PROJECT

    async def setup(self) -> None:
        context = self.agent.context
        self._checks: list[str] = []
        for phase in map(context.definition.phases.get, self.agent.options.checks):
            if isinstance(phase, Check) and not _is_ruled_out(phase, context):
                command = command_of(await context.render(phase.command), context.names["project"])
                self._checks += [command] if command and command not in self._checks else []
        # Released workflows told agents to wrap a check like this, and their scripts still do.
        wrapped = ["bash -c '" + each.replace("'", "'\\''") + "'" for each in self._checks]
        self.agent.checks = frozenset([*self._checks, *wrapped])

    async def system_prompt(self) -> Sequence[Section]:
        workspace = self.agent.context.workspace
        commands = workspace.run.shared(("commands", workspace.directory), workspace.project.commands)
        lines = [
            f"{task.capitalize()}: {text}" for task, text in commands.items() if text and task != "setup"
        ]
        if not (lines and "Bash" in self.agent.tools):
            return ()
        heading = "# The project's commands\nIts environment is active in Bash already."
        return [Section(ENVIRONMENT + 1, "\n".join([heading, *lines]))]

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        await self._refuse_missing_programs()
        if not (self._checks and "Bash" in self.agent.tools):
            return blocks
        return [
            *blocks,
            Text("\n".join(["These commands judge the work. You may run each, exactly so:", *self._checks])),
        ]

    async def _refuse_missing_programs(self) -> None:
        """Before the model is paid for work that nothing could judge, unless a check has been tried."""
        workspace, earlier = self.agent.context.workspace, self.agent.context.results.values()
        if not self._checks or any("ran" in each for each in earlier):
            return
        if workspace.worktree and workspace.project.command("setup"):
            return
        for command in self._checks:
            if found := re.match(r"\w[\w.+-]*(?=\s|$)", command):
                argv, env = [bash(), "-c", 'type -- "$0"', found[0]], project_environment(workspace, None)
                done = await workspace.run.processes.run(argv, cwd=workspace.root, env=env, max_output=1000)
                if done.exit_code:
                    cause = f"`{command}` could not run, as {found[0]} is not installed."
                    raise PhaseFailure("cannot_run", f"{cause} Install it, or give another command.")

    async def before_tool(self, call: Call) -> ToolOutput | None:
        agent, context = self.agent, self.agent.context
        decision = context.journal.get(DECISION, call.key)
        if call.access.command is None or (decision and decision.data["layer"] == "read-only"):
            return None
        # Without a sandbox, leave to run one command is not leave to run a project's installers.
        may_install = (
            agent.sandbox or context.run.config.settings.project.setup or call.access.command in agent.checks
        )
        own = True if agent.options.sandbox is None else agent.options.sandbox
        if may_install and await set_up(context.workspace, own) and agent.sandbox:
            await agent.sandbox.close()
        return None


def _is_ruled_out(phase: Check, context: Context) -> bool:
    """By a condition that the inputs and the project settle."""
    condition = phase.condition
    if condition is None or any(each[0] not in ("inputs", "project") for each in condition.references):
        return False
    return not condition.evaluate(context.names)
