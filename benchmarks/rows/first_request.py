"""From starting the command in a small repository until its first request has arrived."""

from functools import partial

import wire
from harness import Case, require
from results import Comparison, Figure
from server import BUDGET, Server

from rows.startup import importing

PROMPT, ANSWER = "Say hello.", "Hello there."
SDKS = {"messages": "anthropic", "responses": "openai"}


def first_request(place, form):
    with Server(form, lambda body: wire.reply(form, 0, text=ANSWER)) as server:
        place.configure(server.provider)
        done = place.run(*place.flow({"budget": BUDGET, "phases": [{"id": "greet", "agent": PROMPT}]}))
    require(len(server.exchanges) == 1 and PROMPT.encode() in server.last_request, "The prompt was not sent.")
    require(ANSWER in done.stdout, f"The model's answer was not printed:\n{done.stdout}")
    return {"seconds": server.exchanges[0].arrived - done.started, "memory": done.memory}


def cases(bench):
    place = bench.lasting_place()
    for number in range(20):
        (place.project / f"module{number}.py").write_text(f"NUMBER = {number}\n")
    place.commit_all()
    return [
        case
        for form, sdk in SDKS.items()
        for case in (
            Case(f"MewCode, {sdk}", partial(first_request, place, form)),
            Case(f"import {sdk}", partial(importing, place, sdk)),
        )
    ]


def lines(results):
    for sdk in SDKS.values():
        rounds = zip(results.time(f"import {sdk}").values, results.time("import openai").values, strict=False)
        allowed = Figure([own + openai / 2 for own, openai in rounds], "s")
        work, other = f"Start to first request, {sdk}", f"`import {sdk}` and half of `import openai`"
        yield Comparison(work, results.time(f"MewCode, {sdk}"), other, allowed, within=1)
