"""The conversation through openai-agents, in its own format, Responses. Takes URL MODEL PROMPT."""

import asyncio
import sys

from agents import Agent, OpenAIResponsesModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from reading import read_file


async def main(url, model, prompt):
    set_tracing_disabled(True)
    agent = Agent(
        name="reader",
        model=OpenAIResponsesModel(model, AsyncOpenAI(base_url=url, api_key="unused")),
        tools=[function_tool(read_file, name_override="ReadFile")],
    )
    result = Runner.run_streamed(agent, prompt, max_turns=sys.maxsize)
    async for _ in result.stream_events():
        pass
    print(result.final_output)


asyncio.run(main(*sys.argv[1:]))
