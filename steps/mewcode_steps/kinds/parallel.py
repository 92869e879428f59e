"""`parallel`: runs phases together, each after the siblings that it `needs`."""

import asyncio
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, cast

from pydantic import PlainValidator, ValidationInfo, model_validator

from mewcode.base.errors import suggest
from mewcode.base.signals import Parked, Signal, Stopped
from mewcode.engine.branches import most_urgent, together
from mewcode.engine.context import Context
from mewcode.engine.phases import ChildFailed, run_phase, skip_phase
from mewcode.engine.preflight import Preflight
from mewcode.engine.rewind import Rewinder
from mewcode.expressions.fields import Nested, Templated
from mewcode.expressions.shapes import Shape
from mewcode.files.model import FileModel
from mewcode.journal.keys import join
from mewcode.spec.checker import Checker
from mewcode.spec.phase import (
    COMMON_FIELDS,
    Phase,
    allows,
    any_writes,
    phase_list_schema,
    read_phases,
    walk_deep,
)
from mewcode_steps.kinds.isolation import BRANCHES, Isolation, rewind_branch, rewind_merges
from mewcode_steps.kinds.trials import require_repository


class Branches(Nested[Phase]):
    needs: dict[str, list[str]]

    def before(self, name: str) -> set[str]:
        found: set[str] = set()
        pending = [name]
        while pending:
            new = set(self.needs.get(pending.pop(), ())) - found
            found |= new
            pending += new
        return found

    def beside(self, name: str) -> set[str]:
        return {
            other
            for other in self.needs.keys() - self.before(name) - {name}
            if name not in self.before(other)
        }

    def in_order(self) -> list[str]:
        """As written, except that each comes after those that it needs."""
        ordered: list[str] = []
        while len(ordered) < len(self.needs):
            ordered.append(
                next(n for n, needs in self.needs.items() if n not in ordered and set(needs) <= set(ordered))
            )
        return ordered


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
    isolate: Templated[bool] = False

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
        isolation = await Isolation.open(context) if self.parallel.isolate else None
        agents = [each for each in self.children() if any(inner.calls_model for inner in walk_deep([each]))]
        if len(agents) > 1 and not isolation:
            context = context.giving(fan_out="together")
        await _Fork(self.parallel.phases, context, isolation).run()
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
        branches = self.parallel.phases
        for child in branches:
            after = [each for each in branches if each.id in branches.before(child.id)]
            beside = [each for each in branches if each.id in branches.beside(child.id)]
            checker.inside(after, beside=beside, isolated=bool(self.parallel.isolate)).sequence([child])

    def preflight(self, preflight: Preflight) -> None:
        if preflight.render(self.parallel.isolate):
            require_repository(preflight, "isolate")

    def facts(self, preflight: Preflight) -> list[str]:
        needs = [
            f"{name} needs {', '.join(each)}" for name, each in self.parallel.phases.needs.items() if each
        ]
        return needs + (
            [f"isolate: {preflight.shown(self.parallel.isolate)}"] if self.parallel.isolate else []
        )

    def rewind(self, old: Phase, rewinder: Rewinder, key: str) -> bool:
        before, after = cast(ParallelPhase, old).parallel.phases, self.parallel.phases
        new = {child.id: child for child in after}
        dirty = new.keys() - before.needs.keys()
        for child in before:
            if child.id not in new or set(before.needs[child.id]) != set(after.needs[child.id]):
                rewinder.drop(join(key, child.id), "it was removed, or its needs changed")
                dirty.add(child.id)
            elif rewinder.phase(child, new[child.id], join(key, child.id)):
                dirty.add(child.id)
        isolated = rewinder.draft.has(join(key, BRANCHES))
        writers = set() if isolated else {child.id for child in before if any_writes([child])}
        dropped: set[str] = set()
        while again := {
            name: reason
            for name in before.needs.keys() - dropped
            if (reason := _why_also(name, before, dirty | dropped, writers))
        }:
            for name, reason in again.items():
                rewinder.drop(join(key, name), reason)
            dropped |= again.keys()
        for name in dirty | dropped if isolated else ():
            rewind_branch(rewinder, key, name)
        if dirty:
            rewind_merges(rewinder, key)
        return bool(dirty)


def _why_also(name: str, branches: Branches, again: set[str], writers: set[str]) -> str | None:
    """Why a branch cannot be reused, whole or in part, given those that run `again`."""
    if needed := again & branches.before(name):
        return f"it needs {min(needed)}"
    if name in writers and (shared := (again if name not in again else writers) & branches.beside(name)):
        return f"it may have changed files while {min(shared)} ran"
    return None


class _Fork:
    def __init__(self, branches: Branches, context: Context, isolation: Isolation | None) -> None:
        self._branches = branches
        self._context = context
        self._isolation = isolation
        self._ended = {child.id: asyncio.Event() for child in branches}
        self._passed: dict[str, Mapping[str, Any]] = {}
        """For each branch that lets others follow it, the results that they see."""
        self._stops: dict[str, Stopped] = {}
        context.fields.update(dict.fromkeys(self._ended))

    async def run(self) -> None:
        try:
            await together(map(self._branch, self._branches))
        except Parked:
            raise
        except (Signal, ChildFailed) as ending:
            conflict = await self._merge()
            raise most_urgent([ending, conflict] if conflict else [ending]) from None
        if conflict := await self._merge():
            raise conflict

    async def _branch(self, child: Phase) -> None:
        # A branch sees only what it needs, so that timing cannot change what it reads.
        inner, needs = self._context.nested(), self._branches.needs[child.id]

        async def work(context: Context) -> bool:
            try:
                await run_phase(child, context)
            except Stopped as stop:
                # Held until the branch's work is ready to be merged.
                self._stops[child.id] = stop
            return True

        try:
            for name in needs:
                await self._ended[name].wait()
                inner.results.update(self._passed.get(name, {}))
            if not all(name in self._passed and name not in self._stops for name in needs):
                return skip_phase(child, inner)
            if self._isolation:
                earlier = self._branches.before(child.id)
                built_on = [
                    name for name in self._branches.in_order() if name in earlier and self._succeeded(name)
                ]
                await self._isolation.run(child.id, inner, work, built_on)
            else:
                await work(inner)
            self._passed[child.id] = inner.own_results
            if child.id in self._stops:
                raise self._stops[child.id]
        finally:
            self._context.results.update(inner.own_results)
            self._context.fields[child.id] = inner.own_results.get(child.id)
            self._ended[child.id].set()

    def _succeeded(self, name: str) -> bool:
        return name in self._passed and bool(self._passed[name][name]["ok"])

    async def _merge(self) -> ChildFailed | None:
        """Returns the first conflict that is not allowed."""
        failures: dict[str, ChildFailed] = {}
        for name in filter(self._succeeded, self._branches.in_order()) if self._isolation else ():
            assert self._isolation
            held_back_by = min(failures.keys() & self._branches.before(name), default=None)
            if failure := await self._isolation.merge(name, held_back_by=held_back_by):
                failures[name] = failure
                error = {"kind": failure.kind, "message": failure.message}
                result = self._passed[name][name] | {"ok": False, "status": "failed", "error": error}
                self._context.fields[name] = self._context.results[name] = result
        for child in self._branches:
            if child.id in failures and not allows(
                await self._context.render(child.allow_failure), failures[child.id].kind
            ):
                return failures[child.id]
        return None
