"""Has a model write a skill for a pattern of failure, and checks what it cites."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from typing import Any

from mewcode.base.errors import PhaseFailure
from mewcode.engine.context import Context
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.side_calls import TOOL_TURNS, side_call
from mewcode_steps.evolution.auto_skills.library import RefusedDraft, SkillDraft
from mewcode_steps.evolution.cycle import Cycle, change_key
from mewcode_steps.evolution.failure.evidence import MIN_OCCURRENCES, UNTRUSTED, errors_of, shown
from mewcode_steps.evolution.failure.reading import ReadRun, ReadSnapshot
from mewcode_steps.evolution.traces import Trace

ATTEMPTS = 2
MAX_SHOWN = 8
MIN_QUOTE, MAX_QUOTE = 12, 160
SYSTEM = f"""\
You write a skill: short instructions that keep a coding agent from a failure that recurs in one project. \
The summaries show the symptom. Find the remedy first: read a run or two with ReadRun, and the project's \
own guides and scripts with ReadSnapshot, in at most {TOOL_TURNS} turns. \
Say what to do and how to verify it, using only what you saw there. Every word is paid for in later runs, \
so stay under 250 words. Never advise weakening or skipping a test or a check, or getting round a \
permission. The description says when the skill applies. As evidence, cite at least {MIN_OCCURRENCES} \
different runs, each with a passage of {MIN_QUOTE} to {MAX_QUOTE} characters copied exactly from its errors.
{UNTRUSTED}"""
_TEXT = {"type": "string"}
SCHEMA = {
    "type": "object",
    "required": ["description", "instructions", "evidence"],
    "properties": {
        "description": _TEXT,
        "instructions": {"type": "string", "pattern": r"\S", "description": "Markdown"},
        "evidence": {
            "type": "array",
            "items": {
                "type": "object",
                "required": ["run", "quote"],
                "properties": {"run": _TEXT, "quote": _TEXT},
            },
        },
    },
}


async def write(
    cycle: Cycle, context: Context, options: AgentOptions, pattern: Mapping[str, Any]
) -> dict[str, Any]:
    traces = [trace for trace in await cycle.traces(context) if trace.id in pattern["runs"]][-MAX_SHOWN:]
    key = change_key(context)

    def store(reply: Mapping[str, Any]) -> str:
        quotes = {each["run"]: _one_line(each["quote"])[:MAX_QUOTE] for each in reply["evidence"]}
        cited = "\n".join(f"- {run}: {json.dumps(text, ensure_ascii=False)}" for run, text in quotes.items())
        body = f"{reply['instructions'].strip()}\n\n## Sources\n\n{cited}"
        kind, library = pattern["name"], cycle.library
        draft = SkillDraft(kind, reply["description"], body, "failure", kind, tuple(pattern["runs"]))
        with library.atomically():
            name = library.add(key, draft, limit=cycle.settings.max_auto_skills, backup=key)
            about = {"category": pattern["category"], "cause": pattern["cause"], "quotes": quotes}
            summary = f"{len(quotes)} citations checked"
            library.record(
                f"{key}/cited", "failure", "cited", about | {"backup": key, "summary": summary}, skill=name
            )
        return name

    try:
        name = await asyncio.to_thread(store, await _drafted(cycle, context, options, pattern, traces))
    except RefusedDraft as refusal:
        summary = f"No skill for {pattern['name']}. {refusal}"
        data = {"pattern": pattern, "summary": summary}
        await asyncio.to_thread(cycle.library.record, f"{key}/refused", "failure", "refused", data)
        return {"skill": None, "summary": summary}
    return {"skill": name, "summary": f"Wrote {name}."}


async def _drafted(
    cycle: Cycle, context: Context, options: AgentOptions, pattern: Mapping[str, Any], traces: Sequence[Trace]
) -> Mapping[str, Any]:
    """Raises `RefusedDraft`."""
    about = {name: pattern[name] for name in ("name", "category", "cause")}
    prompt = f"The pattern: {json.dumps(about, ensure_ascii=False)}\n\n{shown(traces)}"
    tools = [kind(cycle, [trace.id for trace in traces]) for kind in (ReadRun, ReadSnapshot)]
    for attempt in range(1, ATTEMPTS + 1):
        key = context.path(attempt, "~write")
        try:
            reply: Mapping[str, Any] = await side_call(
                context, options, key, system=SYSTEM, prompt=prompt, output=SCHEMA, model=None, tools=tools
            )
        except PhaseFailure as failure:
            if failure.kind not in ("output", "refusal", "max_turns"):
                raise
            raise RefusedDraft(failure.message) from None
        if not (faults := " ".join(citation_faults(reply["evidence"], traces))):
            return reply
        prompt += f"\n\nYour draft was refused. {faults} Write it again.\n{json.dumps(reply)}"
    raise RefusedDraft(f"Its citations do not hold. {faults}")


def citation_faults(evidence: Sequence[Mapping[str, str]], traces: Sequence[Trace]) -> list[str]:
    errors = {trace.id: [_one_line(error) for error in errors_of(trace)] for trace in traces}
    faults = []
    for each in evidence:
        run, quote = each["run"], _one_line(each["quote"])
        if run not in errors:
            faults.append(f"{json.dumps(run[:80])} is not a run of this pattern.")
        elif not any(quote in error for error in errors[run]):
            faults.append(f"The errors of {run} do not hold the quoted passage.")
        elif len(quote) < MIN_QUOTE and quote not in errors[run]:
            faults.append(f"The passage from {run} is too short to show anything.")
    if len({each["run"] for each in evidence}) < MIN_OCCURRENCES:
        faults.append(f"Fewer than {MIN_OCCURRENCES} different runs are cited.")
    return faults[:10]


def _one_line(text: str) -> str:
    return " ".join(text.split())
