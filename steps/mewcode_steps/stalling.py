"""Tells whether an iteration of a loop got anywhere."""

from collections.abc import Sequence

from mewcode.engine.context import Context
from mewcode.spec.expressions import Expression
from mewcode.spec.phase import Phase, kind_named, walk_deep


class Progress:
    def __init__(self, body: Sequence[Phase], condition: Expression | None) -> None:
        self.has_agent = any(phase.calls_model for phase in walk_deep(body))
        self._must_write = any(phase.must_write for phase in walk_deep(body))
        self._condition = condition
        self._said: set[str] = set()

    async def made_in(self, iteration: Context) -> bool:
        if self._condition:
            return bool(await iteration.evaluate(self._condition))
        ended = [
            (kind_named(record.data["kind"]), record.data["result"])
            for record in iteration.journal.under(iteration.key, "phase")
        ]
        if self._must_write:
            return any(result.get("changed") for kind, result in ended if kind.must_write)
        results = [result for kind, result in ended if kind.calls_model or not self.has_agent]
        new = {result["text"] for result in results if result.get("text")} - self._said
        self._said |= new
        return bool(new) or any(result.get("changed") for result in results)
