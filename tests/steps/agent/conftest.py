from contextlib import ExitStack

import pytest

from support.cli import configure
from support.model_server import ModelServer, in_order


@pytest.fixture
def serve():
    """Starts a strict server as the default provider. The test fails if it rejects any request."""
    servers = []

    def start(*answers, protocol="anthropic", **provider):
        respond = answers[0] if callable(answers[0]) else in_order(*answers)
        servers.append(stack.enter_context(ModelServer(protocol, respond)))
        configure(providers=[servers[-1].provider(**provider)])
        return servers[-1]

    with ExitStack() as stack:
        yield start
    assert [message for server in servers for message in server.rejections] == []
