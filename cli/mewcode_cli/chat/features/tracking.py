"""Lets the chat follow its agents: who answers, who waits for approval, and who has finished."""

from mewcode_cli.chat.approvals import Pending, pending_approvals
from mewcode_cli.chat.features.base import ChatFeature
from mewcode_cli.chat.partner import Partner
from mewcode_cli.display.text import one_line
from mewcode_steps.agent.agent import Call
from mewcode_steps.agent.tasks.managing import Child, on_child_ended

REPORT_WIDTH = 300


class Tracking(ChatFeature):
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
