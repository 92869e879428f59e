"""Turns `ScheduleWakeup` into a message that comes later, so that the person can go on meanwhile."""

import time

from mewcode.base.units import format_time
from mewcode_cli.chat.features.base import ChatFeature
from mewcode_cli.chat.wakeup import set_wakeup
from mewcode_steps.agent.agent import Call
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.tool import ToolOutput
from mewcode_steps.tools.schedules import ScheduleWakeupArguments


class Wakeups(ChatFeature):
    order = Order.WAKEUPS

    async def before_tool(self, call: Call) -> ToolOutput | None:
        wanted = call.arguments
        if not (
            isinstance(wanted, ScheduleWakeupArguments) and self.is_partner and self.chat.frontend.is_attended
        ):
            return None
        due = time.time() + wanted.delay_seconds
        set_wakeup(self.agent.context.journal, call.key, due, wanted.reason)
        return ToolOutput(
            f"A message will wake you at {format_time(due)}, in place of any earlier wake-up. "
            "End your turn now. The user may write before then."
        )
