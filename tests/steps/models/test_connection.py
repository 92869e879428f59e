import asyncio
import gc
import threading
import tracemalloc

import pytest

from mewcode_steps.models.protocol import Request
from support.model_server import Say
from support.model_server_client import PREFIX, talking_to, user

pytestmark = pytest.mark.parametrize("protocol", ["anthropic", "responses"])


def ask(model, text):
    return model.stream(Request(PREFIX, [user(text)], 4000), lambda *delta: None)


async def test_calls_at_once_leave_their_sockets_to_later_ones(protocol):
    together = threading.Barrier(3, timeout=60)

    def respond(request):
        together.wait()
        return Say("Yes.")

    async with talking_to(protocol, respond=respond) as talk:
        for _ in range(2):
            replies = await asyncio.gather(*(ask(talk.model, "Go") for _ in range(3)))
            assert [reply.blocks[-1].text for reply in replies] == ["Yes."] * 3
        assert len(talk.server.connections) == 3


async def test_a_request_is_freed_without_a_search_for_cycles(protocol):
    async with talking_to(protocol, respond=lambda request: Say("Yes.")) as talk:
        await ask(talk.model, "Go")
        gc.disable()
        tracemalloc.start()
        try:
            await ask(talk.model, "word " * 20_000)
            await ask(talk.model, "Go")
            kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/encoding.py")])
        finally:
            tracemalloc.stop()
            gc.enable()
    # The message keeps its own encoded form, which is one copy of the text.
    assert sum(trace.size for trace in kept.traces) < 150_000
