"""Talks to a loopback server through a real adapter, as the agent loop does."""

from contextlib import asynccontextmanager
from pathlib import Path

from mewcode.config.settings import Settings
from mewcode_steps.models.messages import Message, Text, ToolResult
from mewcode_steps.models.protocol import Prefix, Request, ToolDefinition
from mewcode_steps.models.providers.catalog import open_model
from support.model_server import ModelServer, Raw, in_order

READ = ToolDefinition(
    "ReadFile",
    "Reads a file.",
    {"type": "object", "properties": {"file_path": {"type": "string"}}, "required": ["file_path"]},
)
PREFIX = Prefix("You are a careful engineer.", "Directory: /project", (READ,))


def user(*blocks):
    return Message("user", tuple(Text(block) if isinstance(block, str) else block for block in blocks))


class Conversation:
    def __init__(self, provider, server=None):
        self.model = open_model(None, Settings(providers=[provider]), Path())
        self.server = server
        self.prefix = PREFIX
        self.messages = []
        self.deltas = []

    async def send(self, *blocks, limit=4000, **options):
        """Adds a user message if there are blocks, and then the reply."""
        if blocks:
            self.messages.append(user(*blocks))
        request = Request(self.prefix, self.messages, limit, **options)
        reply = await self.model.stream(request, lambda *delta: self.deltas.append(delta))
        self.messages.append(Message("assistant", reply.blocks, self.model.info.identity))
        return reply

    async def answer_calls(self, text="done", **options):
        results = [ToolResult(call.id, text) for call in self.messages[-1].tool_calls]
        return await self.send(*results, **options)

    @property
    def last(self):
        return self.messages[-1]

    @property
    def sent(self):
        return self.server.requests[-1]


@asynccontextmanager
async def talking_to(protocol, *answers, respond=None, provider=None, **options):
    with ModelServer(protocol, respond or in_order(*answers), **options) as server:
        conversation = Conversation(server.provider(**provider or {}), server)
        try:
            yield conversation
        finally:
            await conversation.model.close()


async def reply_to(protocol, *events, limit=4000):
    async with talking_to(protocol, Raw(events)) as talk:
        return await talk.send("Go", limit=limit)
