"""The success path's step of a cycle: judge the active guides, then learn from new successes."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from mewcode.base.errors import PhaseFailure
from mewcode.base.locks import uninterrupted
from mewcode.engine.context import Context
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.side_calls import side_call
from mewcode_steps.evolution.auto_skills.entries import LIVE
from mewcode_steps.evolution.auto_skills.library import AutoSkill, RefusedDraft, SkillDraft, library_for
from mewcode_steps.evolution.auto_skills.manager import was_withdrawn
from mewcode_steps.evolution.auto_skills.screen import slug
from mewcode_steps.evolution.settings import EvolutionKeys
from mewcode_steps.evolution.success import writer
from mewcode_steps.evolution.success.verdicts import (
    NOT_THE_GUIDES_FAULT,
    facts_of,
    guides_followed,
    judge_guides,
)
from mewcode_steps.evolution.traces import Trace
from mewcode_steps.features.memory.screen import holds_secret, visible

T = TypeVar("T")
MAX_SUCCESSES = 20
"""In one cycle. The rest wait for the next."""
_OUTCOMES = {"created": "new", "activated": "promoted", "deprecated": "deprecated"}


async def learn_from_success(
    context: Context, options: AgentOptions, traces: Sequence[Trace]
) -> dict[str, Any]:
    """May be entered again after a kill: side calls are journaled, and the library counts a trace once."""
    return await _SuccessPath(context, options).follow(traces)


class _SuccessPath:
    def __init__(self, context: Context, options: AgentOptions) -> None:
        self.context, self.options, self.run = context, options, context.run
        self.settings = EvolutionKeys.of(self.run.config.settings).evolution
        self.library = library_for(Path(self.run.header["directory"]), self.run.secrets, self.run.id)

    async def follow(self, traces: Sequence[Trace]) -> dict[str, Any]:
        if not self.settings.success_enabled:
            return self._report() | {"summary": "Learning from success is off."}
        # First, since it needs no model: a guide that harms goes even if the budget then runs out.
        await _in_thread(lambda: judge_guides(self.library, traces, self.settings))
        by_id = {trace.id: trace for trace in traces}
        chosen = await self.context.journal.effect(
            self.context.path("chosen"), lambda: _in_thread(lambda: self._unread(traces))
        )
        for trace in (by_id[name] for name in chosen if name in by_id):
            if not self.library.records(key=_key(trace)):
                await self._learn(trace)
        return self._report()

    def _unread(self, traces: Sequence[Trace]) -> list[str]:
        """A run that followed a guide is left out, since it would make a baseline look better."""
        followed = guides_followed(self.library, traces)
        return [
            trace.id
            for trace in traces
            if trace.outcome == "succeeded"
            and trace.turns >= self.settings.success_iteration_threshold
            and trace.tool_calls >= self.settings.success_tool_call_threshold
            and not followed[trace.id]
            and not self.library.records(key=_key(trace))
        ][:MAX_SUCCESSES]

    async def _learn(self, trace: Trace) -> None:
        try:
            kind = await self._kind_of(trace)
            draft = None if kind in self._guides() else await self._guide_to(kind, trace)
            await _in_thread(lambda: self._count(trace, kind, draft))
        except (RefusedDraft, PhaseFailure) as error:
            # The next cycle may reach the model. Any other fault would come again, and hold up the rest.
            if isinstance(error, PhaseFailure) and error.kind in NOT_THE_GUIDES_FAULT:
                raise
            reason = str(error) if isinstance(error, RefusedDraft) else "The model gave no usable answer."
            data = facts_of(trace) | {"summary": reason}
            await _in_thread(
                lambda: self.library.record(_key(trace), "success", "skipped", data, run=trace.run_id)
            )

    def _guides(self) -> dict[str, AutoSkill]:
        """By kind. One that was deprecated on request stays, so that it is not written anew."""
        skills = self.library.skills(path="success")
        return {each.kind: each for each in skills if each.state in LIVE or was_withdrawn(self.library, each)}

    async def _kind_of(self, trace: Trace) -> str:
        prompt = writer.kind_question(
            trace, {kind: each.description for kind, each in self._guides().items()}
        )
        answer = await self._ask(trace, "~kind", writer.KIND_SYSTEM, prompt, writer.KIND_SCHEMA)
        named = visible(answer["kind"] or "")
        if not slug(named) or holds_secret(named, self.run.secrets):
            raise RefusedDraft("The model named no kind of task that may recur.")
        return slug(named)

    async def _guide_to(self, kind: str, trace: Trace) -> SkillDraft:
        prompt = writer.guide_question(trace, kind)
        answer = await self._ask(trace, "~guide", writer.GUIDE_SYSTEM, prompt, writer.GUIDE_SCHEMA)
        return SkillDraft(kind, answer["description"], answer["body"], "success", kind, (trace.id,))

    async def _ask(self, trace: Trace, step: str, system: str, prompt: str, output: Any) -> Any:
        key = self.context.path(hashlib.sha256(trace.id.encode()).hexdigest()[:12], step)
        return await side_call(self.context, self.options, key, system=system, prompt=prompt, output=output)

    def _count(self, trace: Trace, kind: str, draft: SkillDraft | None) -> None:
        library, key = self.library, _key(trace)
        with library.atomically():
            if draft:
                library.add(f"{key}/guide", draft, limit=self.settings.max_auto_skills)
            guide = self._guides().get(kind)
            if guide is None or guide.state != "candidate":
                raise RefusedDraft(f"The kind {kind} needs no new guide.")
            library.record(key, "success", "occurrence", facts_of(trace), skill=guide.name, run=trace.run_id)
            library.add_source(guide.name, trace.id)
            recurrences = len(library.get(guide.name).sources) - 1
            if recurrences >= self.settings.success_promotion_recurrence:
                reason = f"its kind has succeeded {recurrences + 1} times"
                library.set_state(f"{key}/promotion", guide.name, "active", reason)

    def _report(self) -> dict[str, Any]:
        """From the records, so that it also tells of what was done before a kill."""
        records = self.library.records(cycle=self.run.id, path="success")
        names = {
            outcome: [str(each.skill) for each in records if each.event == event]
            for event, outcome in _OUTCOMES.items()
        }
        events = Counter(each.event for each in records)
        read, judged = events["occurrence"] + events["skipped"], events["evaluation"]
        changes = [
            f"{outcome.capitalize()}: {', '.join(found)}." for outcome, found in names.items() if found
        ]
        summary = " ".join([f"Successes read: {read}. Guides judged: {judged}.", *changes])
        return {"read": read, "judged": judged, **names, "summary": summary}


def _key(trace: Trace) -> str:
    return f"success/{trace.id}"


async def _in_thread(work: Callable[[], T]) -> T:
    return await uninterrupted(asyncio.to_thread(work))
