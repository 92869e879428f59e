"""How much of a budget `until: budget` gets to use, by the server's own count. Nothing here is timed."""

import sys
from functools import partial

from harness import ROOT, Case, require
from results import verdict

sys.path.insert(0, str(ROOT / "tests"))
from support.model_server import ModelServer, Say

CALLS = 50
TOKEN_TARGET = 0.8
# Dollars per million tokens: the list price of Claude Sonnet 4.5.
PRICE = {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}
STEP = {"id": "step", "agent": "Step {{ iteration }}. " + "Some input. " * 170, "conversation": "main"}


def spend(bench, loop, budget=None):
    """The calls made, and the tokens and dollars billed for them."""
    workflow = {"phases": [{"id": "work", "loop": {**loop, "stall": 0, "phases": [STEP]}}]}
    workflow |= {"budget": budget} if budget else {}
    server = ModelServer("anthropic", lambda request: Say(f"Reply {request.turn}. " + "Some output. " * 90))
    with server, bench.place() as place:
        place.configure(server.provider(model="claude-sonnet-4-5", price=PRICE))
        place.run(*place.flow(workflow))
    usage = server.usage
    require(not server.rejections, f"The server rejected a request: {server.rejections}")
    require(usage.cache_read_tokens, "The server cached nothing.")
    billed = {
        "input": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
        "output": usage.output_tokens,
        "cache_read": usage.cache_read_tokens,
        "cache_write": usage.cache_write_tokens,
    }
    usd = round(sum(tokens * PRICE[kind] for kind, tokens in billed.items()) / 1e6, 6)
    return {"calls": len(server.requests), "tokens": usage.tokens, "usd": usd}


def shares(bench):
    calls = max(10, bench.size(CALLS))
    full = spend(bench, {"max": calls})
    require(full["calls"] == calls, f"Expected {calls} calls, but {full['calls']} arrived.")
    found = {}
    for measure in ("tokens", "usd"):
        used = spend(bench, {"until": "budget"}, {measure: full[measure]})
        found[measure] = {
            "cap": full[measure],
            "calls": used["calls"],
            "share": used[measure] / full[measure],
        }
    return found


def cases(bench):
    return [Case("MewCode", partial(shares, bench), once=True)]


class Budget:
    HEADINGS = (f"Budget worth {CALLS} calls", "Calls made", "Share used", "Target", "Holds")

    def __init__(self, results, measure, form, least):
        self.work, self.holds = f"Use of a budget in {measure}", None
        figures = measure, "", ""
        for used in results.figure("MewCode", measure).values[:1]:
            self.holds = least <= used["share"] <= 1
            figures = form.format(used["cap"]), str(used["calls"]), f"{used['share']:.0%}"
        self.cells = (*figures, f"{least:.0%} to 100%" if least else "at most 100%", verdict(self.holds))


def lines(results):
    yield Budget(results, "tokens", "{:,} tokens", TOKEN_TARGET)
    yield Budget(results, "usd", "${:.2f}, with caching", 0)
