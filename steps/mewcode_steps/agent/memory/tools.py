"""`SearchMemory`."""

from typing import Annotated

from pydantic import Field

from mewcode.config.settings import Settings
from mewcode.errors import MewError
from mewcode_steps.agent.memory.feature import mode_for
from mewcode_steps.agent.memory.recalling import is_review, library_of, mode_of, worded
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.tool import Tool, ToolArguments, ToolContext, ToolError, ToolOutput

RESULT_TOKENS = 6000


class SearchMemoryArguments(ToolArguments):
    query: Annotated[str, Field(min_length=1, description="Keywords. Any one of them is enough to match.")]
    limit: Annotated[int, Field(ge=1, le=30)] = 10


class SearchMemory(Tool[SearchMemoryArguments]):
    name = "SearchMemory"
    description = (
        "Search what is remembered from earlier work: the user's preferences and corrections, "
        "project knowledge and references."
    )
    arguments = SearchMemoryArguments
    read_only = True
    deferred = True

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        return not is_review(options) and mode_of(options, settings) != "off"

    async def run(self, arguments: SearchMemoryArguments, context: ToolContext) -> ToolOutput:
        if mode_for(context.caller) == "off":
            raise ToolError("Memory is turned off here. Go on without it.")
        try:
            matches = library_of(context.caller.context).search(arguments.query, arguments.limit)
        except MewError as error:
            raise ToolError(str(error)) from None
        found = worded([match.entry for match in matches], RESULT_TOKENS)
        return ToolOutput(found or "No memory matches. Other words for the same thing may find one.")
