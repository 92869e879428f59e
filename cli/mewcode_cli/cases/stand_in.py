"""Performs a case's phases: from a stub if there is one, else for real with the scripted model."""

import asyncio
import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mewcode.base.errors import PhaseFailure, suggest
from mewcode.base.signals import BudgetSpent, Failed
from mewcode.base.units import format_duration
from mewcode.base.usage import Usage
from mewcode.engine.context import Context
from mewcode.engine.records import ANSWER
from mewcode.journal.index import Index
from mewcode.journal.keys import is_within
from mewcode.journal.ledger import Reservation
from mewcode.journal.records import PHASE, RESULT, UNWOUND
from mewcode.spec.loader import Definition
from mewcode.spec.meaning import meaning
from mewcode.spec.phase import Phase, walk_deep
from mewcode.workspace.acts import Act
from mewcode_cli.cases.comparison import PathMask, compare, differs, names_path
from mewcode_cli.cases.model import Case, Stub
from mewcode_steps.kinds.agent import ExecutePhase
from mewcode_steps.kinds.publish.kind import PublishPhase
from mewcode_steps.kinds.publish.publication import Published
from mewcode_steps.kinds.values import RememberPhase
from mewcode_steps.models.protocol import OnDelta, Reply, Request
from mewcode_steps.models.providers.scripted import Script, ScriptedModel

# Kinds that touch nothing outside the case. A recording runs only them and the phases that hold others.
HARMLESS = frozenset({"set", "remember", "stop", "skip", "fail", "wait"})
TURN_SECONDS = 5
CANCEL_SECONDS = 30


class CaseModel(ScriptedModel):
    def __init__(self, case: Case) -> None:
        price = {"price": case.price} if case.price else {}
        super().__init__(Script.model_validate({"replies": case.replies} | price), "The case")
        self.turns_used = [0] * len(case.replies)
        self.faults: list[str] = []

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        replies = self._script.replies
        index = next((index for index, each in enumerate(replies) if each.answers(request)), None)
        if index is None or request.turn > len(replies[index].turns):
            self.faults.append(f"There is no reply for turn {request.turn} of {request.path}. Add one.")
        if index is not None:
            self.turns_used[index] = max(self.turns_used[index], request.turn)
        return await super().stream(request, on_delta)


class StandIn:
    def __init__(self, case: Case, definition: Definition, places: PathMask) -> None:
        self.model = CaseModel(case)
        self.given: dict[int, dict[str, Any]] = {}
        """By the index of each stub that was used, what its phase was given."""
        self.changed: dict[str, Any] = {}
        self.root: Path | None = None
        """Of the run's own files."""
        self.remembered: dict[str, Any] = {}
        self._case = case
        self._places = places
        self._ids = {phase.id for phase in walk_deep(definition.top_phases)}
        self._faults: list[str] = []
        self._answered: set[str] = set()
        self._timers: dict[str, asyncio.Timeout] = {}
        self._in_order = case.recorded is not None

    async def perform(self, phase: Phase, context: Context) -> Mapping[str, Any]:
        self.root = self.root or context.workspace.root
        if context.attempt > 1:
            self.put_reads(context.journal, context.key)
        if (index := self._stub_for(phase, context)) is not None:
            return await self._stubbed(index, phase, context)
        if phase.kind == "wait":
            return {}
        if self._case.recorded and not (phase.inner() or phase.kind in HARMLESS):
            raise self._fault(f"The phase {context.key} is not in the recording.", context)
        if phase.kind == "ask":
            self._answer(phase, context)
        if isinstance(phase, PublishPhase):
            return await phase.perform(context, rehearsal=True)
        if phase.inner() and phase.timeout:
            return await self._until_told(phase, context)
        fields = await phase.perform(context)
        if isinstance(phase, RememberPhase):
            self.remembered |= self._places(phase.remember)
        return fields

    async def _until_told(self, phase: Phase, context: Context) -> Mapping[str, Any]:
        """Performs a phase that a stub inside it can time out."""
        try:
            async with asyncio.timeout(None) as self._timers[context.key]:
                return await phase.perform(context)
        except TimeoutError:
            message = f"Timed out after {format_duration(phase.timeout or 0)}."
            raise PhaseFailure("timeout", message, keep_progress=True) from None

    async def _time_out(self, pattern: str, context: Context) -> None:
        """Once the other stubs inside that phase have had their turn."""
        around = [key for key in self._timers if is_within(context.key, key) and names_path(pattern, key)]
        if not around:
            raise self._fault(f"No phase '{pattern}' around {context.key} has a timeout.", context)
        inside = {index for index, stub in enumerate(self._case.stubs) if is_within(stub.phase, around[-1])}
        patience = time.monotonic() + TURN_SECONDS
        while not all(self._is_over(index, context) for index in inside) and time.monotonic() < patience:
            await asyncio.sleep(0.002)
        self._timers[around[-1]].reschedule(0)

    def _is_over(self, index: int, context: Context) -> bool:
        stub = self._case.stubs[index]
        ended = context.journal.first(stub.phase, PHASE, UNWOUND)
        return index in self.given and bool(ended or stub.attempt or stub.cancelled or stub.timed_out)

    def put_reads(self, journal: Index, under: str = "") -> None:
        for key, value in self._case.recorded.reads.items() if self._case.recorded else ():
            if is_within(key, under):
                RESULT.write(journal, key, {"value": value})

    def _fault(self, message: str, context: Context) -> Failed:
        self._faults.append(message)
        return Failed(message, context.key)

    def _stub_for(self, phase: Phase, context: Context) -> int | None:
        fitting = [
            (i, s.phase) for i, s in enumerate(self._case.stubs) if s.attempt in (None, context.attempt)
        ]
        found = [index for index, pattern in fitting if pattern == context.key]
        if not (found or self._case.recorded):
            found = [
                index
                for index, pattern in fitting
                if names_path(pattern, context.key) and not (phase.inner() and pattern.endswith("*"))
            ]
        return found[0] if found else None

    def _answer(self, phase: Phase, context: Context) -> None:
        fitting = [pattern for pattern in self._case.answers if names_path(pattern, context.key)]
        if not fitting:
            return
        pattern = max(fitting, key=len)
        self._answered.add(pattern)
        text, choices = self._case.answers[pattern], getattr(phase, "choices", ())
        if choices and text not in choices:
            raise self._fault(f"'{text}' does not answer {context.key}. {suggest(text, choices)}", context)
        ANSWER.write(
            context.journal, context.path("question"), {"text": text, "note": "", "by": "case", "user": None}
        )

    async def _stubbed(self, index: int, phase: Phase, context: Context) -> Mapping[str, Any]:
        stub = self._case.stubs[index]
        if stub.cancelled or stub.timed_out:
            self.given[index] = {}
            if stub.timed_out:
                await self._time_out(stub.timed_out, context)
            await asyncio.sleep(CANCEL_SECONDS)
            raise self._fault(f"The phase {context.key} was not cancelled.", context)
        await self._wait_for_turn(index, context)
        if stub.usage and not (self._case.recorded and index in self.given):
            paid = Reservation(context.journal.next_seq, context.key, Usage(), ())
            context.run.ledger.settle(paid, Usage(**dict(stub.usage)))
        self.given[index] = self._places(given_to(phase))
        self._faults += self._check(stub, self.given[index], phase, context.key)
        async with context.workspace.own_act(Act() if stub.files else None):
            write_files(context.workspace.root, stub.files)
        if "changed" in stub.result:
            self.changed[context.key] = stub.result["changed"]
        if stub.out_of_budget is not None:
            raise _budget_spent(stub, context)
        fields = stub.result if self._case.recorded else _completed(stub, phase)
        if stub.error:
            raise PhaseFailure(stub.error.kind, stub.error.message, fields=fields)
        if self._case.recorded and phase.kind != "run":
            return fields
        if phase.kind in ("run", "check") and (code := fields.get("exit_code")):
            kind = "cannot_run" if fields.get("ran") is False else "command"
            raise PhaseFailure(kind, f"The command exited with {code}.", fields=fields)
        return await phase.judged(fields, context) if isinstance(phase, ExecutePhase) else fields

    async def _wait_for_turn(self, index: int, context: Context) -> None:
        """Recorded phases end in the order that they did, which a fan-out's outcome may depend on."""
        previous = self._case.stubs[index - 1]
        if index == 0 or previous.cancelled or previous.phase == context.key or index in self.given:
            return
        patience = time.monotonic() + TURN_SECONDS
        while self._in_order and not self._is_over(index - 1, context):
            await asyncio.sleep(0.002)
            self._in_order &= time.monotonic() < patience

    def _check(self, stub: Stub, given: dict[str, Any], phase: Phase, path: str) -> Iterator[str]:
        if self._case.recorded:
            for key in sorted({*stub.given, *given}) if stub.given is not None else ():
                yield from differs(f"{path}: '{key}'", (stub.given or {}).get(key), given.get(key))
            return
        for key, wanted in (stub.given or {}).items():
            yield from compare(f"{path}: '{key}'", wanted, given.get(key))
        known = {*phase.result_fields(), "changed"}
        for key in sorted(stub.result.keys() - known):
            yield f"The result of {path} has no field '{key}'. {suggest(key, known)}"

    def faults(self) -> list[str]:
        case, faults = self._case, [*self._faults, *self.model.faults]
        for index, stub in enumerate(case.stubs):
            # In a recording, the diff of the path says it better.
            if index not in self.given and not (case.recorded and (stub.cancelled or case.expect.path)):
                faults.append(self._unused("stub", stub.phase))
        for reply, used in zip(case.replies, self.model.turns_used, strict=True):
            if not used:
                faults.append(self._unused("reply", reply.phase))
            elif used < len(reply.turns):
                faults.append(f"Turn {used + 1} of the reply for '{reply.phase}' was never used.")
        faults += [self._unused("answer", each) for each in case.answers if each not in self._answered]
        faults += filter(None, (self._unknown("expected status", each) for each in case.expect.phases))
        return list(dict.fromkeys(faults))

    def _unused(self, what: str, pattern: str) -> str:
        return self._unknown(what, pattern) or f"The {what} for '{pattern}' was never used."

    def _unknown(self, what: str, pattern: str) -> str:
        for step in pattern.split("/"):
            if not (step in self._ids or step.isdecimal() or set(step) & set("*@") or step == "part"):
                return f"The {what} for '{pattern}' names no phase. {suggest(step, self._ids)}"
        return ""


def given_to(phase: Phase) -> dict[str, Any]:
    """The rendered keys that decide what a phase does: its prompt or script, and its options."""
    written = {key: value for key, value in meaning(phase, {}).items() if key in phase.model_fields_set}
    keys = {
        name: field.alias for name, field in type(phase).model_fields.items() if field.alias == phase.kind
    }
    given: dict[str, Any] = json.loads(
        json.dumps({keys.get(k, k): v for k, v in written.items()}, default=str)
    )
    del given["id"]
    return {key: value for key, value in _filled(given).items() if value != {}}


def _filled(mapping: dict[str, Any]) -> dict[str, Any]:
    """Without empty options, so that a new option with an empty default changes no recording."""
    kept = {key: value for key, value in mapping.items() if value not in (None, [])}
    return {key: _filled(value) if isinstance(value, dict) else value for key, value in kept.items()}


def _completed(stub: Stub, phase: Phase) -> dict[str, Any]:
    shapes = phase.result_fields()
    fields: dict[str, Any] = {name: [] if isinstance(shape, list) else None for name, shape in shapes.items()}
    fields |= {"text": ""} if "text" in shapes else {}
    if phase.kind in ("run", "check"):
        stdout = str(stub.result.get("stdout", stub.result.get("text", "")))
        code = None if stub.error else 0
        ran = not stub.error and stub.result.get("exit_code") not in (126, 127)
        fields |= {"exit_code": code} | (
            {"stderr": "", "truncated": False} if phase.kind == "run" else {"ran": ran}
        )
        return fields | stub.result | {"stdout": stdout, "text": stdout.strip()}
    if phase.kind == "publish" and not stub.error:
        return stub.result | {"output": asdict(Published("created")) | (stub.result.get("output") or {})}
    return fields | stub.result


def _budget_spent(stub: Stub, context: Context) -> BudgetSpent:
    message = stub.error.message if stub.error else "The budget is spent."
    owners = [each.owner for each in context.accounts if names_path(stub.out_of_budget or "", each.owner)]
    return BudgetSpent(message, context.key, owner=owners[-1] if owners else "", measure="usd")


def write_files(root: Path, files: Mapping[str, str | None]) -> None:
    """None deletes. Deletions go first, since a file may take a folder's place."""
    for name in (name for name, content in files.items() if content is None):
        if not (root / name).is_dir() and (root / name).parent.is_dir():
            (root / name).unlink(missing_ok=True)
    for name, content in files.items():
        if content is not None:
            file = root / name
            if file.is_dir():
                file.rmdir()
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.encode(errors="surrogateescape"))
