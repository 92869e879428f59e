"""Scripts and journal readers for tests of sub-agents."""

import json
import os
from pathlib import Path

ONE_PHASE = "phases: [{id: a, agent: Go}]"


def call(tool, **arguments):
    return {"calls": [{tool: arguments}]}


def together(*turns):
    return {"calls": [each for turn in turns for each in turn["calls"]]}


def delegate(prompt="Help", **arguments):
    return call("Agent", prompt=prompt, **arguments)


def write(name, content="x"):
    return call("WriteFile", file_path=name, content=content)


def family(engine, parent, *, grandchild=None, **children):
    """A model for the phases' agents, and for each child whose prompt has the keyword in it."""
    replies = [{"phase": "~agent", "when": word, "turns": turns} for word, turns in children.items()]
    replies += [{"phase": "~agent/*/~agent", "turns": grandchild}] if grandchild else []
    phases = parent if isinstance(parent, dict) else {"*": parent}
    return engine.script(
        {"replies": [*replies, *({"phase": id, "turns": each} for id, each in phases.items())]}
    )


def define(folder, name, body="Do it well.", **keys):
    """`folder` is a project, or None for the user's own."""
    top = folder.path / ".mewcode" if folder else Path(os.environ["MEWCODE_HOME"])
    (top / "agents").mkdir(parents=True, exist_ok=True)
    matter = "".join(f"{key}: {json.dumps(value)}\n" for key, value in keys.items())
    (top / "agents" / f"{name}.md").write_text(f"---\n{matter}---\n{body}\n")


async def heard(engine, key="a"):
    """All that the agent at `key` was told, tool results included, one text for each block."""
    steps = [
        record.data["value"]
        for record in (await engine.history()).under(key, "result")
        if "~" not in record.key.removeprefix(key)
    ]
    given = [step for step in steps if isinstance(step, dict) and "blocks" in step and "model" not in step]
    return [block["text"] for step in given for block in step["blocks"]]


async def results(engine, key="a"):
    records = (await engine.history()).under(key, "result")
    own = [each for each in records if each.key.removeprefix(key).split("/")[-2:-1] == ["tool"]]
    return [each.data["value"]["blocks"][0]["text"] for each in own if "~" not in each.key.removeprefix(key)]


async def model_calls(engine):
    return [record.key for record in (await engine.history()).records if record.kind == "reserve"]
