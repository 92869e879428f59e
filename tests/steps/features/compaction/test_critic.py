import json

import pytest

from steps.features.compaction.long_work import breaks, is_critic, notices, own, worker, write_files
from support.cli import configure
from support.model_server import Call, Say, in_order

WORK = "phases: [{id: a, execute: Write a.txt and b.txt}]"
ON = {"enabled": True}


def verdict(*missing):
    return Say(json.dumps({"missing": missing}))


def write(name):
    return Say(calls=[Call("WriteFile", {"file_path": name, "content": "x"})])


def judged(agent, critic):
    return lambda request: (critic if is_critic(request) else agent)(request)


async def test_the_agent_is_sent_back_for_what_is_missing(engine, project, serve):
    agent = in_order(write("a.txt"), Say("Wrote both."), write("b.txt"), Say("Now both."))
    server = serve(judged(agent, in_order(verdict("Write b.txt."), verdict())), critic=ON)
    outcome = await engine.run(WORK)
    assert (outcome.status, (await engine.result("a"))["text"]) == ("succeeded", "Now both.")
    first, _ = filter(is_critic, server.requests)
    assert first.prompt.startswith("<task>\nWrite a.txt and b.txt")
    assert 'Agent calls WriteFile:\n {"file_path":' in first.prompt
    assert "<answer>\nWrote both.\n</answer>" in first.prompt
    assert "- Write b.txt." in own(server)[2].last_text
    assert (project.read("b.txt"), breaks(server), outcome.usage.tokens) == ("x", [], server.usage.tokens)
    assert not notices(outcome, "The critic gave up")


@pytest.mark.parametrize(
    ("rounds", "max_turns", "answer", "why"),
    [(1, 9, "2", "after 1 round(s)"), (2, 9, "3", "after 2 round(s)"), (5, 2, "2", "as no turn is left")],
)
async def test_it_gives_up_aloud(engine, rounds, max_turns, answer, why):
    configure(critic=ON | {"max_rounds": rounds})
    replies = [{"phase": "~critic", "turns": [{"output": {"missing": ["All."]}}]}, {"turns": [*"123456"]}]
    workflow = WORK.replace("id: a", f"id: a, max_turns: {max_turns}")
    outcome = await engine.run(workflow, model=engine.script({"replies": replies}))
    assert (outcome.status, (await engine.result("a"))["text"]) == ("succeeded", answer)
    [last] = [each.message for each in outcome.notices if each.level == "warning"]
    assert last == f"The critic gave up {why}, and still finds the work incomplete:\n- All."


async def test_a_critic_that_fails_says_so_and_fails_nothing(engine):
    configure(critic=ON)
    outcome = await engine.run(WORK, model=engine.script(["Done."]))
    assert (outcome.status, len(notices(outcome, "The critic could not check"))) == ("succeeded", 1)


async def test_an_answer_that_is_sent_back_anyway_is_not_judged(engine, serve):
    server = serve(judged(in_order(Say("No JSON"), Say("{}")), lambda request: verdict()), critic=ON)
    await engine.run(WORK.replace("id: a", "id: a, output: {type: object}"))
    assert list(map(is_critic, server.requests)) == [False, False, True]


async def test_it_sees_the_summary_of_compacted_work(engine, project, serve):
    write_files(project, lines=200)
    server = serve(judged(worker(16), lambda request: verdict()), critic=ON)
    assert ((await engine.run(WORK)).status, server.rejections) == ("succeeded", [])
    assert "<summary_of_earlier_work>\nTHE NOTES" in server.requests[-1].prompt
    assert "Step 16." in server.requests[-1].prompt
