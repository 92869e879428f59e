"""Deferred built-in tools: finding them, and calling them through CallTool."""

import re

from mewcode.base.events import ToolStarted
from support.cli import configure
from support.model_server import Call, ModelServer, Say

AGENT = "phases: [{id: work, agent: Work}]"


def search(query):
    return Say(calls=[Call("ToolSearch", {"query": query})])


def call(name, arguments=None):
    return Call("CallTool", {"name": name, "arguments": arguments or {}})


async def test_a_deferred_tool_is_found_and_called_under_its_real_name(engine, serve):
    server = serve(search("list schedules"), Say(calls=[call("CronList")]), Say("Done"))
    assert (await engine.run(AGENT)).last_text == "Done"
    first, _, last = server.requests
    assert "CronList" not in first.tools and {"ToolSearch", "CallTool"} <= set(first.tools)
    assert "CronList" in first.system
    assert (first.tools, first.system) == (last.tools, last.system)
    assert server.requests[1].tool_results[-1].startswith("Run these with CallTool.\n\n## CronList\n")
    assert last.tool_results[-1] == "This project has no schedules."
    started = [event.tool for event in engine.events if isinstance(event, ToolStarted)]
    decided = [record.data["tool"] for record in (await engine.history()).under("", "decision")]
    assert started == decided == ["ToolSearch", "CronList"]


async def test_a_rule_on_the_real_name_holds_through_call_tool(engine, serve):
    server = serve(Say(calls=[call("Bash", {"command": "touch made"})]), Say("Done"))
    await engine.run("phases: [{id: work, agent: Work, permissions: {mode: bypass, deny: [Bash]}}]")
    assert server.requests[-1].tool_results[0].startswith("Permission denied")
    assert not (engine.project.path / "made").exists()


async def test_faulty_calls_each_get_their_remedy(engine, serve):
    calls = [
        Call("CallTool", {"name": "CronList", "arguments": "{}"}),
        Call("CallTool", {"name": "CronList", "arguments": None}),
        Call("CallTool", {"name": "CronDelete", "schedule": "nightly"}),
        Call("CallTool", "[]"),
        call("CallTool", {"name": "CronList"}),
        call("CronLst"),
        call("CronDelete"),
    ]
    server = serve(Say(calls=calls), Say("Done"), protocol="chat")
    await engine.run(AGENT)
    as_text, as_null, *misshapen, misspelt, lacking = server.requests[-1].tool_results
    assert as_text == as_null == "This project has no schedules."
    assert [text.startswith("Error: CallTool was not run. Give it") for text in misshapen] == [True] * 3
    assert "Did you mean 'CronList'?" in misspelt
    assert "name: Field required" in lacking and '"required":["name"]' in lacking


async def test_a_search_by_names_or_without_a_match(engine, serve):
    server = serve(search("select:CronDelete, CronCreate"), search("zebra"), Say("Done"))
    await engine.run(AGENT)
    named, unmatched = server.requests[-1].tool_results
    assert re.findall("^## (.*)", named, re.MULTILINE) == ["CronDelete", "CronCreate"]
    assert unmatched.startswith("No tool matches.") and "CronList" in unmatched


async def test_a_phase_that_lists_its_tools_gets_those_and_no_others(engine, serve):
    server = serve(Say(calls=[call("CronDelete", {"name": "x"})]), Say("Done"))
    await engine.run("phases: [{id: work, agent: Work, tools: [CronList]}]")
    assert server.requests[0].tools == ["CronList"] and "More tools" not in server.requests[0].system
    assert "not available" in server.requests[-1].tool_results[0]


async def test_a_later_phase_of_a_conversation_learns_what_it_can_find_once(engine, serve):
    server = serve(Say("One"), Say("Two"), Say("Three"))
    await engine.run(
        """
        defaults: {conversation: main}
        phases:
          - {id: narrow, agent: One, tools: [ReadFile]}
          - {id: wide, agent: Two}
          - {id: again, agent: Three}
        """
    )
    assert "ToolSearch" in server.requests[0].tools
    assert ["CronList" in each.last_text for each in server.requests] == [False, True, False]


async def test_found_tools_survive_compaction(engine, project):
    for number in range(12):
        project.write(f"{number}.txt", f"line of file {number}\n" * 500)
    reads = [Say(calls=[Call("ReadFile", {"file_path": f"{number}.txt"})]) for number in range(12)]
    turns = iter([search("CronCreate"), *reads, Say("Done")])
    with ModelServer(
        "anthropic", lambda request: next(turns) if request.tools else Say("A summary")
    ) as server:
        configure(providers=[server.provider(context_window=32_000)])
        assert (await engine.run(AGENT)).last_text == "Done"
    last = server.requests[-1]
    assert server.rejections == [] and "A summary" in str(last.body)
    assert not any("usd_per_day" in text for text in last.tool_results)
    assert str(last.body).count("usd_per_day") == str(server.requests[1].body).count("usd_per_day") > 0


async def test_a_search_for_a_declared_tool_says_that_it_is_at_hand(engine, serve):
    server = serve(search("ReadFile"), search("select:Grep,CronList"), search("glob"), Say("Done"))
    await engine.run(AGENT)
    alone, mixed, loose = server.requests[-1].tool_results
    assert alone == "You already have ReadFile. Call that directly, not through CallTool."
    assert re.findall("^## (.*)", mixed, re.MULTILINE) == ["CronList"] and "already have Grep." in mixed
    assert "already have Glob." in loose
