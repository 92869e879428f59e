"""The same conversation through pydantic-ai. Runs in the peer's environment: peer.py URL MODEL PROMPT."""

import asyncio
import sys
from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.usage import UsageLimits


async def read_file(file_path: str) -> str:
    """Reads a text file, with line numbers."""
    lines = Path(file_path).read_text().splitlines()
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, 1))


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
