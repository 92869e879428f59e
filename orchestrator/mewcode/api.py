"""Runs workflows from a program. Use these through `import mewcode`."""

import asyncio
import inspect
import json
import logging
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from mewcode import api_types as public
from mewcode.base import events, paths
from mewcode.base.errors import Problem, UsageError, suggest
from mewcode.config.settings import PermissionMode
from mewcode.engine.branches import first_of
from mewcode.engine.control import POLL_SECONDS, answer_run
from mewcode.engine.launch import Launch
from mewcode.engine.outcome import Outcome, recorded_outcome
from mewcode.engine.resume import Resume, resume_run
from mewcode.engine.run import Host
from mewcode.engine.start import start_run
from mewcode.files.validation import explain
from mewcode.journal.budget import Budget, parse_budget
from mewcode.journal.history import History
from mewcode.journal.sqlite import SqliteStore
from mewcode.spec.loader import load_named

_MODES = get_args(get_args(PermissionMode)[0])
_SILENCE = logging.NullHandler()

_Caps = str | Mapping[str, float | str]
_OnEvent = Callable[[public.Event], object]


async def run(
    workflow: str | os.PathLike[str],
    inputs: Mapping[str, Any] | None = None,
    *,
    directory: str | os.PathLike[str] = ".",
    model: str | list[str] | None = None,
    budget: _Caps | None = None,
    permission_mode: str | None = None,
    run_id: str | None = None,
    on_event: _OnEvent | None = None,
) -> public.Result:
    """Runs a workflow, given by path or name, in `directory`. A run that fails is a result too.

    With the `run_id` of an existing run, resumes that run, or reports it if it succeeded.
    """
    folder, caps = _folder(directory), _budget(budget)
    definition = load_named(os.fspath(workflow), folder, has_budget=caps is not None)
    launch = Launch(definition, folder, _inputs(inputs or {}), caps, _options(model, permission_mode), run_id)
    return await _carry_out(
        lambda host: start_run(launch, host, asyncio.Event()), on_event, definition.warnings
    )


async def resume(
    run_id: str,
    *,
    budget: _Caps | None = None,
    edited: bool = False,
    start_at: str | None = None,
    on_event: _OnEvent | None = None,
) -> public.Result:
    """Continues a run without repeating finished work."""
    how = Resume(_budget(budget), edited, start_at)

    async def continue_run(host: Host) -> Outcome:
        return await resume_run(await _known(host, run_id), host, asyncio.Event(), how)

    return await _carry_out(continue_run, on_event)


async def answer(
    run_id: str, text: str, *, note: str = "", phase: str | None = None, on_event: _OnEvent | None = None
) -> public.Result:
    """Answers a run's question and continues it. If it is running elsewhere, waits until it stops."""
    if not (isinstance(text, str) and isinstance(note, str)):
        raise UsageError("An answer and its note must be text.")

    async def answer_and_continue(host: Host) -> Outcome:
        known = await _known(host, run_id)
        if await answer_run(host, known, text, note, phase):
            return await resume_run(known, host, asyncio.Event())
        while await host.store.is_owned(known):
            await asyncio.sleep(POLL_SECONDS)
        return recorded_outcome(await History.load(host.store, known))

    return await _carry_out(answer_and_continue, on_event)


async def _carry_out(
    work: Callable[[Host], Awaitable[Outcome]], on_event: _OnEvent | None, warnings: Sequence[Problem] = ()
) -> public.Result:
    if on_event is not None and (not callable(on_event) or inspect.iscoroutinefunction(on_event)):
        raise UsageError("on_event must be a plain function. For async work, pass a queue's put_nowait.")
    # With no handler at all, logging would write warnings to stderr.
    logging.getLogger("mewcode").addHandler(_SILENCE)

    def listen(event: events.Event) -> None:
        if on_event is not None and (told := _event(event)):
            on_event(told)
            for warning in warnings if isinstance(told, public.RunStarted) else ():
                on_event(public.Notice(phase="", level="warning", message=str(warning)))

    async def with_store() -> Outcome:
        store = SqliteStore(paths.home())
        try:
            return await work(Host(paths.home(), store, listen))
        finally:
            await store.close()

    # In a task of its own, so that a second cancellation cannot cut the clean-up short.
    return _result(await first_of(with_store()))


async def _known(host: Host, run_id: str) -> str:
    """Unlike the command line, takes no abbreviation: a program could hit the wrong run unnoticed."""
    entry = await host.store.entry(run_id)
    if entry is None:
        raise UsageError(f"There is no run '{run_id}'. List them with: mewcode flow runs --all")
    return entry.id


def _folder(directory: str | os.PathLike[str]) -> Path:
    folder = Path(directory).expanduser()
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder. Give `directory` one that exists.")
    return folder.resolve()


def _inputs(given: Mapping[str, Any]) -> dict[str, Any]:
    inputs = {}
    for name, value in given.items():
        try:
            inputs[name] = json.loads(json.dumps(value, default=os.fspath, allow_nan=False))
        except (TypeError, ValueError):
            raise UsageError(f"The input '{name}' must be made of JSON values and paths.") from None
    return inputs


def _budget(caps: _Caps | None) -> Budget | None:
    if isinstance(caps, str):
        return parse_budget(caps)
    example = 'Write it as {"usd": 2, "tokens": "500k", "time": "10m"}.'
    if not isinstance(caps, Mapping | None):
        raise UsageError(f"{caps!r} is not a budget. {example}")
    try:
        budget = Budget.model_validate(dict(caps or {}))
    except ValidationError as error:
        finding = next(explain(Budget, error))
        raise UsageError(f"In the budget, {finding.message}. {finding.hint or example}") from None
    return budget if budget.caps else None


def _options(model: str | list[str] | None, permission_mode: str | None) -> dict[str, Any]:
    mode = "bypass" if permission_mode == "bypassPermissions" else permission_mode
    if mode is not None and mode not in _MODES:
        raise UsageError(f"There is no permission mode '{mode}'. {suggest(mode, _MODES)}")
    return {name: value for name, value in (("model", model), ("permission_mode", mode)) if value}


def _event(event: events.Event) -> public.Event | None:
    match event:
        case events.RunStarted():
            return public.RunStarted(run_id=event.run_id, workflow=event.workflow, resumed=event.resumed)
        case events.PhaseStarted():
            return public.PhaseStarted(phase=event.path, kind=event.kind)
        case events.PhaseEnded():
            usage = public.Usage(**event.spent.public())
            return public.PhaseEnded(
                phase=event.path, kind=event.kind, status=event.status, reused=event.reused, usage=usage
            )
        case events.Notice():
            return public.Notice(phase=event.path, level=event.level, message=event.message)
    return None


def _result(outcome: Outcome) -> public.Result:
    error = outcome.error
    return public.Result(
        run_id=outcome.run_id,
        status=outcome.status,
        outputs=outcome.outputs,
        error=public.Failure(kind=error["kind"], message=error["message"], phase=error["phase"])
        if error
        else None,
        usage=public.Usage(**outcome.usage.public()),
        waiting=tuple(map(_wait, outcome.waiting)),
        exit_code=outcome.exit_code,
    )


def _wait(wait: Mapping[str, Any]) -> public.Wait:
    choices = tuple(wait.get("choices") or ())
    return public.Wait(phase=wait["phase"], due=wait["due"], text=wait.get("text"), choices=choices)
