"""Turns a run's questions into dialogs, and what the person chose into answers."""

from dataclasses import replace

from mewcode.base.errors import PhaseFailure
from mewcode.engine.context import Context
from mewcode.engine.deadlines import CANCELLED
from mewcode.engine.waits import Answer, Question
from mewcode_cli.chat.approvals import ALL_EDITS, approval_dialog, pending_approvals
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.exit_plan_mode import KEEP_PLANNING
from mewcode_cli.chat.frontend import Choice, Dialog, Option
from mewcode_cli.chat.modes import current_mode, mode_after_plan, set_mode
from mewcode_cli.chat.plans import Plan
from mewcode_steps.agent.agent import Call
from mewcode_steps.features.subagents.ask_user import AskUserArguments
from mewcode_steps.features.subagents.records import JOB

DISMISSED = Answer("(nothing)", "They dismissed the question. Do not put it again, or assume a yes.")


async def put_question(chat: Chat, context: Context, question: Question) -> Answer | None:
    """None if nobody is there."""
    subject = question.subject
    pending = pending_approvals(context.run).pop(subject.key, None) if isinstance(subject, Call) else None
    dialog = await approval_dialog(subject, pending) if pending else _dialog(chat, question)
    choice = await chat.decide(presentable(dialog, context))
    if choice is None and not chat.frontend.is_attended:
        return None
    if choice and choice.value == ALL_EDITS and pending and dialog.options[-1].value == ALL_EDITS:
        # Unless the person has chosen plan mode meanwhile.
        if current_mode(chat) == "default":
            set_mode(chat, "acceptEdits")
        return Answer("yes")
    if question.choices:
        return _chosen(question, dialog, choice)
    if choice and choice.value.strip():
        return Answer(choice.value, choice.note)
    if choice and choice.note.strip():
        return Answer(choice.note)
    if question.purpose == "phase":
        raise _dismissal()
    return DISMISSED


def _dialog(chat: Chat, question: Question) -> Dialog:
    subject = question.subject
    if isinstance(subject, Plan):
        options = [
            Option("acceptEdits", "Yes, and accept its edits"),
            Option("default", "Yes, and ask before each edit"),
            Option(KEEP_PLANNING, "No, keep planning", "Say what to change", takes_note=True),
        ]
        if mode_after_plan(chat) == "bypass":
            options.insert(0, Option("bypass", "Yes, and bypass permissions as before"))
        return Dialog("plan", question.text, options, subject.text, "markdown", f"Saved in {subject.file}")
    if isinstance(subject, AskUserArguments):
        options = [Option(each, each) for each in dict.fromkeys(subject.options) if each.strip()]
        own_words = [Option("", "Something else", takes_note=True)] if options else []
        return Dialog("question", subject.question.strip(), options + own_words)
    options = [Option(each, each, takes_note=each == "no") for each in question.choices]
    return Dialog("approval" if question.purpose == "approval" else "question", question.text, options)


def presentable(dialog: Dialog, context: Context) -> Dialog:
    """Says who asks, and hides secrets."""
    redact = context.run.secrets.redact_text
    return replace(
        dialog,
        title=redact(f"{asker} asks: {dialog.title}" if (asker := _asker(context)) else dialog.title),
        options=[
            each._replace(label=redact(each.label), detail=redact(each.detail)) for each in dialog.options
        ],
        body=redact(dialog.body),
        reason=redact(dialog.reason),
        path=context.key,
    )


def _asker(context: Context) -> str:
    if job := context.journal.get(JOB, context.key):
        about = ": ".join(filter(None, (job.data["role"]["name"], job.data["description"])))
        return f"Sub-agent {job.data['id']} ({about})"
    if "/~agent" in context.key:
        return "A sub-agent"
    return "A workflow that this chat called" if context.workflow_key else ""


def _chosen(question: Question, dialog: Dialog, choice: Choice | None) -> Answer:
    """All but a choice that was offered is a refusal. A default is not taken, since it may be yes."""
    if (
        choice
        and choice.value in question.choices
        and any(choice.value == each.value for each in dialog.options)
    ):
        return Answer(choice.value, choice.note)
    if refusal := next((each for each in question.choices if each.lower() == "no"), None):
        return Answer(refusal, choice.note if choice else "")
    raise _dismissal()


def _dismissal() -> PhaseFailure:
    return PhaseFailure(CANCELLED, "The question was dismissed.", keep_progress=True)
