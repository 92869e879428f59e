"""What the loop does with failed calls, unusable replies and bad tool calls."""

import re
import time
from pathlib import Path

import pytest

from support.model_server import Call, Cut, HttpError, Pings, Say, Stall, StreamError


def workflow(options=""):
    return f"phases: [{{id: ask, agent: Go, permissions: {{mode: bypass}}, {options}}}]"


def read(name):
    return Call("ReadFile", {"file_path": name})


@pytest.fixture
def short_backoff(monkeypatch):
    monkeypatch.setattr("mewcode_steps.models.routing.failover.MAX_BACKOFF", 0.01)


async def test_a_retry_waits_as_long_as_the_provider_asks(engine, serve, short_backoff):
    times = []

    def respond(request):
        times.append(time.monotonic())
        return Say("Done") if times[1:] else HttpError(429, headers={"retry-after": "0.4"})

    server = serve(respond)
    outcome = await engine.run(workflow())
    assert outcome.last_text == "Done"
    assert times[1] - times[0] >= 0.39
    assert outcome.usage.tokens == server.usage.tokens


@pytest.mark.parametrize(
    "error",
    [
        HttpError(429, "You exceeded your current quota", "insufficient_quota", "insufficient_quota"),
        HttpError(401),
    ],
)
async def test_what_a_short_wait_cannot_cure_is_not_retried(engine, serve, error):
    server = serve(error, protocol="chat")
    outcome = await engine.run(workflow())
    assert (outcome.status, outcome.error["kind"]) == ("failed", "provider")
    assert (len(server.requests), outcome.usage.tokens) == (1, 0)


@pytest.mark.parametrize("fault", [Cut(), Cut(clean=False), Stall(), Pings(), StreamError()])
async def test_a_broken_stream_is_retried_and_its_calls_never_run(engine, serve, short_backoff, fault):
    server = serve(fault, Say("Done"), idle_timeout=0.5)
    outcome = await engine.run(workflow())
    assert outcome.last_text == "Done"
    assert not engine.project.lines("half.txt")
    assert server.requests[-1].body == server.requests[0].body
    assert outcome.usage.tokens >= server.usage.tokens


async def test_a_run_that_ran_out_of_retries_resumes_mid_conversation(engine, serve, short_backoff):
    cut = Cut(Say("Half an answer that never ends"))
    mark = Say(calls=[Call("Bash", {"command": "echo once >> log"})])
    server = serve(mark, cut, cut, cut, Say("Done"), max_retries=1)
    failed = await engine.run(workflow())
    assert (failed.status, failed.last_text) == ("failed", "")
    assert "2 attempt" in failed.error["message"]

    assert (await engine.resume()).last_text == "Done"
    assert [request.turn for request in server.requests] == [1, 2, 2, 2, 2]
    assert engine.project.lines("log") == ["once"]


async def test_identical_calls_draw_a_warning_and_then_fail(engine, serve):
    server = serve(Say(calls=[Call("ListDir")]))
    assert (await engine.run(workflow())).error["kind"] == "repetition"
    assert ["same calls" in each.last_text for each in server.requests] == [False] * 3 + [True] * 2


async def test_the_same_call_with_new_results_goes_on_until_max_turns(engine, serve):
    server = serve(Say(calls=[Call("Bash", {"command": "echo x >> log; wc -l log"})]))
    assert (await engine.run(workflow("max_turns: 7"))).error["kind"] == "max_turns"
    assert len(server.requests) == 7


COUNT = "output: {type: object, required: [count], properties: {count: {type: integer}}}"


async def test_an_output_gets_two_repairs_and_may_be_fenced(engine, serve):
    server = serve(Say("Three"), Say('{"count": "3"}'), Say('```json\n{"count": 3}\n```'))
    await engine.run(workflow(COUNT))
    assert (await engine.result("ask"))["output"] == {"count": 3}
    assert '"required": ["count"]' in server.requests[0].prompt
    assert "integer" in server.requests[2].last_text


CALL = '{"name": "ReadFile", "arguments": {"file_path": "a.txt"}}'


@pytest.mark.parametrize(
    ("reply", "options", "status", "calls"),
    [
        (CALL, "", "failed", 3),
        (f"```json\n{CALL}\n```", "", "failed", 3),
        (f"Action:\n```json\n{CALL}\n```", "", "succeeded", 2),
        (CALL.replace("ReadFile", "get_weather"), "", "succeeded", 1),
        (CALL.replace("ReadFile", "read_file"), "", "failed", 3),
        (CALL, "tools: []", "failed", 3),
        (f"<tools>{CALL}</tools>", "", "failed", 3),
        (f"```xml\n<tool_call>\n{CALL}\n</tool_call>\n```", "", "failed", 3),
        ('<minimax:tool_call>\n<invoke name="ReadFile">', "", "failed", 3),
        (CALL, "output: {type: object}", "succeeded", 1),
    ],
)
async def test_a_call_written_as_json_is_no_answer(engine, serve, reply, options, status, calls):
    server = serve(Say(reply))
    assert ((await engine.run(workflow(options))).status, len(server.requests)) == (status, calls)


async def test_a_repair_shows_where_the_answer_goes_wrong(engine, serve):
    server = serve(Say('{"count": 3, "why": "strip(b"=") is wrong"}'), Say("{}"), Say('{"count": 3}'))
    assert (await engine.run(workflow(COUNT))).status == "succeeded"
    assert 'end of this: {"count": 3, "why": "strip(b"=\n' in server.requests[1].last_text
    assert "needs a backslash" in server.requests[1].last_text
    assert "at the top level: 'count' is a required property" in server.requests[2].last_text
    assert "end of this" not in server.requests[2].last_text


async def test_a_repair_does_not_blame_quotation_marks_for_text_after_the_answer(engine, serve):
    server = serve(Say('{"count": 3} I counted twice.'), Say('{"count": 3}'))
    assert (await engine.run(workflow(COUNT))).status == "succeeded"
    assert '{"count": 3} I\nSend the corrected JSON alone.' in server.requests[1].last_text


@pytest.mark.parametrize(
    ("say", "options", "kind", "calls"),
    [
        (Say("Three"), COUNT, "output", 3),
        (Say(""), "", "reply", 3),
        (Say("Half", stop="length"), "", "reply", 3),
        (Say("No", stop="refusal"), "", "refusal", 1),
    ],
)
async def test_unusable_replies_fail_the_phase(engine, serve, say, options, kind, calls):
    server = serve(say)
    assert (await engine.run(workflow(options))).error["kind"] == kind
    assert len(server.requests) == calls


@pytest.mark.parametrize("protocol", ["anthropic", "responses", "chat"])
async def test_the_agent_goes_on_after_a_cut_reply_and_an_empty_one(engine, serve, protocol):
    cut = Say(calls=[Call("Bash", {"command": "echo half > half.txt"})], output_tokens=10**6)
    server = serve(cut, Say(""), Say("Done"), protocol=protocol)
    assert (await engine.run(workflow())).last_text == "Done"
    assert "cut off" in server.requests[1].last_text
    assert "was empty" in server.requests[2].last_text
    assert not engine.project.lines("half.txt")


async def test_bad_calls_get_results_that_read_as_failures(engine, serve):
    calls = [
        Call("ReadFiles"),
        Call("ReadFile", '{"file_path": '),
        Call("ReadFile", {"path": 1}),
        read("gone"),
    ]
    server = serve(Say(calls=calls), Say("Done"), protocol="chat")
    assert (await engine.run(workflow())).last_text == "Done"
    clues = ["Did you mean 'ReadFile'?", "Invalid JSON", "file_path: Input should be a valid string", "gone"]
    for text, clue in zip(server.requests[1].tool_results, clues, strict=True):
        assert text.startswith("Error: ")
        assert clue in text


async def test_a_result_over_50_kb_goes_to_a_file_that_the_agent_can_read(engine, serve):
    def respond(request):
        if request.turn == 1:
            return Say(calls=[Call("Bash", {"command": "seq 15000"})])
        file = re.search(r"are in (\S+);", request.tool_results[0])[1]
        assert Path(file).read_text().split()[:15000] == [str(n + 1) for n in range(15000)]
        page = Call("ReadFile", {"file_path": file, "offset": 7777, "limit": 1})
        return Say(calls=[page]) if request.turn == 2 else Say("Done")

    server = serve(respond)
    await engine.run("phases: [{id: ask, agent: Go, permissions: {allow: 'Bash(seq *)'}}]")
    preview, page = server.requests[-1].tool_results
    assert len(preview) < 5000
    assert "15000" in preview
    assert page.count("7777") >= 2


async def test_results_past_200_kb_in_a_turn_become_previews(engine, serve):
    for number in range(6):
        engine.project.write(f"{number}.txt", f"{str(number) * 99}\n" * 420)
    server = serve(Say(calls=[read(f"{n}.txt") for n in range(6)]), Say(calls=[read("5.txt")]), Say("Done"))
    await engine.run(workflow())
    whole = [len(text) > 42_000 for text in server.requests[-1].tool_results]
    assert whole == [True, True, True, True, False, False, True]
