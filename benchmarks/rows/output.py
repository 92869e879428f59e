"""A command that prints far more than fits in memory, as a phase and as an agent's tool call."""

import json
from functools import partial

import wire
from harness import Case, require, sizes
from results import Comparison
from server import BUDGET, Server

MEGABYTES = 1000
ENDING = "printed-it-all"


def write_script(place, megabytes):
    """The last words come only if everything before them was read."""
    flood = f"head -c {megabytes * 10**6} < <(yes 'A line of a log, of about the usual length for one.')"
    (place.project / "flood.sh").write_text(f"{flood} && echo {ENDING}\n")


def as_phase(bench, megabytes):
    outputs = {"end": "{{ phases.flood.text[-40:] }}"}
    workflow = {"phases": [{"id": "flood", "run": "bash flood.sh"}], "outputs": outputs}
    with bench.place() as place:
        write_script(place, megabytes)
        done = place.run(*place.flow(workflow, "--json"))
    found = json.loads(done.stdout)["outputs"]
    require(found["end"].endswith(ENDING), f"The output's end is missing: {found}")
    return done.cost


def as_tool(bench, megabytes):
    calls = iter([wire.reply("messages", 0, tool="Bash", arguments={"command": "bash flood.sh"})])
    phase = {"id": "flood", "agent": "Run the script.", "permissions": {"allow": ["Bash(bash flood.sh)"]}}
    answer = wire.reply("messages", 1, text="It printed a lot.")
    with bench.place() as place, Server("messages", lambda body: next(calls, answer)) as server:
        write_script(place, megabytes)
        place.configure(server.provider)
        done = place.run(*place.flow({"budget": BUDGET, "phases": [phase]}))
    seen = "".join(wire.tool_results("messages", json.loads(server.last_request)))
    require(ENDING in seen, f"The model did not get the output's end: {seen[-500:]}")
    return done.cost


def cases(bench):
    megabytes = bench.size(MEGABYTES)
    return [
        Case("MewCode", partial(as_phase, bench, megabytes), once=True),
        Case("MewCode, tool", partial(as_tool, bench, megabytes), once=True),
        *sizes(partial(as_phase, bench), megabytes),
    ]


def lines(results):
    gigabytes = results.size(MEGABYTES) / 1000
    for what, case in (("a `run` phase", "MewCode"), ("a `Bash` call", "MewCode, tool")):
        yield Comparison(
            f"Peak memory, {what} that prints {gigabytes:g} GB", results.memory(case), limit=200e6
        )
    (small, large), names = results.step(MEGABYTES)
    yield results.growth(f"{small / 1000:g} to {large / 1000:g} GB printed", *names)
