"""`parallel`: runs phases together, each after the siblings that it `needs`."""

import asyncio
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo, model_validator

from mewcode.engine.branches import together
from mewcode.engine.context import Context
from mewcode.engine.phases import run_phase, skip_phase
from mewcode.errors import suggest
from mewcode.files.model import FileModel
from mewcode.spec.checker import Checker
from mewcode.spec.fields import Nested
from mewcode.spec.phase import COMMON_FIELDS, Phase, phase_list_schema, read_phases
from mewcode.spec.shapes import Shape


class Branches(Nested[Phase]):
    needs: dict[str, list[str]]


def _read_branches(value: Any, info: ValidationInfo) -> Branches:
    if isinstance(value, Branches):
        return value
    branches = Branches(read_phases(value, info, outer_keys=("needs",)))
    written = [raw.get("needs") or [] for raw in value if isinstance(raw, dict)]
    branches.needs = {
        phase.id: list(map(str, needs if isinstance(needs, list) else [needs]))
        for phase, needs in zip(branches, written, strict=True)
    }
    return branches


class Parallel(FileModel):
    model_config = FileModel.model_config | {
        "json_schema_extra": {"type": ["object", "array"], "items": {"x-ref": "Branch"}}
    }

    phases: Annotated[Branches, PlainValidator(_read_branches), phase_list_schema("Branch")]

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        return {"phases": value} if isinstance(value, list) else value


class ParallelPhase(Phase):
    kind = "parallel"
    parallel: Parallel

    def children(self) -> Sequence[Phase]:
        return self.parallel.phases

    def result_fields(self) -> Mapping[str, Shape]:
        return {child.id: child.shape() for child in self.children()}

    async def perform(self, context: Context) -> Mapping[str, Any]:
        ended = {child.id: asyncio.Event() for child in self.children()}
        results: dict[str, Mapping[str, Any]] = {}

        async def branch(child: Phase) -> None:
            # A branch sees only what it needs, so that timing cannot change what it reads.
            inner = context.nested()
            needs = self.parallel.phases.needs[child.id]
            try:
                for name in needs:
                    await ended[name].wait()
                    inner.results.update(results.get(name, {}))
                if all(name in results for name in needs):
                    await run_phase(child, inner)
                    results[child.id] = inner.own_results
                else:
                    skip_phase(child, inner)
            finally:
                context.results.update(inner.own_results)
                if child.id in inner.own_results:
                    context.fields[child.id] = inner.own_results[child.id]
                ended[child.id].set()

        context.fields.update(dict.fromkeys(ended))
        await together(map(branch, self.children()))
        return {}

    def check(self, checker: Checker) -> None:
        by_id = {child.id: child for child in self.children()}
        needs = self.parallel.phases.needs
        for index, child in enumerate(self.children()):
            where = ("parallel", "phases", index)
            if child.id in COMMON_FIELDS:
                checker.error(
                    (*where, "id"), f"'{child.id}' is a field of every result", "Choose another id."
                )
            for name in needs[child.id]:
                if name not in by_id:
                    checker.error((*where, "needs"), f"'{name}' is not a sibling", suggest(name, by_id))
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as cycle:
            where = ("parallel", "phases", list(by_id).index(cycle.args[1][0]))
            checker.error(
                where, f"'needs' forms a cycle: {' -> '.join(cycle.args[1])}", "Remove one of them."
            )
        earlier = {name: self._needed_by(name) for name in by_id}
        for child in self.children():
            after = [each for each in self.children() if each.id in earlier[child.id]]
            ordered = earlier[child.id] | {name for name in by_id if child.id in earlier[name]} | {child.id}
            beside = [each for each in self.children() if each.id not in ordered]
            checker.inside(after, beside=beside).sequence([child])

    def _needed_by(self, name: str) -> set[str]:
        found: set[str] = set()
        pending = [name]
        while pending:
            new = set(self.parallel.phases.needs.get(pending.pop(), ())) - found
            found |= new
            pending += new
        return found
