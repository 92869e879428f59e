"""`SearchMemory`."""

from typing import Annotated

from pydantic import Field

from mewcode.base.errors import MewError
from mewcode.config.settings import Settings
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.tool import Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.features.memory.feature import mode_for
from mewcode_steps.features.memory.recall import is_review, library_of, mode_of, worded
from mewcode_steps.models.tokens import estimate_tokens

RESULT_TOKENS = 6000
SMALL_STORE_TOKENS = 2500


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
        library = library_of(context.caller.context)
        try:
            entries = library.current()
            found = [match.entry for match in library.search(arguments.query, arguments.limit, entries)]
        except MewError as error:
            raise ToolError(str(error)) from None
        others = [each for each in entries if each not in found]
        # Words miss a paraphrase, which the model does not.
        if (
            others
            and sum(estimate_tokens(each.version + each.text) for each in entries) <= SMALL_STORE_TOKENS
        ):
            heading = f"{len(found)} found by these words, and listed first. This is all that is remembered."
            return ToolOutput(f"{heading}\n{worded(found + others, RESULT_TOKENS)}")
        text = worded(found, RESULT_TOKENS)
        return ToolOutput(text or "No memory matches. Other words for the same thing may find one.")
