"""A model that works for as long as it is told to, and checks on what it was sent."""

import json
import re

from support.model_server import Call, Say

HEADING = "The earlier part of this conversation was replaced"


def is_summary(request):
    return "hand-over notes" in request.system


def is_critic(request):
    return "has finished its task" in request.system


def own(server):
    """The agent's requests, without those of side calls."""
    return [each for each in server.requests if not (is_summary(each) or is_critic(each))]


def summaries(server):
    return [each for each in server.requests if is_summary(each)]


def text_of(request):
    return json.dumps(request.body, ensure_ascii=False)


def last_step(request):
    """Read from the request, as a model would: a lost message shows as repeated work."""
    return max(map(int, re.findall(r"Step (\d+)\.", text_of(request))), default=0)


def write_files(project, count=12, lines=60, word="value"):
    for number in range(count):
        project.write(
            f"f{number}.txt", "".join(f"{word} {number} {line} = {word}s\n" for line in range(lines))
        )


def read(number):
    return Call("ReadFile", {"file_path": f"f{number}.txt"})


def worker(steps, calls=lambda step: [read(step % 12)], summary=lambda request: Say("THE NOTES"), **say):
    def respond(request):
        if is_summary(request):
            return summary(request)
        step = last_step(request) + 1
        return Say(f"Step {step}.", calls(step), **say) if step <= steps else Say("Finished.", **say)

    return respond


def units(server, request):
    """Tools, system prompt and blocks, as the server's cache sees them."""
    return [unit.digest for unit in server.format.read(request.body, request.headers).units]


def breaks(server):
    """The requests that do not begin with the whole of the one before."""
    requests = own(server)
    sent = [units(server, each) for each in requests]
    return [requests[n] for n in range(1, len(sent)) if sent[n][: len(sent[n - 1])] != sent[n - 1]]


def notices(outcome, start):
    return [each.message for each in outcome.notices if each.message.startswith(start)]
