"""What a chat's features share."""

from mewcode_cli.chat.chat import Chat
from mewcode_steps.agent.agent import Feature


class ChatFeature(Feature):
    @property
    def chat(self) -> Chat:
        return Chat.of(self.agent.context.run)

    @property
    def is_partner(self) -> bool:
        """Whether the person talks with this agent: no sub-agent, hook, review or child workflow."""
        agent = self.agent
        return bool(agent.options.conversation) and agent.parent is None and not agent.context.workflow_key
