"""The facts of the status line."""

from typing import NamedTuple

from mewcode.base.errors import PhaseFailure
from mewcode.base.usage import Usage
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.modes import current_mode
from mewcode_cli.chat.partner import Partner, partner_phase
from mewcode_steps.agent.model_choice import model_for
from mewcode_steps.agent.shared_conversations import shared_conversation
from mewcode_steps.features.subagents.family import Family, Scope
from mewcode_steps.features.subagents.records import BACKGROUND
from mewcode_steps.features.tasks.board import Task
from mewcode_steps.features.tasks.manager import list_tasks
from mewcode_steps.models.protocol import ModelInfo
from mewcode_steps.tools.background import all_commands


class Status(NamedTuple):
    mode: str = ""
    model: str = ""
    context_used: int = 0
    context_window: int = 0
    usage: Usage = Usage()
    background_tasks: int = 0


def status_of(chat: Chat) -> Status:
    """Quick enough to call for each frame."""
    if not chat.is_open:
        return Status()
    partner, run = Partner.of(chat.context), chat.run
    status = Status(current_mode(chat), usage=run.ledger.spent())
    if info := _model(chat, partner):
        status = status._replace(model=info.name, context_window=info.context_window)
    if not (name := partner.phase and partner.phase.conversation):
        return status
    conversation = shared_conversation(chat.context, name)
    children = Family.of(run, Scope(name, "")).live
    return status._replace(
        context_used=conversation.tokens(info.identity if info else "") if conversation else 0,
        background_tasks=sum(
            bool(run.journal.get(BACKGROUND, key)) and not task.done() for key, task in children.items()
        )
        + sum(not each.ending for each in all_commands(run).values()),
    )


def checklist_of(chat: Chat) -> list[Task]:
    """The agent's task list, while any of it is left to do."""
    name = chat.is_open and (phase := partner_phase(chat)) and phase.conversation
    tasks = list_tasks(chat.run, name) if name else []
    return tasks if any(each.status != "completed" for each in tasks) else []


def _model(chat: Chat, partner: Partner) -> ModelInfo | None:
    """During a reply it is the agent's own, which may be a fallback."""
    if partner.agent and partner.agent.context.key in chat.run.cancellers:
        return partner.agent.model.info
    try:
        return model_for(partner.phase, chat.context).info if partner.phase else None
    except PhaseFailure:
        # The next reply reports it.
        return None
