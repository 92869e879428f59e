import asyncio
import json
import os
import socket
import sys
from dataclasses import replace

import pytest

from mewcode.base.events import Notice
from mewcode.engine.fork import copy_run
from mewcode.engine.launch import Launch
from mewcode.engine.resume import Resume
from mewcode.engine.run import Can
from mewcode.engine.start import start_run
from mewcode.spec.loader import load_workflow
from mewcode_steps.features.telemetry.variables import CAPTURE, wanted_export
from mewcode_steps.reports.tally import tally
from support.cli import configure
from support.collector import Collector
from support.model_server import HttpError, ModelServer, Say, in_order

CHAT = "chat a scripted model"
OUTER = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
KEY = 'sk-test-"quoted"-0123456789'


def flow(*phases):
    return json.dumps({"name": "job", "budget": {"tokens": "10M"}, "phases": phases})


def calls(*tools):
    return {"calls": list(tools)}


READ = {"ReadFile": {"file_path": "notes.txt"}}
ECHO = flow({"id": "one", "run": "true"})


@pytest.fixture
def collector(monkeypatch, project):
    project.write("notes.txt", f"PRIVATE result {KEY}")
    collector = Collector()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.serve_http())
    monkeypatch.setenv("OTEL_BSP_EXPORT_TIMEOUT", "60000")
    yield collector
    collector.close()


def warnings(engine):
    return [each.message for each in engine.events if isinstance(each, Notice) and each.level == "warning"]


async def test_branches_and_sub_agents_nest_where_they_belong(engine, collector):
    child = {"Agent": {"description": "Look", "prompt": "Look.", "subagent_type": "explore"}}
    replies = [
        {"phase": "~agent", "turns": [calls(READ), "Seen."]},
        {"phase": "left", "turns": [calls(READ, READ) | {"delay": 0.02}, "Done."]},
        {"phase": "right", "turns": [calls(child), "Done."]},
    ]
    branches = [
        {"id": "left", "agent": "Go."},
        {"id": "right", "agent": "Go.", "tools": ["ReadFile", "Agent"]},
    ]
    model = engine.script({"price": {"input": 3, "output": 15}, "replies": replies})
    outcome = await engine.run(flow({"id": "both", "parallel": branches}), model=model)

    assert outcome.status == "succeeded", outcome.error
    both = "invoke_workflow job > phase both"
    left, right = (f"{both} > phase {side} > invoke_agent {side}" for side in ("left", "right"))
    explore = f"{right} > execute_tool Agent > invoke_agent explore"
    assert collector.tree() == sorted(
        [
            *["invoke_workflow job", both, f"{both} > phase left", f"{both} > phase right", left, right],
            *[f"{left} > {CHAT}", f"{left} > execute_tool ReadFile", f"{right} > {CHAT}"] * 2,
            *[f"{right} > execute_tool Agent", explore, f"{explore} > execute_tool ReadFile"],
            *[f"{explore} > {CHAT}"] * 2,
        ]
    )
    chats = collector.named(CHAT)
    assert sum(span["gen_ai.usage.input_tokens"] for span in chats) == outcome.usage.input_tokens
    assert sum(span["mewcode.cost.usd"] for span in chats) == pytest.approx(outcome.usage.usd)
    assert {(span.raw.kind, span["gen_ai.provider.name"]) for span in chats} == {(3, "script")}
    assert {span.resource["service.name"] for span in collector.spans} == {"mewcode"}
    assert warnings(engine) == []


async def test_each_attempt_of_a_retried_agent_is_below_its_phase(engine, collector):
    replies = [{"attempt": 1, "turns": [calls(READ)]}, {"turns": ["Done."]}]
    phase = {"id": "work", "agent": "Go.", "max_turns": 1, "retry": 1}
    await engine.run(flow(phase), model=engine.script({"replies": replies}))
    agents = collector.named("invoke_agent work")
    assert [span.attributes.get("error.type") for span in agents] == ["max_turns", None]
    assert {span.parent for span in agents} == {collector.named("phase work")[0].id}


async def test_a_resumed_run_joins_its_trace_and_repeats_no_span(engine, collector, monkeypatch):
    turns = [calls(READ), calls({"WriteFile": {"file_path": "new.txt", "content": "x"}}), "Done."]
    work = {"id": "work", "agent": "Go.", "permissions": {"mode": "default", "on_ask": "park"}}
    await engine.run(flow({"id": "first", "run": "true"}, work), model=engine.script(turns))
    [first] = collector.named("invoke_workflow job")
    assert (first["mewcode.status"], any(span.failed for span in collector.spans)) == ("waiting", False)

    collector.spans.clear()
    monkeypatch.setenv("TRACEPARENT", OUTER)
    assert (await engine.answer("yes")).status == "succeeded"
    assert [span.name for span in collector.spans] == [
        *["execute_tool WriteFile", CHAT, "invoke_agent work", "phase work", "invoke_workflow job"]
    ]
    second = collector.spans[-1]
    assert (second.trace, second.parent, second["mewcode.run.resumed"]) == (first.trace, first.id, True)
    assert [link.trace_id.hex() for link in second.raw.links] == [OUTER.split("-")[1]]


async def leaky_run(engine):
    configure(providers=[{"name": "unused", "protocol": "openai", "model": "m", "api_key": KEY}])
    missing = {"ReadFile": {"file_path": "PRIVATE-missing.txt"}}
    turns = [calls(READ, missing, {"PRIVATE_tool": {"key": KEY}}), "PRIVATE reply"]
    phases = [
        {"id": "work", "agent": "PRIVATE prompt"},
        {"id": "end", "fail": "PRIVATE {{ phases.work.text }}"},
    ]
    assert (await engine.run(flow(*phases), model=engine.script(turns))).status == "failed"


async def test_no_text_leaves_even_in_errors(engine, collector):
    await leaky_run(engine)
    assert b"PRIVATE" not in collector.bytes
    assert {span.name: span["error.type"] for span in collector.spans if span.failed} == {
        "execute_tool ReadFile": "tool_error",
        "execute_tool unknown": "tool_error",
        "phase end": "fail",
        "invoke_workflow job": "fail",
    }


async def test_text_is_sent_when_asked_for_but_never_a_secret(engine, collector, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    await leaky_run(engine)
    last = collector.named(CHAT)[-1]
    messages = json.loads(last["gen_ai.input.messages"])
    assert [each["role"] for each in messages] == ["user", "assistant", "tool"]
    assert messages[1]["parts"][0]["arguments"] == {"file_path": "notes.txt"}
    assert json.loads(last["gen_ai.output.messages"])[0]["parts"] == [
        {"type": "text", "content": "PRIVATE reply"}
    ]
    assert any(
        "PRIVATE result" in span["gen_ai.tool.call.result"]
        for span in collector.named("execute_tool ReadFile")
    )
    assert collector.named("phase end")[0].raw.status.message == "PRIVATE PRIVATE reply"
    assert b"0123456789" not in collector.bytes


async def test_the_standard_variables(engine, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20collector-0123456789")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "nightly")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=core")
    monkeypatch.setenv("TRACEPARENT", OUTER)
    await engine.run(flow({"id": "one", "run": 'echo "<$OTEL_EXPORTER_OTLP_HEADERS>" collector-0123456789'}))
    root = collector.spans[-1]
    assert [root.trace, root.parent] == OUTER.split("-")[1:3]
    assert (root.resource["service.name"], root.resource["team"]) == ("nightly", "core")
    assert collector.headers[0]["authorization"] == "Bearer collector-0123456789"
    assert (await engine.result("one"))["text"].startswith("<> [REDACTED:")


@pytest.mark.parametrize(
    "name, value, said",
    [
        ("OTEL_SDK_DISABLED", "TRUE", None),
        ("OTEL_TRACES_EXPORTER", "none", None),
        ("OTEL_TRACES_SAMPLER", "always_off", None),
        ("TRACEPARENT", OUTER[:-1] + "0", None),
        ("OTEL_TRACES_EXPORTER", "zipkin", "by OTLP only"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json", "Use http/protobuf or grpc"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "none", "sent"),
        ("TRACEPARENT", "nonsense", "sent"),
    ],
)
async def test_what_switches_it_off(engine, collector, monkeypatch, name, value, said):
    monkeypatch.setenv(name, value)
    assert (await engine.run(ECHO)).status == "succeeded"
    assert bool(collector.spans) == (said == "sent")
    assert [said in each for each in warnings(engine)] == ([] if said in (None, "sent") else [True])


def test_nothing_is_wanted_without_a_variable():
    assert wanted_export() is None


async def test_a_missing_extra_is_named(engine, collector, monkeypatch):
    monkeypatch.delitem(sys.modules, "mewcode_steps.features.telemetry.spans", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    assert (await engine.run(ECHO)).status == "succeeded"
    assert ["pip install '.[otel]'" in each for each in warnings(engine)] == [True]


async def test_a_collector_that_never_answers_is_left_behind(engine, collector, monkeypatch):
    collector.answering.clear()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600")
    monkeypatch.setenv("OTEL_BSP_EXPORT_TIMEOUT", "50")
    assert (await engine.run(ECHO)).status == "succeeded"
    assert [each.partition(".")[0] for each in warnings(engine)] == [
        "2 of 2 spans did not reach the collector"
    ]


@pytest.mark.exhaustive
def test_grpc_from_the_command(project):
    collector = Collector()
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.serve_grpc(),
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=core",
        "OTEL_BSP_EXPORT_TIMEOUT": "60000",
        "OTEL_BSP_SCHEDULE_DELAY": "1",
    }
    project.write("job.yaml", flow(*({"id": name, "run": "sleep 0.1"} for name in "abc")))
    try:
        done = project.run("flow", "run", "job.yaml", env=os.environ | variables)
    finally:
        collector.close()
    assert collector.tree() == ["invoke_workflow job", *(f"invoke_workflow job > phase {n}" for n in "abc")]
    assert collector.headers[0]["x-team"] == "core"
    assert "grpc" not in done.stderr.lower()


@pytest.mark.exhaustive
def test_nothing_is_imported_without_a_variable(project):
    project.write("job.yaml", ECHO)
    imports = project.run("flow", "run", "job.yaml", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "telemetry.variables" in imports
    assert "opentelemetry" not in imports


async def test_a_collector_that_refuses_is_not_waited_for(engine, monkeypatch):
    monkeypatch.setattr("mewcode_steps.features.telemetry.spans.GRACE_SECONDS", 3600)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        async with asyncio.timeout(25):
            assert (await engine.run(ECHO)).status == "succeeded"
    assert len(warnings(engine)) == 1


async def test_a_copy_has_a_trace_of_its_own_that_links_back(engine, collector):
    source = await engine.run(ECHO)
    await engine.session(lambda host: copy_run(source.run_id, Resume(), host, engine.interrupt))
    original, copy = collector.named("invoke_workflow job")
    assert (copy.trace != original.trace, copy.parent) == (True, "")
    assert [link.span_id.hex() for link in copy.raw.links] == [original.id]
    assert len(collector.named("phase one")) == 1


async def test_an_interrupt_ends_every_span(engine, collector, project):
    work = flow({"id": "one", "run": "touch begun; sleep 600"})
    await engine.interrupt_when((project.path / "begun").exists, engine.run(work))
    assert [(span["mewcode.status"], span.failed) for span in collector.spans] == [("interrupted", False)] * 2


@pytest.mark.exhaustive
async def test_a_failed_request_has_a_span_and_is_counted(engine, collector, monkeypatch):
    monkeypatch.setattr("mewcode_steps.models.routing.failover.MAX_BACKOFF", 0.001)
    answers = in_order(HttpError(503, "PRIVATE outage"), Say("Done"))
    with ModelServer("chat", answers) as server:
        provider = server.provider(name="local", price=None)
        configure(providers=[provider])
        outcome = await engine.run(flow({"id": "work", "agent": "Go."}))

    failed, answered = collector.named(f"chat {provider['model']}")
    assert (failed["error.type"], failed["gen_ai.usage.input_tokens"]) == ("503", 0)
    assert (answered["gen_ai.provider.name"], answered["server.address"]) == ("openai", "127.0.0.1")
    assert answered["gen_ai.usage.input_tokens"] == server.usage.input_tokens
    assert answered["gen_ai.response.time_to_first_chunk"] > 0
    assert ("mewcode.cost.usd" in answered.attributes) == (not outcome.usage.unpriced_tokens)
    assert b"PRIVATE" not in collector.bytes
    [counted] = [each.amounts for each in tally((await engine.history()).records).slices if each.model]
    assert (counted["calls"], counted["failed_calls"]) == (2, 1)


async def test_a_rehearsal_exports_nothing(engine, collector, project):
    """`flow test` and evolution's trials both give their host a stand-in."""

    async def stand_in(phase, context):
        return {}

    launch = Launch(load_workflow(project.write("flow.yaml", ECHO)), project.path)
    done = await engine.session(
        lambda host: start_run(launch, replace(host, stand_in=stand_in, can=Can.NOTHING), engine.interrupt)
    )
    assert (done.status, collector.spans) == ("succeeded", [])
    await engine.run(ECHO)
    assert collector.spans
