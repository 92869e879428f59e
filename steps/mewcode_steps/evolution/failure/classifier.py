"""Has a model sort failures into patterns, and counts their occurrences itself."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from mewcode.engine.context import Context
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.side_calls import side_call
from mewcode_steps.evolution.auto_skills.screen import slug
from mewcode_steps.evolution.cycle import Cycle, change_key, counted
from mewcode_steps.evolution.failure.evidence import MIN_OCCURRENCES, UNTRUSTED, is_instructive, shown

MAX_FAILURES = 30
MAX_PATTERNS = 3
CATEGORIES = {
    "missing_capability": "the task needs a procedure that the agent did not have",
    "repeated_error": "the agent makes the same mistake again and again",
    "tool_misuse": "the agent picks the wrong tool, or calls it wrongly",
    "knowledge_gap": "the agent lacks a fact about this project or its libraries",
}
SYSTEM = f"""\
You study failed runs of a coding agent in one project. Group the runs that failed in the same way, such \
as at the same check with the same error, so that one piece of advice could help in all of them. You need \
not know why: a later step reads their transcripts. As `cause`, say what you can see. A run belongs to one \
pattern at most. Never stretch a pattern to make it larger. The categories:
{chr(10).join(f"- {name}: {meaning}" for name, meaning in CATEGORIES.items())}
{UNTRUSTED}"""
SCHEMA = {
    "type": "object",
    "required": ["patterns"],
    "properties": {
        "patterns": {
            "type": "array",
            "items": {
                "type": "object",
                "required": ["name", "category", "cause", "runs"],
                "properties": {
                    "name": {"type": "string", "description": "A few words with hyphens"},
                    "category": {"enum": list(CATEGORIES)},
                    "cause": {"type": "string"},
                    "runs": {"type": "array", "items": {"type": "string"}},
                },
            },
        }
    },
}


async def classify(cycle: Cycle, context: Context, options: AgentOptions) -> dict[str, Any]:
    """A failure that has led to a skill is not used again, even if the skill was rolled back."""
    traces = {trace.id: trace for trace in await cycle.traces(context) if is_instructive(trace)}

    def look() -> dict[str, Any]:
        library = cycle.library
        created = library.records(path="failure", event="created")
        used = {run for record in created for run in record.data["sources"]}
        failures = [run for run in traces if run not in used][-MAX_FAILURES:]
        # A cycle that did not get to its end may have left a pattern without its skill.
        ended = {each.cycle for each in library.records(event="cycle") if each.data["status"] == "succeeded"}
        sorted_before = (each for each in library.records(event="classified") if each.cycle in ended)
        seen = {run for record in sorted_before for run in record.data["runs"]}
        kinds = sorted({skill.kind for skill in library.skills("candidate", "active", path="failure")})
        return {"failures": failures, "has_news": not seen.issuperset(failures), "kinds": kinds}

    found = await context.journal.effect(context.path("failures"), lambda: asyncio.to_thread(look))
    failures = [traces[run] for run in found["failures"] if run in traces]
    if len(failures) < MIN_OCCURRENCES:
        summary = f"{counted(len(failures), 'failure')} to learn from; a pattern needs {MIN_OCCURRENCES}."
        return {"patterns": [], "summary": summary}
    if not found["has_news"]:
        return {"patterns": [], "summary": "No new failure since the last cycle."}
    known = (
        f"\n\nFor the same cause, use these names again: {', '.join(found['kinds'])}"
        if found["kinds"]
        else ""
    )
    key, prompt = context.path("~classify"), shown(failures) + known
    reply = await side_call(context, options, key, system=SYSTEM, prompt=prompt, output=SCHEMA, model=None)
    patterns = recurring(reply["patterns"], [trace.id for trace in failures])
    summary = f"{counted(len(patterns), 'pattern')} in {counted(len(failures), 'failure')}."
    data = {"runs": found["failures"], "patterns": patterns, "summary": summary}
    await asyncio.to_thread(cycle.library.record, change_key(context), "failure", "classified", data)
    return {"patterns": patterns, "summary": summary}


def recurring(claimed: Sequence[Mapping[str, Any]], failures: Sequence[str]) -> list[dict[str, Any]]:
    """The commonest first. A run counts once, and only if the model was shown it."""
    patterns: dict[str, dict[str, Any]] = {}
    left = list(failures)
    for each in claimed:
        name = slug(each["name"]) or slug(each["category"])
        described = {"name": name, "category": each["category"], "cause": each["cause"][:1000], "runs": []}
        patterns.setdefault(name, described)["runs"] += [run for run in left if run in each["runs"]]
        left = [run for run in left if run not in each["runs"]]
    enough = [each for each in patterns.values() if len(each["runs"]) >= MIN_OCCURRENCES]
    return sorted(enough, key=lambda each: -len(each["runs"]))[:MAX_PATTERNS]
