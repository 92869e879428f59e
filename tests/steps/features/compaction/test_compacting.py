import json
import threading

import pytest

from mewcode_steps.agent import assembly
from mewcode_steps.agent.agent import Feature
from mewcode_steps.models.messages import Text
from mewcode_steps.models.tokens import estimate_tokens
from steps.features.compaction.long_work import (
    HEADING,
    breaks,
    last_step,
    notices,
    own,
    read,
    summaries,
    text_of,
    worker,
    write_files,
)
from support.cli import configure
from support.model_server import Call, HttpError, ModelServer, Say

TASK = "Go through the files; 保留原文."
TOOLS = "tools: [ReadFile, WriteFile]"
WORK = f"phases: [{{id: a, execute: '{TASK}', {TOOLS}}}]"


@pytest.fixture(autouse=True)
def files(project):
    write_files(project, lines=200)


async def test_what_is_kept(engine, project, serve):
    def calls(step):
        return [Call("WriteFile", {"file_path": "new.txt", "content": "x"})] if step == 1 else [read(step)]

    server = serve(worker(11, calls), window=32_000, compact={"utilization_threshold": 0.4})
    outcome = await engine.run(WORK)
    assert (outcome.status, server.rejections) == ("succeeded", [])
    [after] = breaks(server)
    step = last_step(after)
    assert after.prompt.startswith(TASK)
    assert "THE NOTES" in after.prompt
    assert "# Files changed\nnew.txt" in after.prompt
    assert f"# Files read\nf{step}.txt\nf{step - 1}.txt" in after.prompt
    assert (after.reasoning, len(after.tool_results)) == (0, 2)
    assert f"# The file f{step - 2}.txt" in after.prompt
    assert f"# The file f{step}.txt" not in after.prompt
    before = own(server)[own(server).index(after) - 1]
    assert after.input_tokens < 0.7 * before.input_tokens < 0.7 * 0.4 * 32_000
    assert "Step 1." in summaries(server)[0].prompt
    assert outcome.usage.tokens == server.usage.tokens
    assert len(notices(outcome, "Compacted")) == 1


@pytest.mark.exhaustive
async def test_a_large_window_keeps_the_stated_amounts(engine, project, serve):
    write_files(project, count=40, lines=1000)
    server = serve(worker(33, lambda step: [read(step)]), window=200_000)
    await engine.run(WORK)
    [after] = breaks(server)
    copies = after.prompt.split("# The file ")[1:]
    assert len(copies) == 5
    assert all(4500 < estimate_tokens(each) < 5100 for each in copies)
    assert len(after.tool_results) == 3
    assert 160_000 < max(each.input_tokens for each in own(server)) < 170_000


@pytest.mark.parametrize("usage", [True, False])
async def test_chinese_is_counted_with_or_without_reported_usage(engine, project, serve, usage):
    write_files(project, lines=40, word="这是一个很长的句子")
    server = serve(worker(25, usage=usage), "chat")
    assert ((await engine.run(WORK)).status, server.rejections) == ("succeeded", [])
    assert breaks(server)


async def test_a_window_smaller_than_we_were_told_is_learnt(engine, serve):
    server = serve(worker(30), told=200_000)
    outcome = await engine.run(WORK)
    assert outcome.status == "succeeded"
    assert len(notices(outcome, "Compacted")) > len(server.rejections) - 2 >= -1


async def test_what_does_not_fit_is_named_and_a_larger_window_goes_on(engine, serve):
    server = serve(worker(1), window=3000)
    outcome = await engine.run(WORK.replace(TASK, "word " * 3000))
    assert outcome.error["kind"] == "context_overflow"
    assert "it holds: the task with its attachments, 5," in outcome.error["message"]
    assert (len(server.rejections), server.requests) == (1, [])
    serve(worker(1))
    assert (await engine.resume()).status == "succeeded"


async def test_a_provider_that_always_overflows_is_not_asked_for_ever(engine, serve):
    def respond(request, work=worker(20)):  # noqa: B008
        too_long = request.tools and last_step(request) >= 8
        return HttpError(413, "Too big") if too_long else work(request)

    server = serve(respond, window=100_000)
    assert (await engine.run(WORK)).error["kind"] == "context_overflow"
    sizes = [each.input_tokens for each in own(server)[8:]]
    assert 2 <= len(sizes) <= 5
    assert sizes == sorted(set(sizes), reverse=True)


async def test_a_failing_summariser_is_borne_while_the_conversation_fits(engine, serve):
    server = serve(worker(20, summary=lambda request: HttpError(400, "No summaries here")))
    outcome = await engine.run(WORK)
    assert "no summary could be written" in outcome.error["message"]
    assert "No summaries here" in outcome.error["message"]
    assert len(notices(outcome, "The conversation has")) == 1
    assert (server.rejections, breaks(server)) == ([], [])
    assert len(summaries(server)) <= 8
    mended = serve(worker(20))
    assert (await engine.resume()).status == "succeeded"
    assert last_step(own(mended)[0]) == last_step(own(server)[-1]) + 1


async def test_a_wordy_summary_is_cut(engine, serve):
    server = serve(worker(25, summary=lambda request: Say("more " * 3000)))
    assert ((await engine.run(WORK)).status, server.rejections) == ("succeeded", [])
    assert max(each.input_tokens for each in breaks(server)) < 8000


@pytest.mark.exhaustive
async def test_a_small_fast_model_reads_the_history_in_passes(engine):
    def summary(request):
        return Say(f"Notes {len(small.requests)}")

    with (
        ModelServer("anthropic", worker(22), context_window=32_000) as large,
        ModelServer("chat", summary, context_window=6000) as small,
    ):
        providers = [large.provider(fast="small"), small.provider(name="small")]
        configure(providers=providers)
        assert (await engine.run(WORK)).status == "succeeded"
    assert (large.rejections, small.rejections) == ([], [])
    assert len(small.requests) > 3
    assert all(f"Notes {n}" in each.prompt for n, each in enumerate(small.requests[1:], 1))
    assert all(f"Step {n}." in "".join(each.prompt for each in small.requests) for n in range(1, 15))
    assert f"Notes {len(small.requests)}" in breaks(large)[0].prompt


async def test_failover_to_a_smaller_window(engine):
    def failing(request, work=worker(20)):  # noqa: B008
        return HttpError(503) if last_step(request) >= 14 else work(request)

    with (
        ModelServer("anthropic", failing) as large,
        ModelServer("responses", worker(20), context_window=12_000) as small,
    ):
        configure(providers=[large.provider(max_retries=0), small.provider(name="small")])
        outcome = await engine.run(WORK.replace("id: a", "id: a, model: [mock, small]"))
    assert outcome.status == "succeeded", outcome.error
    assert (last_step(own(small)[0]), HEADING in own(small)[0].prompt) == (14, True)


@pytest.mark.parametrize("protocol", ["anthropic", "chat", "responses"])
async def test_the_last_messages_are_shortened_when_they_alone_are_too_much(engine, project, serve, protocol):
    write_files(project, count=30, lines=140)

    def calls(step):
        write = Call("WriteFile", {"file_path": "big.txt", "content": "x" * 12_000})
        return [write] if step == 1 else [read(number) for number in range(30)]

    server = serve(worker(2, calls), protocol)
    assert ((await engine.run(WORK)).status, server.rejections) == ("succeeded", [])
    assert len(own(server)[-1].tool_results) == 31
    assert "abridged_arguments" in text_of(own(server)[-1])


async def test_a_long_file_comes_in_pages_that_fit(engine, project, serve):
    write_files(project, count=1, lines=2000)
    server = serve(worker(1, lambda step: [read(0)]))
    await engine.run(WORK)
    *lines, note = own(server)[-1].tool_results[0].splitlines()
    assert note == f"[Cut to fit the context window. Continue with offset={len(lines) + 1}.]"
    assert 2000 < estimate_tokens("\n".join(lines)) <= 16_000 / 6


async def test_a_file_that_may_no_longer_be_read_is_not_copied(engine, project, serve):
    project.write("../outside.txt", "PRIVATE")

    def calls(step):
        if step > 1:
            (project.path / f"f{step - 1}.txt").unlink()
            (project.path / f"f{step - 1}.txt").symlink_to("../outside.txt")
        return [read(step)]

    server = serve(worker(11, calls), window=32_000, compact={"utilization_threshold": 0.4})
    await engine.run(WORK)
    [after] = breaks(server)
    assert "PRIVATE" not in text_of(after)
    assert "# The file" not in after.prompt


async def test_features_carry_over_within_limits_and_hooks_fire(engine, project, serve, monkeypatch):
    class Greedy(Feature):
        async def carry_over(self, tokens):
            return [Text("GREEDY " + "x" * 100_000)]

    class Modest(Feature):
        async def carry_over(self, tokens):
            return [Text("MODEST")]

    features = [*assembly.installed_features(), Greedy, Modest]
    monkeypatch.setattr(assembly, "installed_features", lambda: features)
    hooks = [
        {"id": "a", "event": "pre_compact", "action_type": "command", "command": "echo pre >> ../log"},
        {"id": "b", "event": "post_compact", "action_type": "prompt", "prompt": "After $MESSAGE"},
    ]
    server = serve(worker(22), hooks=hooks)
    assert ((await engine.run(WORK)).status, server.rejections) == ("succeeded", [])
    assert len(project.lines("../log")) == len(breaks(server)) > 1
    for request in breaks(server):
        assert [request.prompt.count(each) for each in ("GREEDY", "MODEST", "After THE NOTES")] == [1, 1, 1]


async def test_an_interrupted_compaction_is_made_on_resume(engine, serve):
    asked = threading.Event()

    def summary(request):
        delay, _ = 0 if asked.is_set() else 600, asked.set()
        return Say("THE NOTES", delay=delay)

    server = serve(worker(14, summary=summary))
    assert (await engine.interrupt_when(asked.is_set, engine.run(WORK))).status == "interrupted"
    assert ((await engine.resume()).status, server.rejections) == ("succeeded", [])
    assert [last_step(each) for each in own(server)] == list(range(15))


async def test_the_journal_refers_to_kept_messages(engine, serve):
    serve(worker(12), window=32_000, compact={"utilization_threshold": 0.4})
    await engine.run(WORK)
    [record] = [
        each for each in (await engine.history()).under("a", "result") if "restart" in each.data["value"]
    ]
    assert record.data["value"]["restart"][:-1] == ["task", "blocks", -4, -3, -2, -1]
    assert TASK not in json.dumps(record.data, ensure_ascii=False)


async def test_a_scripted_model_compacts_and_still_finds_its_entry(engine):
    turns = [{"calls": [{"ReadFile": {"file_path": f"f{step}.txt"}}]} for step in range(12)]
    replies = [
        {"phase": "~compact", "turns": ["Notes"]},
        {"when": "First", "turns": ["One"]},
        {"when": "Second", "turns": [*turns, "Two"]},
    ]
    phases = ", ".join(f"{{id: {id}, agent: {id}, conversation: c, {TOOLS}}}" for id in ("First", "Second"))
    model = engine.script({"replies": replies, "context_window": 10_000})
    outcome = await engine.run(f"phases: [{phases}]", model=model)
    assert (outcome.status, (await engine.result("Second"))["text"]) == ("succeeded", "Two")
    assert notices(outcome, "Compacted")


@pytest.mark.exhaustive
async def test_a_fork_keeps_its_own_task_and_has_its_parents_summarised(engine, serve):
    def respond(request, work=worker(25)):  # noqa: B008
        if request.tools and "CHILD TASK" not in text_of(request):
            return Say(calls=[Call("Agent", {"prompt": "CHILD TASK", "subagent_type": "fork"})])
        return Say("Done.") if request.tool_results == ["Finished."] else work(request)

    server = serve(respond, window=24_000, enable_fork=True)
    outcome = await engine.run(WORK.replace("WriteFile", "Agent"))
    assert (outcome.status, server.rejections) == ("succeeded", [])
    compacted = [each for each in own(server) if HEADING in each.prompt]
    assert {each.prompt.count("CHILD TASK") for each in compacted} == {1}
    assert f"User:\n {TASK}" in summaries(server)[0].prompt
