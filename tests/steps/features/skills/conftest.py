from contextlib import ExitStack

import pytest

from mewcode.base import paths
from support.cli import configure
from support.model_server import ModelServer, in_order


@pytest.fixture
def write_skill(project):
    """Writes a skill, by default the project's, and returns its folder."""

    def write(name, body="Follow the steps.", header="", *, user=False, description=None, under=None):
        top = under or (paths.home() if user else project.path / ".mewcode") / "skills"
        (top / name).mkdir(parents=True, exist_ok=True)
        lines = [
            "---",
            f"name: {name}",
            f"description: {description or f'About {name}.'}",
            header,
            "---",
            body,
        ]
        (top / name / "SKILL.md").write_text("\n".join(lines), encoding="utf-8")
        return top / name

    return write


@pytest.fixture
def serve():
    """A strict server as the default provider. An answer may be a function of the request."""
    servers = []

    def start(*answers, settings=None, **provider):
        following = in_order(*answers)

        def respond(request):
            answer = following(request)
            return answer(request) if callable(answer) else answer

        servers.append(stack.enter_context(ModelServer("anthropic", respond)))
        configure(providers=[servers[-1].provider(**provider)], **{"sandbox": "off"} | (settings or {}))
        return servers[-1]

    with ExitStack() as stack:
        yield start
    assert [message for server in servers for message in server.rejections] == []
