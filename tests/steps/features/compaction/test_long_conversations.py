"""Compaction of conversations that several phases share, and the cache behind them."""

import json
import re

import pytest

from mewcode.journal.index import Index
from mewcode_steps.agent.conversation import Conversation, restarted
from mewcode_steps.features.compaction.on_request import compact_conversation
from mewcode_steps.kinds import agent as kinds
from mewcode_steps.models.messages import Message, Text, ToolCall, ToolResult
from steps.features.compaction.long_work import (
    HEADING,
    breaks,
    last_step,
    own,
    read,
    summaries,
    text_of,
    worker,
    write_files,
)
from support.model_server import HttpError, Say


def flow(*phases):
    return json.dumps({"defaults": {"conversation": "c", "tools": ["ReadFile"]}, "phases": phases})


def chat(work):
    """Works on `Read`, and repeats anything else."""

    def respond(request):
        said = request.last_text.splitlines()[-1:]
        return Say(f"Heard {said[0]}") if said and said[0].startswith("Say") else work(request)

    return respond


@pytest.fixture(autouse=True)
def files(project):
    write_files(project, lines=200)


@pytest.fixture
def compacting(monkeypatch):
    """As chat does between two replies: the phase `later` is preceded by a compaction."""
    seen, perform = [], kinds.AgentPhase.perform

    async def compact_first(phase, context):
        if phase.id == "later" and not context.journal.get("conversation", context.key):
            seen.append(await compact_conversation(phase, context, "the parser"))
        return await perform(phase, context)

    monkeypatch.setattr(kinds.AgentPhase, "perform", compact_first)
    return seen


async def test_the_first_task_the_latest_plan_and_the_prompt_stay_verbatim(engine, serve):
    def respond(request, work=worker(25)):  # noqa: B008
        if request.tools and "for planning" in request.last_text:
            return Say(f"PLAN {request.turn}:\n  1. do it")
        return work(request)

    server = serve(respond)
    phases = [{"id": "a", "plan": "TASK"}, {"id": "b", "plan": "Again"}, {"id": "c", "execute": "PROMPT"}]
    assert ((await engine.run(flow(*phases))).status, server.rejections) == ("succeeded", [])
    assert len(breaks(server)) > 1
    for request in breaks(server):
        assert request.prompt.startswith("TASK")
        assert "# The current plan\n\nPLAN 2:\n  1. do it" in request.prompt
        assert [text_of(request).count(each) for each in ("PROMPT", "PLAN 1", HEADING)] == [1, 0, 1]
    assert "<earlier_notes>\nTHE NOTES" in summaries(server)[-1].prompt
    assert re.match(r"(?s)<first_request>\nTASK.*<current_request>\nPROMPT", summaries(server)[-1].prompt)


async def test_later_phases_and_a_resume_go_on_from_what_was_sent(engine, serve):
    server = serve(chat(worker(14)))
    phases = [{"id": "a", "agent": "Read"}, {"id": "b", "agent": "Say 1"}, {"id": "q", "ask": "More?"}]
    workflow = flow(*phases, {"id": "c", "agent": "Say 2"})
    assert (await engine.run(workflow)).status == "waiting"
    compactions = len(breaks(server))
    assert (await engine.answer("yes")).status == "succeeded"
    assert (len(breaks(server)), server.rejections) == (compactions, [])
    assert compactions
    assert "Heard Say 1" in text_of(own(server)[-1])


async def test_a_compaction_on_request_is_seen_by_later_phases_and_after_resume(engine, serve, compacting):
    server = serve(chat(worker(10)), window=100_000)
    phases = [{"id": "a", "agent": "Read"}, {"id": "later", "agent": "Say 1"}, {"id": "q", "ask": "More?"}]
    await engine.run(flow(*phases, {"id": "c", "agent": "Say 2"}))
    assert ((await engine.answer("yes")).status, server.rejections) == ("succeeded", [])
    [first] = breaks(server)
    assert (compacting, first.last_text) == ([True], "Say 1")
    assert first.input_tokens < 0.7 * own(server)[-3].input_tokens
    assert "focus on this: the parser" in summaries(server)[0].prompt


async def test_a_short_conversation_is_left_alone(engine, serve, compacting):
    server = serve(chat(worker(0)))
    await engine.run(flow({"id": "a", "agent": "Say 1"}, {"id": "later", "agent": "Say 2"}))
    assert (compacting, len(server.requests), breaks(server)) == ([False], 2, [])


async def test_a_phase_that_ends_during_a_compaction_leaves_a_valid_history(engine, serve):
    def respond(request):
        if not request.tools and "Say 1" not in request.prompt:
            return HttpError(400, "Not now")
        return chat(worker(100, lambda step: [read(step % 12), read((step + 1) % 12)]))(request)

    server = serve(respond, window=12_000)
    first = {"id": "a", "agent": "Read", "allow_failure": True}
    assert (await engine.run(flow(first, {"id": "b", "agent": "Say 1"}))).error is None
    assert (await engine.result("a"))["error"]["kind"] == "context_overflow"
    assert (server.rejections, breaks(server)) == ([], own(server)[-1:])
    assert last_step(own(server)[-1]) == last_step(own(server)[-2]) + 1


async def test_each_phase_is_replayed_once(engine, monkeypatch):
    replayed, searches, replay, under = [], [], Conversation.replay, Index.under

    def counted(self, journal, key, **options):
        replayed.append(key)
        replay(self, journal, key, **options)

    monkeypatch.setattr(Conversation, "replay", counted)
    monkeypatch.setattr(Index, "under", lambda self, *at: searches.append(at) or under(self, *at))
    # Neither a conversation of another name nor a retry elsewhere may cost a search or a replay.
    other = {"id": "b", "agent": "Hi", "conversation": "b{{ iteration }}", "retry": {"max": 1, "delay": 0}}
    loop = {"max": 30, "stall": 0, "phases": [{"id": "a", "agent": "Hi"}, other]}
    replies = [{"phase": "a", "turns": ["Hello"]}, {"attempt": 2, "turns": ["Hello"]}]
    await engine.run(flow({"id": "l", "loop": loop}), model=engine.script({"replies": replies}))
    assert replayed == [f"l/{n}/a" for n in range(1, 30)]
    assert searches.count(("", "conversation")) <= 2


async def test_a_retry_takes_its_phases_out_of_the_cache(engine, serve):
    server = serve(chat(worker(0)))
    inner = [
        {"id": "b", "agent": "Say b"},
        {"id": "c", "agent": "Say c"},
        {"id": "flaky", "run": "test -e once || { touch once; false; }"},
    ]
    retried = {"id": "l", "retry": {"max": 1, "delay": 0}, "loop": {"max": 1, "phases": inner}}
    outcome = await engine.run(flow({"id": "a", "agent": "Say a"}, retried, {"id": "d", "agent": "Say d"}))
    assert (outcome.status, server.rejections) == ("succeeded", [])
    assert [each.turn for each in server.requests] == [1, 2, 3, 2, 3, 4]


def test_a_restart_over_a_history_that_has_changed_splits_no_call_from_its_result():
    call, result = Message("assistant", (ToolCall("1", "A", "{}"),)), Message("user", (ToolResult("1", "x"),))
    text = Message("user", (Text("hi"),))
    assert restarted([-9, -4, -3, -2, -1], [result, text, call, result], {}) == [text, call, result]
    assert restarted([-2, -1], [call, text], {}) == [text]
