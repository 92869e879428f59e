"""`for_each`: runs phases once for each item of a list."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, TypedDict, cast

from pydantic import Field, ValidationInfo, WithJsonSchema, WrapValidator

from mewcode.base.errors import PhaseFailure
from mewcode.base.signals import BudgetSpent, Parked, Signal, Stopped
from mewcode.base.text import text_or_json
from mewcode.engine.branches import most_urgent, together
from mewcode.engine.context import SKIPPED, Context
from mewcode.engine.phases import ChildFailed
from mewcode.engine.preflight import Preflight
from mewcode.engine.records import QUESTION, SETBACK
from mewcode.engine.rewind import Rewinder
from mewcode.expressions.fields import Condition, Identifier, Templated, TemplatedData, is_reading
from mewcode.expressions.shapes import ANYTHING, SCALAR, Shape, scalars
from mewcode.expressions.templates import BareTemplate
from mewcode.files.model import FileModel
from mewcode.journal.budget import Budget
from mewcode.journal.keys import is_within, join, last_step
from mewcode.journal.ledger import Account
from mewcode.journal.records import PHASE
from mewcode.journal.store import Kind
from mewcode.process.git import Git
from mewcode.spec.checker import Checker
from mewcode.spec.phase import Phase, Phases, any_writes, visible_shapes
from mewcode_steps.kinds.isolation import BRANCHES, Isolation, rewind_branch, rewind_merges
from mewcode_steps.kinds.loop import OR_UNLIMITED, limit_from
from mewcode_steps.kinds.trials import (
    check_alone,
    require_repository,
    rewind_in_order,
    rewind_pass,
    run_pass,
    run_trial,
)

HALT = "@halt"


class ItemNames(TypedDict):
    names: list[str]


ITEMS = Kind[ItemNames]("items")
_MERGE_NEEDS_ISOLATE = "`merge: false` needs `isolate: true`."
_NO_TIME_EACH = "`budget_each` takes usd and tokens. For time, give the item's phases a `timeout`."


def _items(value: Any, validate: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and is_reading(info):
        return BareTemplate(value)
    # The list of a skipped phase is null, and has no items.
    return validate([] if value is None and not is_reading(info) else value)


def _name_of(item: Any) -> str:
    return " ".join(text_or_json(item).split())[:200]


class ForEach(FileModel):
    items: Annotated[
        list[TemplatedData], WrapValidator(_items), WithJsonSchema({"type": ["array", "string"]})
    ]
    phases: Phases
    name: Identifier = Field("item", alias="as")
    concurrency: Templated[Annotated[int, Field(ge=1)]] = 1
    max_failures: Templated[Annotated[float, limit_from(0, "max_failures"), OR_UNLIMITED]] = 0
    isolate: Templated[bool] = False
    merge: Templated[bool] = True
    from_: Condition | None = Field(None, alias="from")
    """The commit at which each item starts."""
    budget_each: Templated[Budget | None] = None
    keep_if: Condition | None = None


class ForEachPhase(Phase):
    kind = "for_each"
    limits = frozenset({"concurrency", "max_failures", "budget_each"})
    for_each: ForEach

    def children(self) -> Sequence[Phase]:
        return self.for_each.phases

    def works_apart(self) -> bool:
        return self.for_each.from_ is not None

    def exported(self) -> Sequence[Phase]:
        return ()

    def result_fields(self) -> Mapping[str, Shape]:
        error = scalars("kind", "message")
        return {
            "results": [
                {
                    "item": ANYTHING,
                    "index": SCALAR,
                    "kept": SCALAR,
                    "skipped": SCALAR,
                    **visible_shapes(self.children()),
                }
            ],
            "failed": [{"item": ANYTHING, "index": SCALAR, "error": error}],
        }

    async def perform(self, context: Context) -> Mapping[str, Any]:
        spec = self.for_each
        if spec.keep_if and spec.concurrency > 1 and not spec.isolate:
            raise PhaseFailure("configuration", "keep_if with a concurrency above 1 needs `isolate: true`.")
        if not (spec.merge or spec.isolate):
            raise PhaseFailure("configuration", _MERGE_NEEDS_ISOLATE)
        if spec.budget_each and spec.budget_each.time is not None:
            raise PhaseFailure("configuration", _NO_TIME_EACH)
        isolation = await Isolation.open(context, at_commits=self.works_apart()) if spec.isolate else None
        # An isolated item's requests name its own folder, so they share nothing beyond the system prompt.
        if len(spec.items) > 1 and not isolation:
            context = context.giving(fan_out="together" if spec.concurrency > 1 else "in turn")
        names = [_name_of(context.run.secrets.redact(each)) for each in spec.items]
        if not (known := context.journal.get(ITEMS, context.key)) or known.data["names"] != names:
            ITEMS.write(context.journal, context.key, {"names": names})
        return await _Pass(spec, context, isolation).run()

    def check(self, checker: Checker) -> None:
        spec = self.for_each
        if spec.name in ("inputs", "phases", "state", "run", "budget", "index"):
            checker.error(
                ("for_each", "as"), f"'{spec.name}' already means something", "Choose another name."
            )
        for name in sorted({"item", "index", "kept"} & visible_shapes(spec.phases).keys()):
            checker.error(
                ("for_each",), f"the id '{name}' would hide a field of 'results'", "Rename that phase."
            )
        beside = spec.phases if spec.concurrency != 1 else ()
        names = {spec.name: ANYTHING, "index": SCALAR}
        inner = checker.inside(names=names, beside=beside, isolated=bool(spec.isolate))
        inner.template(spec.from_, ("for_each", "from"))
        if spec.from_ and not (spec.isolate is True and spec.merge is False):
            checker.error(("for_each", "from"), "`from` needs `isolate: true` and `merge: false`.")
        elif not (spec.merge or spec.isolate):
            checker.error(("for_each", "merge"), _MERGE_NEEDS_ISOLATE)
        inner.sequence(spec.phases).template(spec.keep_if, ("for_each", "keep_if"))
        if spec.keep_if and not spec.isolate:
            check_alone(inner if isinstance(spec.concurrency, int) else checker, ("for_each", "keep_if"))

    def preflight(self, preflight: Preflight) -> None:
        if self.for_each.keep_if or preflight.render(self.for_each.isolate):
            require_repository(preflight, "keep_if" if self.for_each.keep_if else "isolate")

    def facts(self, preflight: Preflight) -> list[str]:
        options = {
            name: getattr(self.for_each, name) for name in ("items", "concurrency", "isolate", "keep_if")
        }
        return [f"{name}: {preflight.shown(value)}" for name, value in options.items() if value]

    def rewind(self, old: Phase, rewinder: Rewinder, key: str) -> bool:
        before, after, keys = old.children(), self.children(), rewinder.numbered(key)
        isolated = rewinder.draft.has(join(key, BRANCHES))
        shared = not isolated and any_writes([*before, *after])
        if shared and cast(ForEachPhase, old).for_each.concurrency == 1:
            changed = rewind_in_order(rewinder, before, after, keys)
        else:
            dirty = [item for item in keys if rewind_pass(rewinder, before, after, item)]
            for item in keys if shared and dirty else ():
                rewinder.drop(item, "the items changed the same files at the same time")
            for item in dirty if isolated else ():
                rewind_branch(rewinder, key, last_step(item))
            changed = bool(dirty)
        if changed:
            rewind_merges(rewinder, key)
            rewinder.drop(join(key, HALT))
        ending = rewinder.draft.get(PHASE, key)
        tolerated = ending.data["result"]["failed"] if ending and ending.data["result"]["ok"] else ()
        return changed or len(tolerated) > rewinder.new_limit(self.for_each.max_failures)


class _Pass:
    def __init__(self, spec: ForEach, context: Context, isolation: Isolation | None) -> None:
        self._spec = spec
        self._isolation = isolation
        self._context = context
        self._results: dict[int, dict[str, Any]] = {}
        self._failures: dict[int, ChildFailed] = {}
        self._signals: dict[int, Signal] = {}
        self._started = 0
        self._halt_key = context.path(HALT)

    async def run(self) -> Mapping[str, Any]:
        spec, queue = self._spec, self._queue()
        try:
            await together(self._work(queue) for _ in range(min(spec.concurrency, len(spec.items))))
            await self._merge()
        finally:
            self._context.fields["results"] = [result for _, result in sorted(self._results.items())]
            self._context.fields["failed"] = [
                {
                    "item": spec.items[index],
                    "index": index,
                    "error": {"kind": error.kind, "message": error.message},
                }
                for index, error in sorted(self._failures.items())
            ]
        endings = self._signals | (self._failures if len(self._failures) > spec.max_failures else {})
        if endings:
            raise most_urgent([endings[index] for index in sorted(endings)])
        return {}

    async def _merge(self) -> None:
        """Only when no item is parked, since merges go in order."""
        is_parked = any(isinstance(signal, Parked) for signal in self._signals.values())
        if self._isolation is None or is_parked or not self._spec.merge:
            return
        for index, result in sorted(self._results.items()):
            if result["kept"] and (conflict := await self._isolation.merge(index)):
                result["kept"], self._failures[index] = False, conflict

    def _queue(self) -> Iterator[int]:
        journal = self._context.journal
        for index in range(len(self._spec.items)):
            halt = journal.get(SETBACK, self._halt_key)
            # Replay meets an ending sooner than the first pass did. What had started by then goes on.
            ended = any(not isinstance(signal, Parked) for signal in self._signals.values())
            if (halt and index >= halt.data["started"]) or (
                ended and not journal.has(self._context.path(index))
            ):
                return
            self._started = index + 1
            yield index

    async def _work(self, queue: Iterator[int]) -> None:
        for index in queue:
            item = self._spec.items[index]
            inner = self._context.nested(index, **{self._spec.name: item, "index": index})
            kept = False
            try:
                kept = await self._one(index, inner)
            except ChildFailed as failure:
                self._fail(index, failure)
                message = f"This {self._spec.name} failed: {_name_of(item)}"
                self._context.run.notify(inner.key, "warning", message, once=True)
            except Signal as signal:
                self._signals[index] = signal
            unreached = dict.fromkeys(visible_shapes(self._spec.phases), SKIPPED)
            self._results[index] = {
                "item": item,
                "index": index,
                "kept": kept,
                **inner.fields,
                **unreached,
                **inner.own_results,
            }
            if isinstance(self._signals.get(index), Parked) and not self._gives_way(inner):
                return

    async def _one(self, index: int, inner: Context) -> bool:
        spec = self._spec
        if spec.budget_each:
            inner = replace(inner, accounts=(*inner.accounts, Account(inner.key, spec.budget_each, 0)))
        try:
            if not self._isolation:
                return await run_trial(spec.phases, spec.keep_if, inner)
            return await self._isolation.run(
                index, inner, self._in_isolation, commit=await self._start(inner)
            )
        except BudgetSpent as spent:
            if spent.owner != inner.key:
                raise
            raise ChildFailed("budget", spent.message, spent.phase) from None

    async def _start(self, inner: Context) -> str | None:
        if not self._spec.from_:
            return None
        name = str(await inner.evaluate(self._spec.from_) or "")
        if name.isprintable() and name and (commit := await Git(inner.workspace.root).commit_of(name)):
            return commit
        raise ChildFailed(
            "configuration", f"`from` is '{name}', which is no commit here. Fetch it.", inner.key
        )

    def _gives_way(self, inner: Context) -> bool:
        """Only an item with files of its own, and only while it waits for a person."""
        run = inner.run
        waits = (wait for key, wait in run.parked.items() if is_within(key, inner.key))
        return bool(self._isolation) and not run.pausing and any(map(QUESTION.holds, waits))

    async def _in_isolation(self, inner: Context) -> bool:
        """Nothing to roll back here: what is not kept is not merged."""
        try:
            await run_pass(self._spec.phases, inner)
        except Stopped as stop:
            self._signals[inner.names["index"]] = stop
        return not self._spec.keep_if or bool(await inner.evaluate(self._spec.keep_if))

    def _fail(self, index: int, failure: ChildFailed) -> None:
        self._failures[index] = failure
        journal = self._context.journal
        if len(self._failures) > self._spec.max_failures and not journal.get(SETBACK, self._halt_key):
            SETBACK.write(journal, self._halt_key, {"started": self._started})
