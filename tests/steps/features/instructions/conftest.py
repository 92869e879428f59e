import pytest

from mewcode_steps.models.providers.scripted import ScriptedModel


@pytest.fixture
def requests(monkeypatch):
    """What the scripted model is sent by agents: the system prompt, then the text of every block."""
    seen, stream = [], ScriptedModel.stream

    async def recording(self, request, on_delta):
        if "~" not in request.path:
            blocks = [block for message in request.messages for block in message.blocks]
            seen.append([request.prefix.system, *(getattr(block, "text", "") for block in blocks)])
        return await stream(self, request, on_delta)

    monkeypatch.setattr(ScriptedModel, "stream", recording)
    return seen
