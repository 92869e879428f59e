"""`Workflow`: runs a named workflow as a child of the call."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from mewcode.base.errors import MewError
from mewcode.base.signals import BudgetSpent
from mewcode.engine.launch import declared_budget
from mewcode.engine.run import Run
from mewcode.engine.workflows import Ending, run_as_child
from mewcode.journal.keys import is_within, join
from mewcode.journal.ledger import Account
from mewcode.spec.loader import restore_definition
from mewcode_steps.agent.agent import Call, Feature
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolOutput
from mewcode_steps.features.workflow_calls.catalogue import STEP, choose_workflow, describe_workflows


def callers_deny_rules(run: Run) -> dict[str, list[str]]:
    """By the key of each child workflow that is under way."""
    return run.shared("deny rules of the callers of workflows", dict)


class WorkflowCalls(Feature):
    order = Order.WORKFLOW_CALLS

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


class WorkflowArguments(ToolArguments):
    name: str = Field(default="", description="Leave it out to list the workflows and their inputs.")
    inputs: dict[str, Any] = Field(default_factory=dict)


class WorkflowTool(Tool[WorkflowArguments]):
    name = "Workflow"
    description = (
        "Runs a named MewCode workflow, such as review or fix-tests, in your workspace and on your budget, "
        "and returns its outputs. Without a name, lists the workflows."
    )
    arguments = WorkflowArguments
    deferred = True
    changes_files = False
    general_only = True

    def access(self, arguments: WorkflowArguments, directory: Path) -> Access:
        # A workflow brings its own commands and permissions, and may publish: no mode approves that.
        return Access(outlasts_run=True, subject=arguments.name)

    async def run(self, arguments: WorkflowArguments, context: ToolContext) -> ToolOutput:
        agent = context.caller
        caller, key = agent.context, join(context.key, STEP)

        async def choose() -> dict[str, Any]:
            definition, inputs = await choose_workflow(caller, arguments.name, arguments.inputs)
            return {"definition": definition.stored(), "inputs": inputs, "clock": caller.journal.clock}

        chosen = await caller.journal.effect(join(context.key, "@definition"), choose)
        definition, inputs = restore_definition(chosen["definition"]), chosen["inputs"]
        account = Account(key, declared_budget(definition, inputs), chosen["clock"])
        child = replace(caller, key=key, accounts=(*caller.accounts, account))
        rules = callers_deny_rules(caller.run)
        rules[key] = [str(rule) for rule in agent.permissions.policy.deny]
        try:
            ending = await run_as_child(definition, inputs, child)
        finally:
            del rules[key]
        if isinstance(ending.cause, BudgetSpent) and not is_within(ending.cause.owner, key):
            raise ending.cause
        await caller.run.abandon(key)
        return ToolOutput(_report(arguments.name, ending, key), is_error=bool(ending.error))

    async def recover(
        self, arguments: WorkflowArguments, context: ToolContext, intent: Mapping[str, Any]
    ) -> ToolOutput:
        """Its finished phases are replayed, from the definition that it began with."""
        return await self.run(arguments, context)


def _report(name: str, ending: Ending, key: str) -> str:
    if error := ending.error:
        where = f" in {error['phase'].removeprefix(f'{key}/')}" if error["phase"] else ""
        lines = [f"Error: the workflow {name} failed{where} ({error['kind']}): {error['message']}"]
    else:
        lines = [f"The workflow {name} succeeded."]
    text = ending.printed or ending.message or ("" if ending.outputs or error else ending.last_text)
    outputs = {each: value for each, value in ending.outputs.items() if value is not None}
    lines += [text.strip(), f"Outputs: {json.dumps(outputs, ensure_ascii=False)}" if outputs else ""]
    return "\n".join(filter(None, lines))
