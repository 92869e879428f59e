"""Conversations that could get stuck, and summaries that could be paid for twice."""

import json
import threading

import pytest

from steps.features.compaction.long_work import (
    breaks,
    is_summary,
    notices,
    own,
    summaries,
    text_of,
    worker,
    write_files,
)
from support.chat import chatting
from support.cli import configure
from support.model_server import HttpError, ModelServer, Say

WORK = "phases: [{id: a, execute: Go through the files., tools: [ReadFile]}]"


def talk(*prompts):
    phases = [{"id": f"p{n}", "agent": each, "allow_failure": True} for n, each in enumerate(prompts)]
    return json.dumps({"defaults": {"conversation": "c", "tools": ["ReadFile"]}, "phases": phases})


@pytest.fixture(autouse=True)
def files(project):
    write_files(project, lines=200)


async def test_earlier_copies_of_the_prompt_are_summarised(engine, serve):
    server = serve(worker(0))
    loop = {"max": 12, "stall": 0, "phases": [{"id": "a", "agent": "word " * 1500, "conversation": "c"}]}
    await engine.run(json.dumps({"defaults": {"tools": []}, "phases": [{"id": "l", "loop": loop}]}))
    assert (len(own(server)), server.rejections) == (12, [])


@pytest.mark.parametrize("told", [None, 200_000])
@pytest.mark.parametrize("before", [(), ("Hello",)])
async def test_a_prompt_that_did_not_fit_does_not_end_the_conversation(engine, serve, before, told):
    server = serve(worker(0), told=told)
    workflow = json.loads(talk(*before, f"START {'word ' * 20_000} END", "Sorry", "Again"))
    workflow["phases"].insert(-1, {"id": "q", "ask": "More?"})
    await engine.run(json.dumps(workflow))
    await engine.answer("yes")
    results = [await engine.result(f"p{len(before) + n}") for n in range(3)]
    assert [each["error"] and each["error"]["kind"] for each in results] == ["context_overflow", None, None]
    again = own(server)[-1]
    assert again not in breaks(server)
    assert [text_of(again).count(word) for word in ("START", "END", "Sorry")] == [1, 1, 1]


async def test_a_workflow_never_loses_part_of_a_task_that_was_worked_on(engine, serve):
    serve(worker(0))
    await engine.run(talk("word " * 8000, "more " * 8000))
    assert (await engine.result("p1"))["error"]["kind"] == "context_overflow"


async def test_a_chat_goes_on_past_a_first_message_that_fills_the_window(project, serve):
    server = serve(worker(0), window=24_000)
    async with chatting(project) as chat:
        answers = [await chat.say(word * 7000) for word in ("word ", "more ")]
    assert all(each.replace("\n", "").endswith("Finished.") for each in answers)
    assert server.rejections == []
    assert own(server)[-1].prompt.count("word") < 2000


@pytest.mark.parametrize("unusable", [Say(""), Say("No.", stop="refusal")])
async def test_a_resume_asks_again_for_a_summary_that_was_unusable(engine, serve, unusable):
    answers = [unusable]
    serve(worker(16, summary=lambda request: answers[-1]))
    assert (await engine.run(WORK)).error["kind"] == "context_overflow"
    answers.append(Say("THE NOTES"))
    assert (await engine.resume()).status == "succeeded"


@pytest.mark.exhaustive
async def test_a_model_that_stood_in_for_fast_and_failed_is_not_asked_again(engine):
    with ModelServer("chat", worker(16, summary=lambda _: HttpError(400)), context_window=16_000) as server:
        configure(providers=[server.provider(fast="quick")])
        await engine.run(WORK)
    # At the threshold, and once more when the window is full.
    assert [each.body["model"] == "quick" for each in summaries(server)] == [True, False] * 2


@pytest.mark.exhaustive
async def test_passes_that_were_finished_during_an_outage_are_not_paid_for_again(engine):
    stalled = threading.Event()

    def summary(request):
        if len(summaries(large)) == 2:
            stalled.set()
            return Say("Late", delay=600)
        return Say("THE NOTES")

    with (
        ModelServer("anthropic", worker(36, summary=summary), context_window=32_000) as large,
        ModelServer("chat", lambda request: HttpError(401), context_window=8000) as small,
    ):
        configure(providers=[large.provider(fast="small"), small.provider(name="small")])
        await engine.interrupt_when(stalled.is_set, engine.run(WORK))
        assert (await engine.resume()).status == "succeeded"
    first, cut_off, resumed = (each.prompt for each in summaries(large)[:3])
    assert first != resumed == cut_off


@pytest.mark.exhaustive
async def test_a_corrected_window_replaces_the_one_that_was_learnt(engine, serve):
    workflow = json.loads(talk("Read", "Read on"))
    workflow["phases"].insert(1, {"id": "q", "ask": "More?"})
    serve(worker(14), told=100_000)
    assert notices(await engine.run(json.dumps(workflow)), "Compacted")
    server = serve(worker(40), window=200_000)
    assert (await engine.answer("yes")).status == "succeeded"
    assert not any(map(is_summary, server.requests))
