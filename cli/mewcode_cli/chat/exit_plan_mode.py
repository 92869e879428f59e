"""ExitPlanMode: puts a plan to the person, and leaves plan mode if they approve."""

from pydantic import Field

from mewcode.engine.records import ANSWER
from mewcode.engine.waits import Question, ask
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.modes import MODES, is_fixed_to_plan, set_mode
from mewcode_cli.chat.plans import MAX_PLAN_CHARACTERS, save_plan
from mewcode_steps.agent.tool import Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.features.compaction.room import PLAN

SUBMITTED = "plan submitted"
KEEP_PLANNING = "no"


class ExitPlanModeArguments(ToolArguments):
    plan: str = Field(min_length=1, max_length=MAX_PLAN_CHARACTERS, description="All of it, in Markdown.")


class ExitPlanMode(Tool[ExitPlanModeArguments]):
    name = "ExitPlanMode"
    description = "Only in plan mode: show the user your finished plan, and ask to carry it out."
    arguments = ExitPlanModeArguments
    read_only = True

    def describe(self, arguments: ExitPlanModeArguments) -> str:
        return arguments.plan.strip().partition("\n")[0].lstrip("# ")

    async def run(self, arguments: ExitPlanModeArguments, context: ToolContext) -> ToolOutput:
        agent, key, text = context.caller, f"{context.key}/plan", arguments.plan.strip()
        run = agent.context.run
        if is_fixed_to_plan(agent.options):
            raise ToolError("This step only reads, and cannot leave plan mode. Give the plan as your reply.")
        if agent.permissions.mode != "plan" and not run.journal.get(ANSWER, key):
            raise ToolError("You are not in plan mode, so there is nothing to leave. Go on with the task.")
        if not text:
            raise ToolError("The plan is empty. Give all of it, in Markdown.")
        shown = save_plan(run, key, text)
        question = Question("Carry out this plan?", (*MODES, KEEP_PLANNING), subject=shown)
        answer = await ask(agent.context, key, question, park=False)
        plan = save_plan(run, key, text)
        edits = (
            f"\nThe user edited the plan, which now reads:\n\n{plan.text}" if plan.text != shown.text else ""
        )
        mode = next((each for each in MODES if answer and answer["text"] == each), None)
        if mode is None:
            note = answer["note"] if answer else ""
            advice = f"Revise it. They said: {note}" if note else "Stop here, and ask what should change."
            message = f"The user has not approved the plan, so plan mode goes on. {advice}"
            return ToolOutput(message + edits, state={PLAN: plan.text, SUBMITTED: True})
        set_mode(Chat.of(run), mode)
        return ToolOutput(f"The user approved the plan. Carry it out now.{edits}", state={PLAN: plan.text})
