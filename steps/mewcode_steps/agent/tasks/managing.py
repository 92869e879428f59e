"""Tasks and sub-agents as a person manages them. `conversation` is a name in the run's own workflow."""

from collections.abc import Callable
from dataclasses import dataclass

from mewcode.budget.usage import Usage
from mewcode.engine.run import Run
from mewcode.errors import UsageError, suggest
from mewcode_steps.agent.subagents.family import Family, Job, Scope, Status, watchers
from mewcode_steps.agent.tasks.board import Board, Task


@dataclass(frozen=True)
class Child:
    id: str
    type: str
    description: str
    status: Status
    in_background: bool
    spent: Usage
    result: str
    """Whole; empty until it has ended."""
    path: str
    """Its events have this path, or one below it."""


def list_tasks(run: Run, conversation: str) -> list[Task]:
    return Board.of(run, Scope(conversation, "")).tasks


def list_children(run: Run, conversation: str) -> list[Child]:
    family = Family.of(run, Scope(conversation, ""))
    return [_child(family, job) for job in family.latest().values()]


async def stop_child(run: Run, conversation: str, child_id: str) -> Child:
    """The model is told at its next step. Raises `UsageError`."""
    family = Family.of(run, Scope(conversation, ""))
    children = family.latest()
    if child_id not in children:
        raise UsageError(f"There is no sub-agent '{child_id}'. {suggest(child_id, children)}".strip())
    await family.stop(children[child_id], "The user stopped it.")
    return _child(family, children[child_id])


def on_child_ended(run: Run, listener: Callable[[Child], None]) -> None:
    """For this session, whenever a background child of a conversation's own agent ends."""

    def tell(family: Family, job: Job) -> None:
        if not job.owner:
            listener(_child(family, job))

    watchers(run).append(tell)


def _child(family: Family, job: Job) -> Child:
    spent, ending = Usage(), family.ending(job)
    for each in family.jobs_of(job.id):
        spent = spent.plus(family.run.ledger.spent(each.key))
    result = "\n".join([*ending["notes"], ending["text"]]) if ending else ""
    status, in_background = family.status(job), family.in_background(job)
    return Child(job.id, job.role["name"], job.description, status, in_background, spent, result, job.key)
