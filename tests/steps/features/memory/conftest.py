import pytest

from mewcode.base.secrets import Secrets
from mewcode_steps.features.memory.library import open_library
from mewcode_steps.models.providers.scripted import ScriptedModel


@pytest.fixture
def library(project):
    return open_library(project.path, Secrets({"KEY": "known-secret-value"}))


@pytest.fixture
def sent(monkeypatch):
    """The path and the messages of each request to the scripted model."""
    requests, stream = [], ScriptedModel.stream

    async def watched(self, request, on_delta):
        requests.append((request.path, list(request.messages)))
        return await stream(self, request, on_delta)

    monkeypatch.setattr(ScriptedModel, "stream", watched)
    return requests
