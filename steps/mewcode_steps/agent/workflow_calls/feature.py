"""Answers what the `Workflow` tool can answer unasked, and hands a caller's deny rules down."""

from mewcode.engine.run import Run
from mewcode.errors import MewError
from mewcode.journal.index import is_within
from mewcode_steps.agent.agent import Call, Feature
from mewcode_steps.agent.tool import ToolOutput
from mewcode_steps.agent.workflow_calls.catalogue import STEP, choose_workflow, describe_workflows


def callers_deny_rules(run: Run) -> dict[str, list[str]]:
    """By the key of each child workflow that is under way."""
    return run.shared("deny rules of the callers of workflows", dict)


class WorkflowCalls(Feature):
    # Before permissions: nobody is asked to approve a listing, or a call that cannot run.
    order = 5

    async def setup(self) -> None:
        agent, key = self.agent, self.agent.context.key
        if STEP in key:
            callers = callers_deny_rules(agent.context.run)
            inherited = [text for child, texts in callers.items() if is_within(key, child) for text in texts]
            own = agent.options.permissions
            permissions = own.model_copy(update={"deny": list(dict.fromkeys([*own.deny, *inherited]))})
            agent.options = agent.options.model_copy(update={"permissions": permissions})

    async def before_tool(self, call: Call) -> ToolOutput | None:
        if call.tool.name != "Workflow":
            return None
        asked = dict(call.arguments)
        try:
            if not asked["name"]:
                return ToolOutput(await describe_workflows(self.agent.context))
            await choose_workflow(self.agent.context, asked["name"], asked["inputs"])
        except (MewError, OSError) as error:
            return ToolOutput(f"Error: {error}", is_error=True)
        return None
