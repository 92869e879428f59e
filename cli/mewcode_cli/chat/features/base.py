"""What a chat's features share."""

from typing import TYPE_CHECKING, cast

from mewcode_steps.agent.agent import Feature

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat


class ChatFeature(Feature):
    @property
    def chat(self) -> "Chat":
        return cast("Chat", self.agent.context.run.host.person)

    @property
    def is_partner(self) -> bool:
        """Whether the person talks with this agent: no sub-agent, hook, review or child workflow."""
        agent = self.agent
        return bool(agent.options.conversation) and agent.parent is None and not agent.context.workflow_key
