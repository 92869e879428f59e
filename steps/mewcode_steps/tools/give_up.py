"""GiveUp."""

from pydantic import Field

from mewcode.base.errors import PhaseFailure
from mewcode.config.settings import Settings
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.tool import Tool, ToolArguments, ToolContext, ToolError, ToolOutput


class GiveUpArguments(ToolArguments):
    reason: str = Field(min_length=1, description="What stands in the way, and what a person should do.")


class GiveUp(Tool[GiveUpArguments]):
    name = "GiveUp"
    description = "End the task as blocked, when something that you cannot change keeps it from being done."
    arguments = GiveUpArguments
    read_only = True

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        return options.must_write

    async def run(self, arguments: GiveUpArguments, context: ToolContext) -> ToolOutput:
        if context.caller.parent:
            raise ToolError("Give the reason as your final reply. The agent that started you decides.")
        reason = context.secrets.redact_text(arguments.reason.strip())
        raise PhaseFailure("blocked", reason, fields={"text": reason, "gave_up": True})
