"""Runs one fork of a failed run, with or without a skill, on the cycle's budget."""

import asyncio
import hashlib
import json
import secrets
from typing import Any

from mewcode.base.errors import JournalError, MewError
from mewcode.base.events import Event, Spent
from mewcode.base.signals import BudgetSpent
from mewcode.base.usage import Usage
from mewcode.engine.context import Context
from mewcode.engine.fork import fork_run
from mewcode.engine.resume import Resume, resume_run
from mewcode.engine.run import Can, Host
from mewcode.journal.budget import Budget, Measure, format_amount
from mewcode.journal.history import History, last_session
from mewcode.journal.ledger import Reservation
from mewcode.journal.records import END, INTENT, REFUSAL, RESERVE, SESSION, SETTLE
from mewcode_steps.agent.transcript import input_of
from mewcode_steps.evolution.auto_skills.trial import HEADING, trial_options
from mewcode_steps.evolution.cycle import Cycle
from mewcode_steps.evolution.failure.confinement import Confinement, perform_confined
from mewcode_steps.evolution.failure.evidence import NOT_THE_AGENTS_FAULT
from mewcode_steps.evolution.failure.verdicts import fork_point, why_no_success
from mewcode_steps.evolution.traces import shorten, tasks_of

SPENDING: tuple[Measure, ...] = ("usd", "tokens")


async def fork(cycle: Cycle, context: Context, run_id: str, skill: str, with_skill: bool) -> dict[str, Any]:
    """`outcome` is `passed`, `failed`, or `unknown` if the fork says nothing about the skill."""

    async def trial() -> dict[str, Any]:
        try:
            return await _Trial(cycle, context, skill, with_skill).carry_out(run_id)
        except JournalError:
            raise
        except MewError as error:
            return {"outcome": "unknown", "reason": shorten(str(error), 300)}

    context.run.undo[context.key] = cycle.bench.clear
    verdict = await context.journal.effect(context.path("verdict"), trial)
    # The verdict must be safe before what it was read from is removed.
    await context.journal.flush()
    await context.run.undo.pop(context.key)()
    summary = f"{run_id} {'with' if with_skill else 'without'} {skill}: {verdict['outcome']}"
    result = {"run": run_id, **verdict, "summary": summary}
    if key := verdict.get("conditions"):
        await asyncio.to_thread(cycle.library.record, key, "failure", "fork", result, skill=skill, run=run_id)
    return result


class _Trial:
    def __init__(self, cycle: Cycle, context: Context, skill: str, with_skill: bool) -> None:
        self._cycle = cycle
        self._context = context
        self._skill = skill
        self._with_skill = with_skill

    async def carry_out(self, run_id: str) -> dict[str, Any]:
        context, bench = self._context, self._cycle.bench
        if (await asyncio.to_thread(self._cycle.library.get, self._skill)).state != "candidate":
            raise MewError(f"{self._skill} is no longer a candidate.")
        source = await History.load(self._cycle.store, run_id)
        conditions = await asyncio.to_thread(self._conditions, source)
        if earlier := await asyncio.to_thread(self._cycle.library.records, key=conditions):
            return earlier[0].data
        name, begun = await self._identify()
        own = Budget.model_validate(source.need(SESSION).data["budget"])
        caps = self._caps(own, begun.spending.spent() if begun else Usage())
        host = Host(
            context.run.host.home,
            bench.store,
            self._pass_on,
            stand_in=perform_confined,
            features=[Confinement],
            can=Can.GUARD,
        )
        try:
            if not begun:
                await bench.lend(source)
                how = Resume(caps, start_at=fork_point(source), options=self._options(), moves=True)
                await fork_run(run_id, how, host, asyncio.Event(), name)
            elif begun.entry.status not in ("succeeded", "failed"):
                await resume_run(name, host, asyncio.Event(), Resume(caps))
        finally:
            done = await self._reconcile()
        assert done is not None
        self._stop_if_cut_short(own, done)
        if reason := _why_no_result(done):
            return {"outcome": "unknown", "reason": shorten(reason, 300)}
        if self._with_skill and not _was_given(self._skill, done):
            verdict = {"outcome": "unknown", "reason": "No agent could load the skill."}
            return verdict | {"conditions": conditions}
        return _verdict(source, done) | {"conditions": conditions}

    def _conditions(self, source: History) -> str:
        """The key of this fork's record. While these stay the same, a later cycle need not pay again."""
        library = self._cycle.library
        names = [self._skill, *(each.name for each in library.skills("active"))]
        facts = [source.entry.id, len(source.records), self._options(), list(map(library.text_of, names))]
        return f"fork/{hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]}"

    async def _identify(self) -> tuple[str, History | None]:
        """The fork's id, and what it has done if a kill left it behind."""
        journal, key = self._context.journal, self._context.path("verdict")
        if begun := await self._reconcile():
            return begun.entry.id, begun
        name, charged = f"trial-{secrets.token_hex(6)}", self._context.run.ledger.spent(key)
        await journal.intend(key, {"fork": name, "charged_before": charged.stored()})
        return name, None

    def _options(self) -> dict[str, Any]:
        """The cycle's `--model` binds its forks too, as it binds every phase."""
        run = self._context.run
        model = {"model": run.options["model"]} if run.options.get("model") else {}
        return trial_options(self._skill, with_skill=self._with_skill) | model

    def _caps(self, own: Budget, spent: Usage) -> Budget:
        """The run's own, or less if the cycle has less left. The engine keeps the cycle's time cap."""
        context, caps = self._context, own.caps
        for measure in SPENDING:
            if (left := context.run.ledger.left(context.accounts, measure)) is not None:
                most = getattr(spent, measure) + (int(left) if measure == "tokens" else left)
                caps[measure] = min(most, caps.get(measure, most))
        return Budget.model_validate(caps)

    def _stop_if_cut_short(self, own: Budget, done: History) -> None:
        """A fork that the cycle could not pay for must not be counted, however it ended after that."""
        context, session = self._context, done.need(SESSION)
        refusals = (each.data for each in done.records if REFUSAL.holds(each) and each.seq > session.seq)
        refused = {each["measure"] for each in refusals if not each["owner"]}
        for measure in SPENDING:
            if measure in refused and session.data["budget"][measure] != own.caps.get(measure):
                ledger = context.run.ledger
                capped = [each for each in context.accounts if measure in each.budget.caps]
                tightest = min(capped, key=lambda each: ledger.left([each], measure) or 0)
                cap = format_amount(measure, tightest.budget.caps[measure])
                message = f"The budget of {cap} has too little left for a fork's next model call."
                raise BudgetSpent(message, context.key, owner=tightest.owner, measure=measure)

    def _pass_on(self, event: Event) -> None:
        if isinstance(event, Spent):
            self._charge(event.added)

    async def _reconcile(self) -> History | None:
        """Charges what the fork's journal has and the cycle's lacks, such as a call that a kill cut off."""
        context = self._context
        intent = context.journal.get(INTENT, key := context.path("verdict"))
        history = intent and await self._cycle.bench.history(intent.data["fork"])
        if not (intent and history):
            return None
        charged = context.run.ledger.spent(key).minus(Usage(**intent.data["charged_before"]))
        if (missing := history.spending.spent().minus(charged)).tokens > 0:
            self._charge(Usage._make(max(0, amount) for amount in missing))
        return history

    def _charge(self, usage: Usage) -> None:
        """In the form of a model call, each at its own key, which is what readers of a journal expect."""
        context = self._context
        key = context.path("verdict", "call", context.journal.next_seq)
        reserved = RESERVE.write(context.journal, key, {"model": "forks", "usage": usage.stored()})
        context.run.ledger.settle(Reservation(reserved.seq, key, usage, ()), usage)
        context.run.emit(Spent(context.key, usage))


def _why_no_result(done: History) -> str | None:
    end = last_session(done, END)
    status, error = (end.data["status"], end.data["error"] or {}) if end else ("interrupted", {})
    if status not in ("succeeded", "failed", "out_of_budget") or error.get("kind") in NOT_THE_AGENTS_FAULT:
        return str(error.get("message") or f"It ended as {status}.")
    return None


def _was_given(skill: str, done: History) -> bool:
    """A phase's `skills` or `tools`, or a deny rule, can keep it out. The two forks then differ by chance."""
    inputs = filter(None, (input_of(done, task.key) for task in tasks_of(done)))
    return any(HEADING.format(skill) in each.text for each in inputs)


def _verdict(source: History, done: History) -> dict[str, Any]:
    reason, spent = why_no_success(source, done), done.spending.spent()
    return {
        "outcome": "failed" if reason else "passed",
        "reason": shorten(reason or "", 300),
        # A call that a kill cut off is paid for, but says nothing about the skill.
        "tokens": spent.tokens - _never_answered(done),
        "turns": sum(task.turns for task in tasks_of(done)),
    }


def _never_answered(history: History) -> int:
    """The tokens of the calls that were charged their whole reservation."""
    reserved = {record.seq: record.data["usage"] for record in history.records if RESERVE.holds(record)}
    settled = {each.data["reserve"]: each.data["usage"] for each in history.records if SETTLE.holds(each)}
    return sum(Usage(**worst).tokens for seq, worst in reserved.items() if settled.get(seq, worst) == worst)
