"""Beside the terminal agents that people use: a turn, the start, and the first request's size."""

from functools import partial
from sys import executable

import peers
from harness import CLIENTS, Case
from results import Comparison

from rows.turns import file_lines

TURNS = 100
OURS = {"MewCode": ("read", "cat"), "MewCode on Responses": ("read",), "MewCode, no sandbox": ("cat",)}
THEIRS = {"pi": ("read", "cat"), "Claude Code": ("read", "cat"), "Codex": ("cat",)}


def work_through(bench, who, work):
    turns = bench.size(TURNS)
    with bench.place() as place:
        for number in range(turns + 1):
            (place.project / f"file{number}.txt").write_text("\n".join(file_lines(number)) + "\n")
        place.commit_all()
        place.environment["PATH"] = peers.AGENTS_PATH if who in THEIRS else place.environment["PATH"]
        alone = ["unshare", "--net", "--map-root-user"]
        return place.run(
            *alone, executable, CLIENTS / "beside.py", who, work, turns, *place.mewcode()
        ).figures


def cases(bench):
    return [
        Case(
            f"{who}: {work}",
            partial(work_through, bench, who, work),
            peer=peers.install_agents if who in THEIRS else None,
        )
        for who, works in (OURS | THEIRS).items()
        for work in works
    ]


class Agent:
    """One agent's figures."""

    HEADINGS = (
        "Agent",
        "A turn that reads",
        "A turn that runs `cat`",
        "Start to first request",
        "First request",
    )
    holds = None

    def __init__(self, results, who, works):
        turns = [
            str(results.time(f"{who}: {work}", "turn")) if work in works else "" for work in ("read", "cat")
        ]
        case = f"{who}: {works[0]}"
        self.cells = (who, *turns, str(results.time(case, "start")), str(results.figure(case, "size", "KB")))


def lines(results):
    def beside_pi(title, who, work, figure, most):
        return Comparison(
            title,
            results.time(f"{who}: {work}", figure),
            "pi",
            results.time(f"pi: {work}", figure),
            within=most,
        )

    yield beside_pi("A turn that reads a file", "MewCode", "read", "turn", 0.5)
    yield beside_pi("A turn that runs a command, ours in its sandbox", "MewCode", "cat", "turn", 1)
    yield beside_pi("Start to first request, Messages", "MewCode", "read", "start", 1)
    yield beside_pi("Start to first request, Responses", "MewCode on Responses", "read", "start", 1)
    yield Comparison("The first request's size", results.figure("MewCode: read", "size", "KB"), limit=12)
    for who, works in (OURS | THEIRS).items():
        yield Agent(results, who, works)
