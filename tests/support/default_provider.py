"""A fixture for tests whose agent talks to one strict model server."""

from contextlib import ExitStack

import pytest

from support.cli import configure
from support.model_server import ModelServer, in_order


@pytest.fixture
def serve():
    """Starts a strict server as the default provider. The test fails if it rejects any request."""
    servers = []

    def start(*answers, protocol="anthropic", **settings):
        servers.append(stack.enter_context(ModelServer(protocol, in_order(*answers))))
        configure(providers=[servers[-1].provider()], **settings)
        return servers[-1]

    with ExitStack() as stack:
        yield start
    assert [message for server in servers for message in server.rejections] == []
