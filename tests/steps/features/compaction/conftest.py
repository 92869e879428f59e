from contextlib import ExitStack

import pytest

from support.cli import configure
from support.model_server import ModelServer


@pytest.fixture
def serve():
    """Starts a strict server as the default provider, which is told that the window is `told`."""
    with ExitStack() as stack:

        def start(respond, protocol="anthropic", window=16_000, told=None, **settings):
            server = stack.enter_context(ModelServer(protocol, respond, context_window=window))
            configure(providers=[server.provider(context_window=told or window, max_retries=0)], **settings)
            return server

        yield start
