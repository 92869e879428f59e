"""The conversation through pydantic-ai. Takes URL MODEL PROMPT."""

import asyncio
import sys

from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.usage import UsageLimits
from reading import read_file


async def drain(context, events):
    """Having a handler is what makes the agent stream."""
    async for _ in events:
        pass


async def main(url, model, prompt):
    agent = Agent(AnthropicModel(model, provider=AnthropicProvider(base_url=url, api_key="unused")))
    agent.instrument = False
    agent.tool_plain(name="ReadFile")(read_file)
    result = await agent.run(prompt, event_stream_handler=drain, usage_limits=UsageLimits(request_limit=None))
    print(result.output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
