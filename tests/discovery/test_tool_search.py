"""Deferred built-in tools: finding them, and calling them through CallTool."""

from mewcode.events import ToolStarted
from support.model_server import Call, Say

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
