"""Keeps a fork from reaching anything outside its worktree.

A fork that does better than its run gets to phases which that run never reached, such as a deployment.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mewcode.base.errors import PhaseFailure
from mewcode.engine.context import Context
from mewcode.engine.run import Run
from mewcode.spec.phase import Phase
from mewcode_steps.agent.agent import Call, Feature
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.phase import AgentKind
from mewcode_steps.agent.tool import ToolOutput
from mewcode_steps.kinds.run import RunPhase

# Allow-lists, since nothing is known of what another package's kinds and tools do.
# `publish` and `remember` do nothing in any fork.
KINDS = frozenset(
    {"agent", "plan", "execute", "review", "run", "check", "set", "stop", "skip", "fail", "wait"}
    | {"loop", "for_each", "parallel", "call", "survey", "carry", "upgrade", "publish", "remember"}
)
TOOLS = frozenset(
    {"ReadFile", "ListDir", "Glob", "Grep", "RepoMap", "WriteFile", "EditFile", "Bash"}
    | {
        "LoadSkill",
        "SearchMemory",
        "ToolSearch",
        "CallTool",
        "SyntheticOutput",
        "GiveUp",
        "Agent",
        "SendMessage",
    }
    | {"TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskStop"}
)
SANDBOXED = {"sandbox": "required", "network": False}


async def perform_confined(phase: Phase, context: Context) -> Mapping[str, Any]:
    if phase.kind not in KINDS:
        raise PhaseFailure("configuration", f"A `{phase.kind}` phase cannot run in an evaluation.")
    if phase.kind == "wait":
        return {}
    _close_ways_out(context.run)
    if isinstance(phase, RunPhase):
        # Confined, a command that was cut short can have done no harm.
        phase = phase.model_copy(update=SANDBOXED | {"on_interrupt": "rerun"})
    elif phase.kind in ("check", "survey", "upgrade"):
        phase = phase.model_copy(update=SANDBOXED)
    elif isinstance(phase, AgentKind):
        permissions = phase.permissions.model_copy(update={"on_ask": "deny"})
        memory = "recall" if phase.memory == "learn" else phase.memory
        phase = phase.model_copy(update=SANDBOXED | {"mcp": [], "memory": memory, "permissions": permissions})
    return await phase.perform(context)


def _close_ways_out(run: Run) -> None:
    """`sandbox_paths.write` may name the very folder that a deployment writes to; a set-up is online."""
    settings = run.config.settings
    if (
        (added := settings.sandbox_paths).write
        or settings.project.setup != ""
        or settings.sandbox != "required"
    ):
        closed = {
            "sandbox": "required",
            "sandbox_paths": added.model_copy(update={"read": [*added.read, *added.write], "write": []}),
            "project": settings.project.model_copy(update={"setup": ""}),
        }
        run.config = replace(run.config, settings=settings.model_copy(update=closed))


class Confinement(Feature):
    """Comes before hooks and permissions, which still judge what it lets pass."""

    order = Order.CONFINEMENT

    async def before_tool(self, call: Call) -> ToolOutput | None:
        if (reason := self._objection(call)) is None:
            return None
        self.agent.decided(call, False, "rule", reason)
        return ToolOutput(f"Permission denied. {reason}", is_error=True)

    def _objection(self, call: Call) -> str | None:
        context, sandbox = self.agent.context, self.agent.sandbox
        if call.tool.name not in TOOLS:
            return f"{call.tool.name} is not available in this run."
        if call.access.command is not None and (
            sandbox is None or sandbox.network or call.access.unsandboxed
        ):
            return "In this run, commands need a sandbox without network."
        own = [context.workspace.root.resolve(), context.run.scratch.resolve()]
        if any(not any(map(path.resolve().is_relative_to, own)) for path in call.access.writes):
            return "In this run, only files in the workspace can be changed."
        return None
