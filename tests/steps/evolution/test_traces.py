import sqlite3
import time

import pytest

from mewcode.base import paths
from mewcode.journal.sqlite import SqliteStore
from mewcode_steps.evolution import traces as module
from mewcode_steps.evolution.traces import read_traces
from support.evolution import ERROR, JOB, Evolving, writes

DAY = 86400


async def traces_of(project):
    store = SqliteStore(paths.home())
    try:
        return await read_traces(store, str(project.path.resolve()))
    finally:
        await store.close()


async def test_a_trace_has_the_outcome_errors_tools_turns_and_tokens(engine):
    evolving = Evolving(engine, in_git=False)
    missing = {"calls": [{"ReadFile": {"file_path": "missing.txt"}}]}
    evolving.script({"phase": "work", "turns": [missing, writes("guess.txt"), "Done."]})
    failed = await evolving.fail(["job-1"])
    await engine.run("phases: [{id: a, run: 'true'}]")
    await evolving.cycle()

    (trace,) = await traces_of(engine.project)
    assert (trace.id, trace.outcome, trace.error["phase"]) == ("job-1", "failed", "check")
    assert (trace.turns, trace.tools) == (3, {"ReadFile": 1, "WriteFile": 1})
    assert trace.tokens == failed.usage.tokens
    assert trace.errors[0].startswith("ReadFile: Error") and ERROR in trace.errors[1]
    assert trace.tasks[0].prompt.startswith("Write the answer down.")


async def test_each_reply_of_a_chat_is_a_trace(engine):
    chat = "{name: chat, budget: {tokens: 1M}, phases: [{id: a, agent: One}, {id: b, agent: Two}]}"
    await engine.run(chat, run_id="talk", model=engine.script(["Yes."]))
    assert [(each.id, each.outcome) for each in await traces_of(engine.project)] == [
        ("talk:a", "succeeded"),
        ("talk:b", "succeeded"),
    ]


async def test_a_trace_counts_for_90_days(engine, monkeypatch):
    await Evolving(engine, in_git=False).fail(["job-1"])
    now = time.time()
    for days, count in ((89, 1), (91, 0)):
        monkeypatch.setattr(module.time, "time", lambda days=days: now + days * DAY)
        assert len(await traces_of(engine.project)) == count


@pytest.mark.exhaustive
async def test_gc_keeps_traces_for_90_days(engine):
    evolving = Evolving(engine, in_git=False)
    engine.project.write("answer.txt", "42\n")
    for days in (40, 100):
        await engine.run(JOB, run_id=f"aged-{days}", model=evolving.model)
        (engine.project.path / "guess.txt").unlink()
        database = sqlite3.connect(paths.home() / "journal.db")
        with database:
            database.execute(
                "UPDATE runs SET updated = updated - ? WHERE id = ?", (days * DAY, f"aged-{days}")
            )
        database.close()
    done = engine.project.run("gc", "--json").json
    assert done["removed"] == ["aged-100"]
    assert "90 days" in done["kept"]["aged-40"]
