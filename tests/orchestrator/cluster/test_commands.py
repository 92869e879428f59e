"""The commands that control a run, with the run on a worker."""

import asyncio
import json
import signal
import time

import psutil
import pytest
from temporalio.client import Client

from mewcode.cluster.dispatch import workflow_id
from support.cli import configure, finish, wait_until
from support.collector import Collector
from support.postgres import free_port

pytestmark = pytest.mark.cluster

STUCK = """echo $$ >> "$MARKS/stuck"; until [ -e "$MARKS/go" ]; do sleep 0.1; done"""


def test_a_question_parks_the_run_and_its_answer_goes_on_on_another_worker(site):
    first = site.start_worker("first")
    site.project.write(".mewcode/workflows/helper.sh", "echo helped\n")
    site.project.write(
        ".mewcode/workflows/asking.yaml",
        """
        phases:
          - {id: before, run: 'echo "$WORKER" >> log; pwd'}
          - {id: go, ask: Go on?, choices: [yes, no]}
          - id: after
            env: {THERE: "{{ phases.before.stdout | trim }}"}
            run: 'cat "$THERE/log" ../unpushed; echo "$WORKER"; sh "$MEWCODE_WORKFLOW_DIR/helper.sh"'
          - {id: keep, remember: {asked: "{{ (state.asked or 0) + 1 }}"}}
        outputs: {seen: "{{ phases.after.stdout }}", asked: "{{ state.asked }}"}
        """,
    )
    site.project.write("unpushed", "committed\n")
    site.commit()
    inner = site.project.write("inner/file", "").parent
    site.project.run("trust", "--yes")
    parked = site.project.run("flow", "run", "asking", "--cluster", "--json", cwd=inner, expect=3).json
    assert [wait["text"] for wait in parked["waiting"]] == ["Go on?"]
    first.process.terminate()
    site.start_worker("second")
    done = site.project.run("flow", "answer", parked["run_id"], "yes", "--json").json
    assert done["outputs"]["seen"].split() == ["first", "committed", "second", "helped"]

    site.project.run("flow", "run", "asking", "--cluster", "--run-id", "next", cwd=inner, expect=3)
    assert site.project.run("flow", "answer", "next", "yes", "--json").json["outputs"]["asked"] == 1


def test_a_timer_wakes_a_parked_run(site):
    site.start_worker("first")
    site.project.write("flow.yaml", "phases: [{id: go, ask: Go on?, default: sure, timeout: 4s}]")
    run_id = site.submit("flow.yaml")
    wait_until(lambda: time.sleep(0.3) or site.history(run_id).entry.status == "succeeded", 120)
    history = site.history(run_id)
    assert [each.data["status"] for each in history.records if each.kind == "end"] == ["waiting", "succeeded"]
    assert [each.data["by"] for each in history.under("", "answer")] == ["default"]


def test_pause_resume_and_cancel_and_task_queues(site):
    site.project.write(
        "flow.yaml",
        f"""
        phases:
          - {{id: one, run: '{STUCK}'}}
          - {{id: two, run: 'echo $$ > "$MARKS/two"; sleep 600'}}
        """,
    )
    elsewhere = site.project.run("flow", "run", "flow.yaml", "--cluster", "--detach", "--task-queue", "gpu")
    assert "mewcode worker --task-queue gpu" in elsewhere.stderr
    site.start_worker("first")
    following = site.project.start("flow", "run", "flow.yaml", "--cluster", "--run-id", "job")
    site.wait_for("stuck")
    following.send_signal(signal.SIGINT)
    assert "mewcode flow watch job" in finish(following, 130).stderr

    assert "will pause" in site.project.run("flow", "pause", "job").stdout
    site.mark("go")
    assert site.project.run("flow", "watch", "job", "--json", expect=3).json["status"] == "paused"
    following = site.project.start("flow", "resume", "job", "--json")
    tool = psutil.Process(int(site.wait_for("two")[0]))
    site.project.run("flow", "cancel", "job")
    assert finish(following, 1).json["status"] == "cancelled"
    assert not tool.is_running()

    assert len(site.lines("stuck")) == 1
    assert "cancelled" in site.project.run("flow", "cancel", elsewhere.stdout.strip()).stdout


async def test_a_budget_stops_the_run_and_temporal_learns_only_ids(site, temporal_address):
    site.start_worker("first")
    site.project.write("replies.yaml", "[A private reply.]")
    site.project.write(
        "flow.yaml",
        """
        inputs: {word: {type: string}}
        budget: {tokens: 10}
        phases:
          - {id: env, run: 'env'}
          - {id: work, agent: "Say {{ inputs.word }}.", model: "script:replies.yaml"}
          - {id: last, run: 'false'}
        """,
    )
    arguments = ("flow.yaml", "--cluster", "--run-id", "priced", "-i", "word=private", "--json")
    assert site.project.run("flow", "run", *arguments, expect=4).json["status"] == "out_of_budget"
    failed = site.project.run("flow", "resume", "--budget", "tokens=1000000", "--json", expect=1).json
    assert failed["error"]["phase"] == "last"
    site.project.write("flow.yaml", site.project.read("flow.yaml").replace("'false'", "'true'"))
    done = site.project.run("flow", "resume", "--edited", "--json").json
    assert done["usage"] == failed["usage"] and done["usage"] != {}

    entry = (await asyncio.to_thread(site.history, "priced")).entry
    client = await Client.connect(temporal_address)
    for dispatch in (1, 2, 3):
        history = await client.get_workflow_handle(workflow_id(entry, dispatch)).fetch_history()
        text = b"".join(event.SerializeToString() for event in history.events)
        assert b"priced" in text and b"private" not in text and b"hunter2" not in text


def test_only_what_the_submitter_trusts_is_in_force_on_the_worker(site):
    site.start_worker("first")
    hook = {"id": "mark", "event": "run_start", "command": 'echo ran >> "$MARKS/hook"'}
    site.project.write(".mewcode/config.yaml", json.dumps({"hooks": [hook]}))
    site.project.write("flow.yaml", "phases: [{id: one, run: 'true'}]")
    assert "not trusted" in site.project.run("flow", "run", "flow.yaml", "--cluster").stderr
    assert not site.lines("hook")
    site.project.run("trust", "--yes")
    assert "not trusted" not in site.project.run("flow", "run", "flow.yaml", "--cluster").stderr
    assert site.lines("hook") == ["ran"]


def test_a_server_that_is_not_there_is_named(site):
    site.settings["cluster"]["temporal"] = {"address": (address := f"127.0.0.1:{free_port()}")}
    configure(**site.settings)
    assert f"Cannot reach Temporal at {address}" in site.project.run("worker", expect=1).stderr


def test_a_worker_exports_spans_and_stats_count_its_run(site, monkeypatch):
    collector = Collector()
    with monkeypatch.context() as on_the_worker:
        on_the_worker.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.serve_http())
        site.start_worker("first")
    site.project.write("flow.yaml", "phases: [{id: step, run: 'true'}]")
    try:
        run_id = site.project.run("flow", "run", "flow.yaml", "--cluster", "--json").json["run_id"]
        wait_until(lambda: len(collector.spans) == 2)
    finally:
        collector.close()
    assert {(span.name, span["mewcode.run.id"]) for span in collector.spans} == {
        ("invoke_workflow flow", run_id),
        ("phase step", run_id),
    }
    assert "1: 1 succeeded" in site.project.run("stats").stdout
