"""Gives the skill that `/NAME` chose to the phase that replies, as if its `skills` option named it."""

from dataclasses import replace

from mewcode.engine.context import Context
from mewcode.journal.keys import join
from mewcode.journal.records import RESULT
from mewcode_cli.chat.features.base import ChatFeature
from mewcode_steps.agent.order import Order
from mewcode_steps.features.skills.feature import Skills
from mewcode_steps.features.skills.option import SkillChoice

STEP = "@skill"


def choose_skill(context: Context, option: list[str]) -> None:
    """For the reply to the message that the `ask` phase of `context` is about to return."""
    # Below the phase, so that a rewind takes it back; the record at the top only says where to look.
    RESULT.write(context.journal, context.path(STEP), {"value": option})
    RESULT.write(context.journal, STEP, {"value": context.key})


class SkillCommands(ChatFeature):
    order = Order.SKILL_COMMANDS

    async def setup(self) -> None:
        if not self.is_partner:
            return
        context = self.agent.context
        record = context.journal.get(RESULT, context.path(STEP))
        if option := record.data["value"] if record else self._take():
            skills = self.agent.feature(Skills)
            named = dict(skills.choice.named) | dict(SkillChoice.of(option).named)
            skills.choice = replace(skills.choice, named=tuple(named.items()))

    def _take(self) -> list[str] | None:
        context, journal = self.agent.context, self.agent.context.journal
        waiting = journal.get(RESULT, STEP)
        if not (waiting and (asked_at := waiting.data["value"])):
            return None
        RESULT.write(journal, STEP, {"value": None})
        chosen = journal.get(RESULT, join(asked_at, STEP))
        # A resumed session has asked nothing yet, so its context is still the run's own.
        if chosen is None or self.chat.context.key not in (asked_at, ""):
            return None
        return list(RESULT.write(journal, context.path(STEP), chosen.data).data["value"])
