"""Tasks and sub-agents as a person manages them. `conversation` is a name in the run's own workflow."""

from collections.abc import Callable
from dataclasses import dataclass

from mewcode.base.errors import UsageError, suggest
from mewcode.base.usage import Usage
from mewcode.engine.context import Context
from mewcode.engine.run import Run
from mewcode_steps.agent.assembly import cast_phase, equipped
from mewcode_steps.agent.phase import AgentKind
from mewcode_steps.agent.shared_conversations import shared_conversation
from mewcode_steps.features.subagents.family import Family, Job, Scope, Status, watchers
from mewcode_steps.features.subagents.feature import SubAgents
from mewcode_steps.features.tasks.board import Board, Task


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


async def resume_children(phase: AgentKind, context: Context) -> None:
    """Lets a resumed chat's background children go on now, not only when the next reply begins.

    `phase` is the resolved phase that replies; `context` is any of that workflow, such as the prompt's.
    """
    name = phase.conversation or ""
    if not any(
        each.in_background and each.status == "interrupted" for each in list_children(context.run, name)
    ):
        return
    phase, role = await cast_phase(phase, context) if phase.role else (phase, None)
    async with equipped(phase, context, role=role) as parent:
        if conversation := shared_conversation(context, name):
            parent.conversation = conversation
            parent.feature(SubAgents).pick_up()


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
