"""How much of a budget `until: budget` gets to use, by the server's own count. Nothing here is timed."""

import sys
import tempfile
from pathlib import Path

from harness import ROOT, run_workflow

sys.path.insert(0, str(ROOT / "tests"))
from support.model_server import ModelServer, Say

CALLS = 50
TOKEN_TARGET = 0.8
# Dollars per million tokens: the list price of Claude Sonnet 4.5.
PRICE = {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}
STEP = {"id": "step", "agent": "Step {{ iteration }}. " + "Some input. " * 170, "conversation": "main"}


def spend(loop, budget=None):
    """The calls made, and the tokens and dollars billed for them."""
    workflow = {"phases": [{"id": "work", "loop": {**loop, "stall": 0, "phases": [STEP]}}]}
    workflow |= {"budget": budget} if budget else {}
    server = ModelServer("anthropic", lambda request: Say(f"Reply {request.turn}. " + "Some output. " * 90))
    with server, tempfile.TemporaryDirectory() as folder:
        (project := Path(folder, "project")).mkdir()
        provider = server.provider(model="claude-sonnet-4-5", price=PRICE)
        run_workflow(workflow, provider, project, Path(folder, "home"))
    usage = server.usage
    if server.rejections or not usage.cache_read_tokens:
        raise SystemExit(f"The server rejected a request or cached nothing: {server.rejections}")
    billed = {
        "input": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
        "output": usage.output_tokens,
        "cache_read": usage.cache_read_tokens,
        "cache_write": usage.cache_write_tokens,
    }
    usd = round(sum(tokens * PRICE[kind] for kind, tokens in billed.items()) / 1e6, 6)
    return {"calls": len(server.requests), "tokens": usage.tokens, "usd": usd}


def main():
    full = spend({"max": CALLS})
    if full["calls"] != CALLS:
        raise SystemExit(f"Expected {CALLS} calls, but {full['calls']} arrived.")
    print(f"| Budget worth {CALLS} calls | Calls made | Share used |\n|---|---|---|")
    for measure, form, least in (
        ("tokens", "{:,} tokens", TOKEN_TARGET),
        ("usd", "${:.2f}, with caching", 0),
    ):
        used = spend({"until": "budget"}, {measure: full[measure]})
        share = used[measure] / full[measure]
        print(f"| {form.format(full[measure])} | {used['calls']} | {share:.0%} |")
        if not least <= share <= 1:
            raise SystemExit(f"The share of the {measure} budget must be between {least:.0%} and 100%.")


if __name__ == "__main__":
    main()
