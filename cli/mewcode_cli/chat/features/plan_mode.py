"""Keeps the agent aware of plan mode, and saves its plans. Permissions are what keep it to reading."""

import re
from collections.abc import Sequence

from mewcode.engine.run import Run
from mewcode_cli.chat.exit_plan_mode import SUBMITTED, ExitPlanMode
from mewcode_cli.chat.features.base import ChatFeature
from mewcode_cli.chat.modes import is_fixed_to_plan
from mewcode_cli.chat.plans import save_plan
from mewcode_steps.agent.agent import Turn
from mewcode_steps.agent.order import Order
from mewcode_steps.features.compaction.room import PLAN
from mewcode_steps.models.messages import Block, Text

FULL_EVERY = 4
FULL_REMINDER = """\
Plan mode is on: the user wants a plan before anything is changed. You can only read. Edits, and commands \
that write, are refused, whatever was said earlier.
1. Read the code that the task touches, and look for what can be reused.
2. Ask the user about a choice that is theirs and that the code does not settle.
3. Write the plan in Markdown: the approach, the changes in order with their files, and how to verify them. \
Prefer the smallest plan that does the whole task.
4. {submit}
If the user only asks a question, just answer it."""
SHORT_REMINDER = "Plan mode is still on, so only read. {submit}"
ENDED = "Plan mode has ended. You may change files again."
_WITH_TOOL = "When the plan is ready, give it to ExitPlanMode, which asks the user to approve it."
_AS_REPLY = "When the plan is ready, give it as your reply."
_TURNS, _DRAFTED = "turns in plan mode", "plan drafted"
_HEADING_OR_ITEM = re.compile(r"^ {0,3}(?:#{1,6}|[-*+]|\d+[.)]) ", re.MULTILINE)
_TOOL = ExitPlanMode()


def chosen_plans(run: Run) -> list[str]:
    """What `/do` has handed over, until the next message takes it into the conversation's state."""
    return run.shared("plans to carry out", list[str])


class PlanMode(ChatFeature):
    order = Order.PLAN_MODE

    async def setup(self) -> None:
        # In any mode, because a conversation's tools are fixed when it starts.
        if self.is_partner and self.chat.frontend.is_attended:
            self.agent.tools[_TOOL.name] = _TOOL

    @property
    def _applies(self) -> bool:
        """A phase that the workflow makes read-only has instructions of its own."""
        return self.is_partner and not is_fixed_to_plan(self.agent.options)

    @property
    def _is_planning(self) -> bool:
        return self._applies and self.agent.permissions.mode == "plan"

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        if self._applies and (chosen := chosen_plans(self.agent.context.run)):
            self.agent.share(PLAN, chosen[-1])
            chosen.clear()
        return blocks

    async def before_request(self) -> Sequence[Block]:
        agent = self.agent
        turns = agent.conversation.state.get(_TURNS, 0)
        if self._is_planning:
            agent.share(_TURNS, turns + 1)
            return [self._reminder(SHORT_REMINDER if turns % FULL_EVERY else FULL_REMINDER)]
        if not (turns and self._applies):
            return ()
        for name in (_TURNS, _DRAFTED, SUBMITTED):
            agent.share(name, 0)
        # Within a phase, the permission gate says so.
        return [Text(ENDED)] if agent.turn == 1 else ()

    async def carry_over(self, tokens: int) -> Sequence[Block]:
        return [self._reminder(FULL_REMINDER)] if self._is_planning else ()

    def _reminder(self, template: str) -> Text:
        """A conversation that began with nobody there does not have the tool."""
        is_declared = any(tool.name == _TOOL.name for tool in self.agent.conversation.prefix.tools)
        has_tool = is_declared and _TOOL.name in self.agent.tools
        return Text(template.format(submit=_WITH_TOOL if has_tool else _AS_REPLY))

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        """A plan may come as a reply, but a remark or an answer to a question must not displace one."""
        agent, text, state = self.agent, turn.reply.text.strip(), self.agent.conversation.state
        if not (turn.is_final and not turn.goes_on and text and self._is_planning):
            return ()
        is_laid_out = len(_HEADING_OR_ITEM.findall(text)) > 1
        if not state.get(_TURNS) or state.get(SUBMITTED) or (state.get(_DRAFTED) and not is_laid_out):
            return ()
        plan = save_plan(agent.context.run, agent.path("plan"), text)
        agent.share(PLAN, plan.text)
        if is_laid_out:
            agent.share(_DRAFTED, True)
            if self.chat.frontend.is_attended:
                self.chat.say(f"The plan is saved in {plan.file}. /do carries it out.", "info")
        return ()
