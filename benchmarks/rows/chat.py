"""A long chat, held through `--rpc` with memory learning as usual, and then continued."""

import json
import re
import subprocess
import time
from functools import partial

import wire
from harness import Case, Invalid, require
from results import Growth
from server import Server

TURNS = 200


def question(number):
    return f"Question <{number}>: what does this part of the program do?"


def response(number):
    return f"Answer <{number}>: it reads the input, checks it, and writes the result."


class Model:
    def __init__(self):
        self.last_turn = b""

    def __call__(self, body):
        # Memory's requests for lessons offer no file tools.
        if b'"ReadFile"' not in body:
            return wire.reply("messages", 0, text='{"memories": []}')
        self.last_turn = body
        number = int(re.match(rb"Question <(\d+)>", body[body.rindex(b"Question <") :])[1])
        return wire.reply("messages", number, text=response(number), input_tokens=2000 + 40 * number)


def ask(process, number):
    print(
        json.dumps({"type": "prompt", "id": number, "text": question(number)}), file=process.stdin, flush=True
    )
    for line in process.stdout:
        event = json.loads(line)
        require(event.get("level") not in ("warning", "error"), f"The chat complained: {line}")
        if event["type"] == "turn_end":
            return require(event["text"] == response(number), f"Turn {number} ended with: {line}")
    raise Invalid(f"The chat ended in turn {number}:\n{process.stderr.read()}")


def talk(bench, turns):
    """The first turn is extra, and not timed: it loads the SDK."""
    model = Model()
    with bench.place() as place, Server("messages", model) as server:
        place.configure(server.provider)
        command = place.mewcode("chat", "--rpc", "--budget", "usd=1000000,tokens=100000M")
        with place.start(*command, stdin=subprocess.PIPE) as process:
            ask(process, 0)
            started = time.monotonic()
            for number in range(1, turns + 1):
                ask(process, number)
            seconds = time.monotonic() - started
            memory = place.finish(process).memory
        again = place.run(*place.mewcode("--continue", "-p", question(turns + 1)))
    require(response(turns + 1) in again.stdout, f"The continued chat printed:\n{again.stdout}")
    answers = set(re.findall(rb"Answer <(\d+)>", model.last_turn))
    require(len(answers) == turns + 1, f"The last request holds {len(answers)} of {turns + 1} answers.")
    return {"seconds": seconds, "memory": memory, "again": again.seconds, "again memory": again.memory}


def cases(bench):
    turns = bench.size(TURNS)
    return [
        Case("MewCode", partial(talk, bench, turns), once=True),
        Case("MewCode, large", partial(talk, bench, 10 * turns), large=True),
    ]


def lines(results):
    names, turns = ("MewCode", "MewCode, large"), results.size(TURNS)
    yield results.growth(f"A chat of {turns:,} to {10 * turns:,} turns", *names)
    times = tuple(results.time(name, "again") for name in names)
    memories = tuple(results.figure(name, "again memory", "B") for name in names)
    yield Growth("One more turn of those chats with `--continue -p`", times, memories)
