import asyncio
import base64
import json

import pytest

from mewcode_cli.chat.inbox import Typed
from support.chat import chatting, told, type_at_first_words
from support.cli import configure
from support.model_server import PROTOCOLS, ModelServer, Say

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
LOOK = {"text": "Looking.", "calls": [{"ListDir": {}}]}


@pytest.fixture
def outside(project):
    file = project.path.resolve().parent / "diary.txt"
    file.write_text("Dear diary")
    return file


def cancel_at_dialog(talk):
    async def cancel(dialog):
        del talk.decide
        talk.chat.cancel()
        await asyncio.Event().wait()

    talk.decide = cancel


@pytest.mark.parametrize("mode", ["default", "bypass"])
async def test_a_file_outside_the_workspace_goes_only_with_consent(project, engine, outside, mode):
    (project.path / "link.txt").symlink_to(outside)
    async with chatting(project, model=engine.script(["Seen."]), permission_mode=mode) as talk:
        assert await talk.say(f"see @{outside}", "no") == "Seen."
        assert await talk.say("see @link.txt", None) == "Seen."
        assert "Dear diary" not in told(talk)
        await talk.say(f"see @{outside}", "yes")
        assert told(talk).count("Dear diary") == 1
    assert [each.title for each in talk.dialogs] == [f"Send {outside} to the model?"] * 3


async def test_what_cannot_go_is_not_asked_about_and_does_not_cost_the_words(project, engine, outside):
    configure(permissions={"deny": ["ReadFile(/**/diary.txt)"]})
    project.write("big.txt", "x" * 200_001)
    async with chatting(project, model=engine.script(["Seen."])) as talk:
        answer = await talk.say(f"see @{outside} and @big.txt")
        assert answer.count("Cannot attach") == 2 and answer.endswith("Seen.")
        assert "Dear diary" not in told(talk) and not talk.dialogs


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_an_image_reaches_a_server_after_a_cancel_at_the_question(project, outside, protocol):
    (image := outside.with_name("shot.png")).write_bytes(base64.b64decode(PIXEL))
    with ModelServer(protocol, lambda request: Say("Seen.")) as server:
        configure(providers=[server.provider()], memory={"enabled": False})
        async with chatting(project) as talk:
            for _ in range(2):
                cancel_at_dialog(talk)
                await talk.say(f"see @{image}")
                await talk.say(f"see @{image}", "yes")
    assert [json.dumps(each.body).count(PIXEL) for each in server.requests] == [1, 2]
    assert not server.rejections


async def test_steering_is_asked_about_too_and_survives_a_cancel_at_the_question(project, engine, outside):
    async with chatting(project, model=engine.script([LOOK, "Done."])) as talk:
        type_at_first_words(talk, Typed(f"mind @{outside}", steers=True))
        cancel_at_dialog(talk)
        await talk.say("go", "yes")
        assert told(talk).count("mind @") == told(talk).count("Dear diary") == 1


async def test_a_command_that_makes_a_message_takes_the_files_that_were_typed(project, engine):
    project.write("spec.md", "Use tabs.")
    async with chatting(project, model=engine.script(["Planned."])) as talk:
        await talk.say("/plan follow @spec.md")
        assert "Use tabs." in told(talk)
