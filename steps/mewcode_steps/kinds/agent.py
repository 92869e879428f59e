"""`agent`, `plan` and `execute`."""

from collections.abc import Mapping
from typing import Any

from mewcode.base.errors import PhaseFailure
from mewcode.engine.context import Context
from mewcode.engine.outcome import UNCHANGED
from mewcode.engine.stretches import changed_by
from mewcode.expressions.fields import Prompt, Templated
from mewcode.expressions.shapes import SCALAR, Shape
from mewcode.journal.records import INTENT
from mewcode_steps.agent.phase import AgentKind

# What a kind asks of the model goes with its prompt, not into the system prompt, so that
# phases of different kinds can continue one conversation.
PLAN_BRIEF = """\
This step is for planning, and nothing in the project can be changed in it. Read the code that the task \
touches before you decide. Then reply with the plan alone, in Markdown: the cause or the approach, \
the changes in order with their files, and how to verify them. Someone who has seen only your reply \
will carry it out, so name files, functions and commands exactly. Prefer the smallest plan that \
does the whole task."""
EXECUTE_BRIEF = """\
In this step you may change the workspace: make the changes, do not just describe them. When you \
are done, reply with what you changed, how you checked it, and anything that is still open."""


async def _answer(phase: AgentKind, context: Context, prompt: str, brief: str = "") -> dict[str, Any]:
    from mewcode_steps.agent.assembly import ask_agent

    return {**await ask_agent(phase, context, prompt, brief=brief), "changed": []}


class AgentPhase(AgentKind):
    kind = "agent"
    writes = True
    agent: Prompt

    async def perform(self, context: Context) -> Mapping[str, Any]:
        return await _answer(self, context, self.agent)


class ExecutePhase(AgentKind):
    kind = "execute"
    writes = True
    must_write = True
    execute: Prompt
    must_change: Templated[bool | None] = None

    async def perform(self, context: Context) -> Mapping[str, Any]:
        return await self.judged(await _answer(self, context, self.execute, EXECUTE_BRIEF), context)

    async def judged(self, fields: Mapping[str, Any], context: Context) -> Mapping[str, Any]:
        if await changed_by(context):
            return fields
        if self.must_change:
            message = f"The agent changed nothing. {fields.get('text', '')[:2000]}".strip()
            raise PhaseFailure("blocked", message, fields={**fields, "gave_up": True})
        # Outside git, what a command has changed is not known.
        if context.workspace.store or not context.journal.under(context.key, INTENT):
            context.run.notify(context.key, "info", UNCHANGED)
        return fields

    def result_fields(self) -> Mapping[str, Shape]:
        return {**super().result_fields(), "gave_up": SCALAR}


class PlanPhase(AgentKind):
    kind = "plan"
    read_only = True
    plan: Prompt

    async def perform(self, context: Context) -> Mapping[str, Any]:
        fields = await _answer(self, context, self.plan, PLAN_BRIEF)
        file = context.run.folder / "plans" / f"{context.key.replace('/', '.')[-200:]}.md"
        file.parent.mkdir(exist_ok=True)
        file.write_text(fields["text"] + "\n", encoding="utf-8", errors="replace")
        return fields | {"file": str(file)}

    def result_fields(self) -> Mapping[str, Shape]:
        return {**super().result_fields(), "file": SCALAR}
