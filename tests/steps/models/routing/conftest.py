from contextlib import ExitStack

import pytest

from support.cli import configure
from support.model_server import ModelServer, in_order


class Providers:
    """Strict servers, configured in the order in which they are added."""

    def __init__(self, stack):
        self.stack = stack
        self.servers = []
        self.entries = []
        self.settings = {}

    def add(self, name, *answers, protocol="chat", window=200_000, **provider):
        respond = answers[0] if callable(answers[0]) else in_order(*answers)
        server = self.stack.enter_context(ModelServer(protocol, respond, context_window=window))
        self.servers.append(server)
        self.entries.append(server.provider(name=name, **provider))
        configure(providers=self.entries, **self.settings)
        return server


@pytest.fixture
def providers():
    """The test fails if a server rejects any request."""
    with ExitStack() as stack:
        yield (started := Providers(stack))
    assert [message for server in started.servers for message in server.rejections] == []


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("mewcode_steps.models.routing.failover.MAX_BACKOFF", 0.001)
