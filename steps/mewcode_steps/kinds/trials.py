"""`keep_if`: an iteration or item keeps its changes to files only if it earns them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from mewcode.base.errors import PhaseFailure, UsageError
from mewcode.base.signals import BudgetSpent, Failed, Skipped, Stopped
from mewcode.engine.context import SKIPPED, Context
from mewcode.engine.phases import ChildFailed, run_phases
from mewcode.engine.preflight import Preflight
from mewcode.engine.rewind import Rewinder
from mewcode.engine.stretches import is_noted, merge, note_stretch, spans, stretches_under, take_back
from mewcode.expressions.templates import Expression
from mewcode.journal.index import Index
from mewcode.journal.keys import join
from mewcode.journal.records import PHASE, RESULT
from mewcode.journal.store import Kind, Nothing
from mewcode.process.git import inside_repository
from mewcode.process.git_names import listed
from mewcode.spec.checker import Checker
from mewcode.spec.phase import Phase, visible_shapes, walk_deep

TRIAL = "@trial"
VERDICT = "@verdict"


ROUND = Kind[Nothing]("round")


async def run_pass(body: Sequence[Phase], context: Context) -> None:
    """One item or iteration. If a `skip` ends it, the reason is in the context's `fields`."""
    try:
        await run_phases(body, context)
    except Skipped as skip:
        context.fields["skipped"] = skip.message
        # What it did not reach must not be read from the iteration before.
        context.results.update(dict.fromkeys(visible_shapes(body), SKIPPED) | context.own_results)


async def run_trial(body: Sequence[Phase], keep_if: Expression | None, context: Context) -> bool:
    """Runs `body`, and returns whether its changes were kept. Unverified changes never stay."""
    if keep_if is None:
        await run_pass(body, context)
        return True
    context.workspace.require_git("keep_if")
    await context.workspace.reserve_rollbacks()
    return await _Trial(body, keep_if, context).run()


class _Trial:
    """A trial that is cut short is rolled back, but its work is paid for. If the run is resumed,
    the changes are brought back and a new round of the trial goes on from there.
    """

    def __init__(self, body: Sequence[Phase], keep_if: Expression, context: Context) -> None:
        self._body = body
        self._keep_if = keep_if
        self._context = context
        self._round = 1

    async def run(self) -> bool:
        context = self._context
        if not await self._open_round():
            await run_pass(self._body, context)
        # A timeout cancels this task, just as Ctrl-C does. Only the engine can tell the two apart.
        context.run.undo[context.key] = self._cut
        try:
            await run_pass(self._body, context)
            return await self._judge()
        except (Stopped, Failed):
            with suppress(PhaseFailure):
                await self._judge()
            raise
        except (BudgetSpent, ChildFailed):
            await self._cut()
            raise

    async def _open_round(self) -> bool:
        """False if the trial's failure still stands, so that there is nothing to bring back."""
        context, cut = self._context, None
        for number in count(1):
            self._round = number
            if cut and not context.journal.has(self._key()) and self._failure_stands():
                return False
            if not context.journal.get(ROUND, self._key()):
                ROUND.write(context.journal, self._key(), {})
            if cut and await merge(context, self._key("resume"), *cut):
                context.run.notify(
                    context.key, "warning", "The files have changed since, so this starts over."
                )
                context.journal.supersede(context.key)
                return await self._open_round()
            if not context.journal.has(self._key("cut")):
                return True
            cut = await self._cut()
        raise AssertionError

    def _failure_stands(self) -> bool:
        endings = (self._context.journal.get(PHASE, self._context.path(phase.id)) for phase in self._body)
        return any(ending and "on_resume" in ending.data for ending in endings)

    def _key(self, *steps: str) -> str:
        return self._context.path(TRIAL, self._round, *steps)

    async def _cut(self) -> tuple[Any, Any]:
        """Returns the files without this round's changes, and with them."""
        self._context.run.undo.pop(self._context.key, None)
        done = await self._roll_back(self._key("cut"))
        return done["goal"], done["saved"]

    async def _roll_back(self, key: str) -> dict[str, Any]:
        context, began = self._context, self._context.journal.get(ROUND, self._key())
        assert began
        own = stretches_under(context.journal, context.key, since=began.seq)
        done = await take_back(
            context,
            key,
            spans(context.journal, [each for each in own if each.workspace == context.workspace_key]),
        )
        if not is_noted(context, key):
            note_stretch(context, key, done["saved"], [done["goal"][0], done.get("head", done["goal"][1])])
        return done

    def _report(self, stuck: list[str]) -> None:
        """Once, so that a resume goes on."""
        context = self._context
        if not context.journal.get(RESULT, key := context.path(VERDICT, "told")):
            RESULT.write(context.journal, key, {"value": stuck})
            raise PhaseFailure(
                "conflict",
                f"Changes that did not pass `keep_if` are still in {listed(stuck)}, since someone else has "
                "changed the same lines. Take them out yourself, and resume.",
                keep_progress=True,
            )

    async def _judge(self) -> bool:
        context = self._context
        # A phase that this round did not reach must not be read from the round before.
        own = dict.fromkeys(visible_shapes(self._body), SKIPPED) | context.own_results
        try:
            keep = bool(
                await replace(context, results=context.results.new_child(own)).evaluate(self._keep_if)
            )
        except PhaseFailure:
            await self._cut()
            raise
        context.run.undo.pop(context.key, None)
        if not keep and (stuck := (await self._roll_back(context.path(VERDICT)))["kept"]):
            self._report(stuck)
        return keep


def was_rolled_back(journal: Index, key: str) -> bool:
    """Of the iteration or item at `key`: whether it did not pass `keep_if`."""
    return journal.get(RESULT, join(key, VERDICT)) is not None


def check_alone(checker: Checker, location: tuple[str, ...]) -> None:
    if writer := next((phase for phase in walk_deep(checker.sharing_files) if phase.may_write()), None):
        message = f"a rollback here could undo the changes of '{writer.id}', which runs at the same time"
        checker.error(location, message, "Add `isolate: true` to the parallel or for_each around them.")


def require_repository(preflight: Preflight, feature: str) -> None:
    if not inside_repository(preflight.directory):
        raise UsageError(
            f"`{feature}` needs a git repository, and {preflight.directory} is not in one. Run: git init"
        )


def rewind_pass(rewinder: Rewinder, old: Sequence[Phase], new: Sequence[Phase], key: str) -> bool:
    """Rewinds one iteration or item. If its phases run again, so does its verdict."""
    if not rewinder.sequence(old, new, key):
        return False
    if rewinder.draft.has(join(key, TRIAL, 2)):
        rewinder.drop(key, "it was rolled back and resumed before")
    for step in (VERDICT, "@read", f"{TRIAL}/1/cut"):
        rewinder.drop(join(key, step))
    return True


def rewind_in_order(
    rewinder: Rewinder, old: Sequence[Phase], new: Sequence[Phase], keys: Sequence[str]
) -> bool:
    for index, key in enumerate(keys):
        if rewind_pass(rewinder, old, new, key):
            for later in keys[index + 1 :]:
                rewinder.drop(later, f"it follows {key}")
            return True
    return False
