"""The floor: the async SDK alone, with each message encoded once. Takes URL MODEL PROMPT."""

import asyncio
import json
import sys

from anthropic import AsyncAnthropic, AsyncStream
from anthropic.types import Message, RawMessageStreamEvent
from reading import read_file

SCHEMA = {"type": "object", "properties": {"file_path": {"type": "string"}}, "required": ["file_path"]}


def encoded(role, content):
    return json.dumps({"role": role, "content": content}).encode()


async def main(url, model, prompt):
    client = AsyncAnthropic(base_url=url, api_key="unused")
    tools = [{"name": "ReadFile", "description": read_file.__doc__, "input_schema": SCHEMA}]
    head = json.dumps({"model": model, "max_tokens": 4096, "stream": True, "tools": tools})[:-1].encode()
    messages = [encoded("user", prompt)]
    while True:
        events = await client.post(
            "/v1/messages",
            cast_to=Message,
            content=b'%s, "messages": [%s]}' % (head, b",".join(messages)),
            options={"headers": {"content-type": "application/json"}},
            stream=True,
            stream_cls=AsyncStream[RawMessageStreamEvent],
        )
        async for event in events:
            if event.type == "content_block_start":
                block = event.content_block
            elif event.type == "content_block_delta":
                delta = event.delta
        if block.type == "text":
            return print(delta.text)
        arguments = json.loads(delta.partial_json)
        call = {"type": "tool_use", "id": block.id, "name": block.name, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": block.id, "content": await read_file(**arguments)}
        messages += [encoded("assistant", [call]), encoded("user", [result])]


asyncio.run(main(*sys.argv[1:]))
