"""Calls, tokens and dollars of each built-in workflow on a fixed script, by the server's own count."""

import json
import sys
from functools import partial

from harness import ROOT, Case, require
from results import Comparison

sys.path.insert(0, str(ROOT / "tests"))
from support.github import TOKEN, GitHubStandIn
from support.model_server import Call, ModelServer, Say

CODE = "".join(f"def function_{number}(value):\n    return value + {number}\n" for number in range(150))
FIXED = "grep -q changed code.py"
# By workflow: its inputs, and the file that an agent which may write changes.
JOBS = {
    "prompt": ({"prompt": "What is in code.py?"}, None),
    "review": ({"base": "HEAD~"}, None),
    "implement": ({"task": "Change it.", "check": "true"}, "code.py"),
    "improve": (
        {"goal": "Make it longer.", "check": "true", "score": "wc -l < code.py", "max_attempts": 1},
        "code.py",
    ),
    "fix-tests": ({"test_command": FIXED}, "code.py"),
    "sync-docs": ({"check": "true"}, "README.md"),
    "add-tests": ({"check": "true"}, "test_code.py"),
    "simplify": ({"check": "true"}, "code.py"),
    "update-deps": ({"check": "true", "install": "true", "outdated": "echo library 2.0"}, "code.py"),
    "triage-todos": ({}, None),
    "fix-issues": ({"check": f"! test -s test_code.py || {FIXED}"}, "code.py"),
    "tend": ({"check": "true"}, "README.md"),
}


def least(schema):
    """The smallest answer that fits."""
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "object":
        return {name: least(schema["properties"][name]) for name in schema.get("required", ())}
    return {"array": [], "string": "", "boolean": True}.get(str(schema.get("type")), 0)


def respond(file, request):
    """An agent that may write reads its file and adds a line. Then, like any other, it answers."""
    file = "test_code.py" if "write only a test" in request.prompt else file
    if file and "EditFile" in request.tools and request.turn < 3:
        read, write = (
            {"file_path": file},
            {"file_path": file, "content": "# changed\n" + CODE * (file == "code.py")},
        )
        return Say(calls=[Call("ReadFile", read) if request.turn == 1 else Call("WriteFile", write)])
    _, asked, schema = request.prompt.partition("It must match this JSON Schema:\n")
    return Say(json.dumps(least(json.JSONDecoder().raw_decode(schema)[0])) if asked else "Done.", delay=0.02)


def bill(bench, name):
    with bench.place() as place:
        for text in ("", "# TODO: tidy\n" + CODE):
            (place.project / "code.py").write_text(text)
            place.commit_all()
        github = GitHubStandIn(place.home.parent / "github")
        try:
            place.environment |= {"GITHUB_API_URL": github.api, "GITHUB_TOKEN": TOKEN}
            place.git("push", "-q", github.repository.bare, "HEAD:refs/heads/main")
            place.git("remote", "add", "origin", github.remote)
            github.repository.label(github.repository.add_issue("Change it"), "ann")
            if name == "tend":
                run(place, "fix-issues")
                github.repository.add_comment(2, "Say so in the README.", "ann")
            return run(place, name)
        finally:
            github.close()


def run(place, name):
    inputs, file = JOBS[name]
    with ModelServer("anthropic", partial(respond, file)) as server:
        place.configure(server.provider())
        given = [word for pair in inputs.items() for word in ("-i", "{}={}".format(*pair))]
        outcome = json.loads(place.run(*place.mewcode("flow", "run", name, "--json", *given)).stdout)
    usage = server.usage
    require(server.requests and not server.rejections, f"No call was answered: {server.rejections} {outcome}")
    uncached = usage.input_tokens - usage.cache_read_tokens
    counts = {"calls": len(server.requests), "input": usage.input_tokens, "uncached": uncached}
    return counts | {
        "output": usage.output_tokens,
        "usd": outcome["usage"]["usd"],
        "first": server.requests[0].input_tokens,
    }


def cases(bench):
    return [Case(f"MewCode, {name}", partial(bill, bench, name), once=True) for name in JOBS]


class Bill:
    HEADINGS = (
        "Workflow",
        "Calls",
        "Input tokens",
        "Of those, not from the cache",
        "Output tokens",
        "Dollars",
    )
    holds = None

    def __init__(self, results, name):
        figures = ["not measured", "", "", "", ""]
        for each in results.samples.get(f"MewCode, {name}", ())[:1]:
            figures = [
                *(f"{each[key]:,}" for key in ("calls", "input", "uncached", "output")),
                f"${each['usd']:.3f}",
            ]
        self.cells = (f"`{name}`", *figures)


def lines(results):
    uncached, first = (results.figure("MewCode, review", name, "tokens") for name in ("uncached", "first"))
    yield Comparison(
        "Uncached input of a `review` with no findings", uncached, "one request", first, within=1.4
    )
    for name in JOBS:
        yield Bill(results, name)
