"""Carries out what the command line asked of a chat."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mewcode import paths
from mewcode.engine.launch import Launch
from mewcode.journal.sqlite import SqliteStore
from mewcode.spec.loader import load_named
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.frontend import Frontend
from mewcode_cli.chat.inbox import Inbox
from mewcode_cli.chat.request import ChatRequest
from mewcode_cli.chat.sessions import Opening, starting
from mewcode_cli.commands.options import parse_caps, run_options, thinking_options


@asynccontextmanager
async def open_chat(request: ChatRequest, frontend: Frontend, inbox: Inbox) -> AsyncIterator[Chat]:
    store = SqliteStore(paths.home())
    try:
        yield Chat(frontend, inbox, store, request.directory)
    finally:
        await store.close()


async def first_opening(request: ChatRequest, chat: Chat) -> Opening | None:
    """For `chat.carry_out`. None if the person dismissed a picker. Raises `UsageError`."""
    definition = load_named(request.workflow, request.directory)
    options = run_options(request.model, request.permission_mode) | thinking_options(request.thinking)
    inputs = dict(request.inputs) | ({} if request.tools is None else {"tools": request.tools})
    return starting(Launch(definition, request.directory, inputs, parse_caps(request.budget), options))
