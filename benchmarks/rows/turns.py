"""Own time per agent turn, and what the conversation leaves on disk."""

import json
import random
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from statistics import mean
from sys import executable

import peers
import wire
from harness import CLIENTS, Case, bytes_under, require
from results import Comparison
from server import BUDGET, Server

SHORT, LONG = 200, 500
PROMPT, ANSWER = "Read every file.", "I have read them all."
OURS = {"messages": "MewCode", "responses": "MewCode on Responses"}
BARE = "Bare SDK"
# The wire format, and the client with its arguments.
FRAMEWORKS = {
    "pydantic-ai": ("messages", "pydantic_ai_turns.py"),
    "openai-agents": ("responses", "openai_agents_turns.py"),
    "LangGraph": ("messages", "langgraph_turns.py", "plain"),
    "LangGraph with DeltaChannel": ("messages", "langgraph_turns.py", "delta"),
}


@cache
def file_lines(number):
    """2 KB of words in random order, which compress no better than source code does."""
    chance, words = random.Random(number), _words()
    return [f"{number}.{line} {' '.join(chance.choices(words, k=20))}"[:62] + ";" for line in range(32)]


@cache
def _words():
    chance = random.Random(0)
    return ["".join(chance.choices("etaoinshrdlucmfwyp", k=chance.randint(3, 9))) for _ in range(2000)]


def converse(bench, form, command, turns):
    """The first turn is extra, and not timed: it holds each client's lazy imports."""
    files = turns + 1
    reply = partial(wire.reply, form)
    replies = [
        reply(n, tool="ReadFile", arguments={"file_path": f"file{n}.txt"}, input_tokens=2000 + 600 * n)
        for n in range(files)
    ]
    waiting, answer = iter(replies), reply(files, text=ANSWER, input_tokens=2000 + 600 * files)
    with bench.place() as place, Server(form, lambda body: next(waiting, answer)) as server:
        for number in range(files):
            Path(place.project, f"file{number}.txt").write_text("\n".join(file_lines(number)) + "\n")
        done = place.run(*command(place, server, files))
        stored = bytes_under(place.home) - bytes_under(place.home / "cache")
    require(ANSWER in done.stdout, f"The model's answer was not printed:\n{done.stdout}")
    require(len(server.exchanges) == files + 1, f"{len(server.exchanges)} of {files + 1} requests arrived.")
    request = json.loads(server.last_request)
    require(request.get("stream"), "The client did not stream.")
    texts = wire.tool_results(form, request)
    whole = sum(all(line in text for line in file_lines(number)) for number, text in enumerate(texts))
    require(whole == files, f"The last request holds {whole} of the {files} files.")
    seconds = [after.arrived - before.left for before, after in pairwise(server.exchanges[1:])]
    short = seconds[: bench.size(SHORT)]
    return {
        "short": mean(short),
        "long": mean(seconds),
        "seconds": sum(seconds),
        "memory": done.memory,
        "stored": stored,
        "history": sum(len(text.encode()) for text in texts),
    }


def mewcode(place, server, files):
    place.configure(server.provider)
    return place.flow({"budget": BUDGET, "phases": [{"id": "read", "agent": PROMPT, "max_turns": files + 1}]})


def client(python, script, *arguments):
    def command(place, server, files):
        return [python, CLIENTS / script, server.url, wire.MODELS[server.form], PROMPT, *arguments]

    return command


def cases(bench):
    short, long, talk = bench.size(SHORT), bench.size(LONG), partial(partial, converse, bench)
    bare = client(executable, "bare_turns.py")
    return [
        *(Case(name, talk(form, mewcode, long)) for form, name in OURS.items()),
        Case(BARE, talk("messages", bare, long)),
        *(
            Case(name, talk(form, client(peers.PYTHON, *script), long), peer=peers.install, once=True)
            for name, (form, *script) in FRAMEWORKS.items()
        ),
        Case("MewCode, short", talk("messages", mewcode, short), large=True),
        Case("MewCode, large", talk("messages", mewcode, 10 * short), large=True),
        Case(f"{BARE}, large", talk("messages", bare, 10 * short), large=True),
    ]


class Turn:
    """One client's figures."""

    HEADINGS = ("Client", "Format", f"Per turn, {SHORT} turns", f"Per turn, {LONG} turns", "Memory", "Stored")
    holds = None

    def __init__(self, results, name, form):
        stored = results.figure(name, "stored", "B")
        figures = results.time(name, "short"), results.time(name, "long"), results.memory(name)
        kept = str(stored) if not stored or stored.median else "nothing"
        self.cells = (name.removesuffix(" on Responses"), form.title(), *map(str, figures), kept)


def lines(results):
    for length, turns in (("short", SHORT), ("long", LONG)):
        work = f"Own time per turn, {results.size(turns):,} turns"
        yield Comparison(
            work, results.time("MewCode", length), "the bare SDK", results.time(BARE, length), within=1.5
        )
    stored, history = (results.figure("MewCode", name, "B") for name in ("stored", "history"))
    yield Comparison(f"Stored after {results.size(LONG):,} turns", stored, "the history", history, within=2)

    forms = {name: form for form, name in OURS.items()} | {BARE: "messages"}
    for name, form in (forms | {name: form for name, (form, *_) in FRAMEWORKS.items()}).items():
        yield Turn(results, name, form)

    small, large = results.time(BARE, "short"), results.time(f"{BARE}, large", "long")
    limit = 10 * max(1, large.median / small.median) if small and large else 10
    work = f"{results.size(SHORT):,} to {10 * results.size(SHORT):,} turns"
    yield results.growth(work, "MewCode, short", "MewCode, large", limit=limit)
