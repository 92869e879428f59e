"""Phases that continue one conversation."""

import pytest

from support.model_server import Call, HttpError, Say, Stall

PLAN_THEN_EXECUTE = """
defaults: {conversation: main}
phases:
  - {id: think, plan: Plan it}
  - {id: act, execute: Do it, %s}
"""
READ = Say(calls=[Call("ReadFile", {"file_path": "a.txt"})])
EDIT = Say(calls=[Call("EditFile", {"file_path": "a.txt", "old_string": "old", "new_string": "new"})])


async def test_execute_continues_the_plan_s_conversation_across_a_resume(engine, serve):
    engine.project.write("a.txt", "old\n")
    server = serve(READ, Say("The plan"), Stall(), EDIT, Say("Done"))
    stopped = await engine.interrupt_when(lambda: server.requests[2:], engine.run(PLAN_THEN_EXECUTE % ""))
    assert stopped.status == "interrupted"
    assert (await engine.resume()).last_text == "Done"
    assert engine.project.read("a.txt") == "new\n"
    assert [request.turn for request in server.requests] == [1, 2, 3, 3, 4]
    assert server.requests[2].body == server.requests[3].body
    assert server.requests[0].tools == server.requests[-1].tools
    assert server.requests[-1].reasoning == 3


async def test_a_retry_starts_from_where_the_earlier_phase_ended(engine, serve):
    server = serve(Say("The plan"), Say(calls=[Call("ListDir")]), HttpError(400), Say("Done"))
    assert (await engine.run(PLAN_THEN_EXECUTE % "retry: {max: 1, delay: 0}")).last_text == "Done"
    assert [request.turn for request in server.requests] == [1, 2, 3, 2, 3]
    assert server.requests[1].body == server.requests[3].body


@pytest.mark.exhaustive
async def test_calls_cut_off_by_a_timeout_still_get_their_results(engine, serve):
    commands = ["echo first", "sleep 60", "touch never"]
    warm = Say("Ready")
    server = serve(warm, Say(calls=[Call("Bash", {"command": each}) for each in commands]), Say("Done"))
    outcome = await engine.run(
        """
        defaults: {conversation: main, permissions: {mode: bypass}}
        phases:
          - {id: connect, agent: Hello}
          - {id: slow, agent: Work, timeout: 2s, allow_failure: true}
          - {id: after, agent: What happened?}
        """
    )
    assert outcome.last_text == "Done"
    finished, cut, waiting = server.requests[-1].tool_results
    assert ("first" in finished, "interrupted" in cut, "not run" in waiting) == (True, True, True)
    assert not (engine.project.path / "never").exists()
