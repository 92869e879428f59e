"""Runs a workflow from its first phase to its outputs."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from mewcode.base.errors import PhaseFailure
from mewcode.base.signals import Parked, Signal, Stopped
from mewcode.engine.context import Context
from mewcode.engine.phases import ChildFailed, run_phase, run_phases
from mewcode.engine.state import read_project, read_state
from mewcode.journal.records import SessionEnd
from mewcode.spec.loader import Definition

FINALLY = "@finally"


@dataclass(frozen=True)
class Ending:
    status: str
    error: dict[str, str] | None = None
    message: str = ""
    """A `stop` phase's."""
    outputs: dict[str, Any] = field(default_factory=dict)
    printed: str | None = None
    last_text: str = ""
    """The result to show for a workflow that names none."""
    waiting: list[dict[str, Any]] = field(default_factory=list)
    worktree: str | None = None
    cause: Signal | PhaseFailure | None = None

    def stored(self) -> SessionEnd:
        return cast(SessionEnd, {name: value for name, value in vars(self).items() if name != "cause"})


def ending_of(cause: Signal | PhaseFailure) -> Ending:
    if isinstance(cause, Parked):
        raise cause
    if isinstance(cause, Stopped):
        return Ending("succeeded", message=cause.message)
    phase = cause.phase if isinstance(cause, Signal | ChildFailed) else ""
    status = cause.run_status if isinstance(cause, Signal) else "failed"
    return Ending(status, {"kind": cause.kind, "message": cause.message, "phase": phase}, cause=cause)


async def run_workflow(context: Context) -> Ending:
    """Raises `Parked`, which ends nothing."""
    workflow = context.definition.workflow
    read = {"state": await read_state(context), "project": await read_project(context)}
    context = replace(context, names={**context.names, **read})
    try:
        await run_phases(workflow.phases, context)
        ending = Ending("succeeded")
    except (Signal, ChildFailed) as cause:
        ending = ending_of(cause)
    texts = [context.results.get(phase.id, {}).get("text") for phase in workflow.phases]
    ending = replace(ending, last_text=next((text for text in reversed(texts) if text), ""))
    context = replace(context, key=context.path(FINALLY), finishing=True)
    for phase in workflow.finally_:
        try:
            await run_phase(phase, _knowing(ending, context))
        except Stopped:
            break
        except (Signal, ChildFailed) as cause:
            ending = _worse(ending, cause)
    return await _with_outputs(ending, _knowing(ending, context))


def _knowing(ending: Ending, context: Context) -> Context:
    run = {**context.names["run"], "status": ending.status, "error": ending.error}
    return replace(context, names={**context.names, "run": run})


def _worse(ending: Ending, cause: Signal | PhaseFailure) -> Ending:
    """The first thing that went wrong is the one to report."""
    later = ending_of(cause)
    return ending if ending.error else replace(ending, status=later.status, error=later.error, cause=cause)


async def _with_outputs(ending: Ending, context: Context) -> Ending:
    workflow = context.definition.workflow

    async def render(name: str, value: Any) -> Any:
        nonlocal ending
        try:
            return await context.render(value)
        except PhaseFailure as failure:
            ending = _worse(ending, PhaseFailure(failure.kind, f"In {name}: {failure.message}"))
            return None

    outputs = {name: await render(f"the output '{name}'", value) for name, value in workflow.outputs.items()}
    printed = await render("print", workflow.print)
    return replace(ending, outputs=outputs, printed=printed)


async def run_as_child(
    definition: Definition, inputs: Mapping[str, Any], context: Context, *, share_state: bool = False
) -> Ending:
    """Under `context`'s key and budgets, and in its workspace, with none of its names or results."""
    child = replace(
        context,
        definition=definition,
        workflow_key=context.key,
        state_owner=(context.state_owner or context.definition.name) if share_state else "",
        names={"inputs": inputs, "run": context.names["run"]},
        results=ChainMap(),
        fields={},
    )
    return await run_workflow(child)
