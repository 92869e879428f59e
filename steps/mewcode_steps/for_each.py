"""`for_each`: runs phases once for each item of a list."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, WithJsonSchema, WrapValidator

from mewcode.engine.branches import together
from mewcode.engine.context import SKIPPED, Context
from mewcode.engine.phases import ChildFailed, run_phases
from mewcode.engine.signals import Signal
from mewcode.files.model import FileModel
from mewcode.spec.checker import Checker
from mewcode.spec.expressions import BareTemplate
from mewcode.spec.fields import Identifier, Templated, TemplatedData, is_reading
from mewcode.spec.phase import Phase, Phases, visible_shapes
from mewcode.spec.shapes import ANYTHING, SCALAR, Shape, scalars


def _items(value: Any, validate: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and is_reading(info):
        return BareTemplate(value)
    # The list of a skipped phase is null, and has no items.
    return validate([] if value is None and not is_reading(info) else value)


class ForEach(FileModel):
    items: Annotated[
        list[TemplatedData], WrapValidator(_items), WithJsonSchema({"type": ["array", "string"]})
    ]
    phases: Phases
    name: Identifier = Field("item", alias="as")
    concurrency: Templated[Annotated[int, Field(ge=1)]] = 1
    max_failures: Templated[Annotated[int, Field(ge=0)]] = 0


class ForEachPhase(Phase):
    kind = "for_each"
    for_each: ForEach

    def children(self) -> Sequence[Phase]:
        return self.for_each.phases

    def exported(self) -> Sequence[Phase]:
        return ()

    def result_fields(self) -> Mapping[str, Shape]:
        error = scalars("kind", "message")
        return {
            "results": [{"item": ANYTHING, "index": SCALAR, **visible_shapes(self.children())}],
            "failed": [{"item": ANYTHING, "index": SCALAR, "error": error}],
        }

    async def perform(self, context: Context) -> Mapping[str, Any]:
        return await _Pass(self.for_each, context).run()

    def check(self, checker: Checker) -> None:
        spec = self.for_each
        if spec.name in ("inputs", "phases", "state", "run", "budget", "index"):
            checker.error(
                ("for_each", "as"), f"'{spec.name}' already means something", "Choose another name."
            )
        for name in sorted({"item", "index"} & visible_shapes(spec.phases).keys()):
            checker.error(
                ("for_each",), f"the id '{name}' would hide a field of 'results'", "Rename that phase."
            )
        beside = spec.phases if spec.concurrency != 1 else ()
        checker.inside(names={spec.name: ANYTHING, "index": SCALAR}, beside=beside).sequence(spec.phases)


class _Pass:
    def __init__(self, spec: ForEach, context: Context) -> None:
        self._spec = spec
        self._context = context
        self._results: dict[int, dict[str, Any]] = {}
        self._failures: dict[int, ChildFailed] = {}
        self._signals: dict[int, Signal] = {}
        self._started = 0
        self._halt_key = context.path("@halt")

    async def run(self) -> Mapping[str, Any]:
        spec, queue = self._spec, self._queue()
        try:
            await together(self._work(queue) for _ in range(min(spec.concurrency, len(spec.items))))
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
        if self._signals:
            raise max((signal for _, signal in sorted(self._signals.items())), key=lambda each: each.urgency)
        if len(self._failures) > spec.max_failures:
            raise self._failures[min(self._failures)]
        return {}

    def _queue(self) -> Iterator[int]:
        journal = self._context.journal
        for index in range(len(self._spec.items)):
            halt = journal.get("setback", self._halt_key)
            # Replay meets an ending sooner than the first pass did. What had started by then goes on.
            if (halt and index >= halt.data["started"]) or (
                self._signals and not journal.has(self._context.path(index))
            ):
                return
            self._started = index + 1
            yield index

    async def _work(self, queue: Iterator[int]) -> None:
        for index in queue:
            item = self._spec.items[index]
            inner = self._context.nested(index, **{self._spec.name: item, "index": index})
            try:
                await run_phases(self._spec.phases, inner)
            except ChildFailed as failure:
                self._fail(index, failure)
            except Signal as signal:
                self._signals[index] = signal
            unreached = dict.fromkeys(visible_shapes(self._spec.phases), SKIPPED)
            self._results[index] = {"item": item, "index": index, **unreached, **inner.own_results}

    def _fail(self, index: int, failure: ChildFailed) -> None:
        self._failures[index] = failure
        journal = self._context.journal
        if len(self._failures) > self._spec.max_failures and not journal.get("setback", self._halt_key):
            journal.record("setback", self._halt_key, {"started": self._started})
