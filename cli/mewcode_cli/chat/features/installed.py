"""The features that only a chat's agents have."""

import time
from collections.abc import Sequence
from datetime import date

from mewcode.base.units import format_duration
from mewcode_cli.chat.approvals import Pending, pending_approvals
from mewcode_cli.chat.features.attachments import Attaching
from mewcode_cli.chat.features.base import ChatFeature
from mewcode_cli.chat.features.interjections import Steering
from mewcode_cli.chat.features.plan_mode import PlanMode
from mewcode_cli.chat.features.skill_commands import SkillCommands
from mewcode_cli.chat.features.tool_details import ToolDetails
from mewcode_cli.chat.features.wakeups import Wakeups
from mewcode_cli.chat.partner import Partner
from mewcode_cli.common.display.text import one_line
from mewcode_steps.agent.agent import Call, Feature
from mewcode_steps.agent.order import Order
from mewcode_steps.features.tasks.manager import Child, on_child_ended
from mewcode_steps.models.messages import Block, Text

LONG_SECONDS = 6 * 3600
# Noting the time costs a record, so quick steps share one.
_PRECISION_SECONDS = 60
_LAST_ACTIVE = "last active"
REPORT_WIDTH = 300


class Absence(ChatFeature):
    order = Order.ABSENCE

    async def before_request(self) -> Sequence[Block]:
        if not self.is_partner:
            return ()
        now, last = int(time.time()), self.agent.conversation.state.get(_LAST_ACTIVE)
        if last is None or abs(now - last) >= _PRECISION_SECONDS:
            self.agent.share(_LAST_ACTIVE, now)
        if last is None or now - last < LONG_SECONDS:
            return ()
        note = (
            f"This chat has rested for {format_duration((now - last) // 3600 * 3600)}, and today is "
            f"{date.today().isoformat()}. Files may have changed since: read them again before you rely "
            "on what you saw earlier."
        )
        return [Text(note)]


class Tracking(ChatFeature):
    order = Order.TRACKING

    async def setup(self) -> None:
        if self.is_partner:
            run = self.agent.context.run
            Partner.of(self.agent.context).follow(self.agent)
            run.shared("announcing of sub-agents", lambda: on_child_ended(run, self._announce))

    async def before_approval(self, call: Call, reason: str) -> None:
        pending_approvals(self.agent.context.run)[call.key] = Pending(self.agent, reason)

    def _announce(self, child: Child) -> None:
        """A notice has said that it ended. During a reply, the agent itself passes on the result."""
        if self.chat.is_idle and child.status != "stopped":
            report = one_line(child.result, REPORT_WIDTH)
            self.chat.say(f"{child.id}: {report}\nThe agent gets its report with your next message.", "info")


def chat_features() -> list[type[Feature]]:
    return [Absence, Attaching, PlanMode, SkillCommands, Steering, ToolDetails, Tracking, Wakeups]
