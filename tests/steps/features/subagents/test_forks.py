"""Against the strict servers, which reject a history that was altered or a call without its result."""

import pytest

from support.model_server import PROTOCOLS, Call, ModelServer, Say, Stall
from support.subagents import ONE_PHASE, delegate, results


def unmarked(value):
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items() if key != "cache_control"}
    return [unmarked(item) for item in value] if isinstance(value, list) else value


def extends(later, earlier):
    new, old = unmarked(later.body), unmarked(earlier.body)
    name = "messages" if "messages" in old else "input"
    fixed = all(new.get(key) == old.get(key) for key in ("system", "instructions", "tools", "model"))
    return fixed and new[name][: len(old[name])] == old[name]


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_fork_extends_its_parent_s_request_through_a_resume_and_a_message(
    engine, project, settings, protocol
):
    project.write("a.txt", "old\n")
    fork = {"prompt": "Mend it", "subagent_type": "fork", "run_in_background": True}
    edit = {"file_path": "a.txt", "old_string": "old", "new_string": "new"}
    parent = [
        Say(calls=[Call("ReadFile", {"file_path": "a.txt"})]),
        Say(calls=[Call("Agent", fork), Call("ListDir")]),
        Say(calls=[Call("TaskGet", {"id": "agent-1"})]),
        Say(calls=[Call("SendMessage", {"to": "agent-1", "message": "Sure?"})]),
        Say("Done"),
    ]
    child, own, copied = [Say(calls=[Call("EditFile", edit)]), Say("Mended"), Say("Sure")], [], []

    def respond(request):
        if "You are a copy" not in str(request.body):
            own.append(request)
            return parent[request.turn - 1]
        copied.append(request)
        return Stall() if len(copied) == 2 else child[request.turn - 3]

    with ModelServer(protocol, respond) as server:
        settings(providers=[server.provider()], enable_fork=True)
        await engine.interrupt_when(lambda: copied[1:], engine.run(ONE_PHASE))
        assert (await engine.resume()).last_text == "Done"
    assert server.rejections == []
    assert project.read("a.txt") == "new\n"
    assert len(copied) == 4 and copied[1].body == copied[2].body
    assert all(map(extends, copied, [own[1], *copied]))


async def test_forking_is_off_by_default(engine):
    await engine.run(ONE_PHASE, model=engine.script([delegate(subagent_type="fork"), "Done"]))
    assert "enable_fork" in (await results(engine))[0]
