import pytest

from mewcode_cli.chat.frontend import Drafted
from mewcode_steps.agent.shared_conversations import shared_conversation
from support.chat import chatting
from support.repos import make_repo

KEY = "sk-made-up-for-this-test"


def editing(old, new, *more):
    edit = {"EditFile": {"file_path": "a.txt", "old_string": old, "new_string": new}}
    return [{"calls": [{"ReadFile": {"file_path": "a.txt"}}]}, {"calls": [edit, *more]}, "Edited."]


@pytest.fixture(params=["git", "no git"])
async def talk(request, project, engine, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", KEY)
    project.write("a.txt", f"{KEY} zero")
    if request.param == "git":
        make_repo(project.path, {"other.txt": ""})
    create = {"WriteFile": {"file_path": "new/b.txt", "content": "b"}}
    replies = [
        {"when": "first", "turns": editing("zero", "one")},
        {"when": "second", "turns": editing("one", "two", create)},
        {"turns": ["Hello."]},
    ]
    model = engine.script({"replies": replies})
    async with chatting(project, model=model, permission_mode="acceptEdits") as talk:
        await talk.say("first")
        await talk.say("second")
        yield talk


def files(project):
    return project.read("a.txt").removeprefix(f"{KEY} "), (project.path / "new/b.txt").exists()


def replies(talk):
    conversation = shared_conversation(talk.chat.context, "main")
    return sum(each.text == "Edited." for each in conversation.messages) if conversation else 0


@pytest.mark.exhaustive
async def test_both_go_back_the_message_returns_and_the_files_can_be_had_again(talk, project):
    project.write("mine.txt", "mine")
    assert "/rewind undo" in await talk.say("/rewind", "1", "both")
    assert (files(project), replies(talk)) == (("one", False), 1)
    assert Drafted("", "second") in talk.events and project.read("mine.txt") == "mine"
    await talk.say("/rewind undo")
    assert files(project) == ("two", True)
    assert await talk.say("third") == "Hello."
    await talk.say("/rewind 2 both")
    assert (files(project), replies(talk), len(talk.dialogs)) == (("zero", False), 0, 2)


async def test_each_goes_back_alone_also_in_a_fork(talk, project):
    await talk.say("/fork")
    assert "Not restored: a.txt, new/b.txt" in await talk.say("/rewind 1 conversation")
    assert (files(project), replies(talk)) == (("two", True), 1)
    assert "Undid the changes to a.txt, new/b.txt." in await talk.say("/rewind 1 files")
    assert (files(project), replies(talk)) == (("zero", False), 1)
    assert "a.txt" in talk.chat.notes[-1]


@pytest.mark.exhaustive
async def test_what_a_person_changed_is_overwritten_only_if_they_say_so(talk, project):
    project.write("a.txt", "mine")
    await talk.say("/rewind 2 both", None)
    assert (files(project), replies(talk)) == (("mine", True), 2)
    await talk.say("/rewind 2 files", "keep")
    assert files(project) == ("mine", False)
    await talk.say("/rewind 2 files", "overwrite")
    assert files(project) == ("zero", False)
    await talk.say("/rewind undo")
    assert files(project) == ("mine", False)
    assert "from 1 to 2" in await talk.say("/rewind 3")
    assert "Write: /rewind" in await talk.say("/rewind all")


@pytest.mark.parametrize("talk", ["no git"], indirect=True)
async def test_a_secret_that_is_no_longer_known_never_becomes_a_marker(talk, project, monkeypatch):
    monkeypatch.delenv("GH_TOKEN")
    await talk.say("/fork")
    assert "Not restored: a.txt" in await talk.say("/rewind 2 files")
    assert files(project) == ("two", False)
