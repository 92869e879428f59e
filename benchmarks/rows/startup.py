"""`mewcode --help`, and a chat's first prompt."""

from functools import partial
from sys import executable

import wire
from harness import Case, require
from results import Comparison
from server import Server
from terminal import Terminal

TYPED = "qzj"


def importing(place, module, *, exits=False):
    """Unless it `exits`, the interpreter's clean-up is left out, as it is from what this is compared with."""
    return place.run(executable, "-c", f"import os, {module}" + ("" if exits else "; os._exit(0)")).cost


def show_help(place):
    done = place.run(*place.mewcode("--help"))
    require("Usage" in done.stdout and "flow" in done.stdout, f"That is no help:\n{done.stdout}")
    return done.cost


def open_chat(place):
    with Server("messages", lambda body: wire.reply("messages", 0, text="Hello.")) as server:
        place.configure(server.provider)
        with Terminal(place, *place.mewcode()) as terminal:
            terminal.until(lambda screen: "›" in screen)
            terminal.type(TYPED)
            ready = terminal.until(lambda screen: f"› {TYPED}" in screen)
            loaded = terminal.until(
                lambda screen: wire.MODELS["messages"] in screen and "Starting…" not in screen
            )
    return {"seconds": ready, "loaded": loaded}


def cases(bench):
    place = bench.lasting_place()
    place.commit_all()
    return [
        Case("MewCode, help", partial(show_help, place)),
        Case("typer", partial(importing, place, "typer", exits=True)),
        Case("MewCode, chat", partial(open_chat, place)),
        Case("prompt_toolkit", partial(importing, place, "prompt_toolkit")),
    ]


def lines(results):
    for work, case, module in (
        ("`mewcode --help`", "MewCode, help", "typer"),
        ("Chat ready for input", "MewCode, chat", "prompt_toolkit"),
    ):
        yield Comparison(work, results.time(case), f"`import {module}`", results.time(module), within=2.5)
    yield Comparison("Chat's session open behind the prompt", results.time("MewCode, chat", "loaded"))
