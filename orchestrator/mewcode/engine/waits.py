"""Waits for a person or for a time, and parks the run when that may take long."""

import asyncio
import os
import pwd
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from mewcode.base.errors import PhaseFailure
from mewcode.base.signals import Parked
from mewcode.base.units import format_time
from mewcode.engine.branches import first_of
from mewcode.engine.context import Context
from mewcode.engine.records import ANSWER, QUESTION, TIMER, Answered
from mewcode.engine.run import Can
from mewcode.journal.store import Record

# Unattended, a longer wait gives the process back and leaves the run to be resumed.
LONGEST_SLEEP = 300
# Short naps, because a suspended machine's timers stand still while the wall clock does not.
NAP_SECONDS = 0.2


@dataclass(frozen=True)
class Question:
    text: str
    choices: Sequence[str] = ()
    default: str | None = None
    timeout: float | None = None
    """In wall-clock seconds, parked time included."""
    purpose: Literal["phase", "approval", "agent"] = "agent"
    """Whether an `ask` phase, the permission pipeline or an agent wants to know."""
    subject: Any = None
    """What it is about, such as a tool call, for a person who can show more than text. Not journaled."""


class Answer(NamedTuple):
    text: str
    note: str = ""
    attachments: Sequence[str] = ()


def given_answer(text: str, note: str, by: str) -> Answered:
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = f"uid {os.getuid()}"
    return {"text": text, "note": note, "by": by, "user": None if by == "default" else user}


async def ask(context: Context, key: str, question: Question, *, park: bool = True) -> Answered | None:
    """The answer: `text`, `note`, `by`, `user`. With nobody there it parks, or else gives None."""
    journal, person = context.journal, context.run.host.person
    if answer := journal.get(ANSWER, key):
        return answer.data
    if person is None and not park:
        return None
    asked = journal.get(QUESTION, key)
    # An edit may have changed the timeout, which still counts from when the question was first put.
    if asked is None or asked.data["timeout"] != question.timeout:
        since = asked.data["since"] if asked else time.time()
        asked = QUESTION.write(
            journal,
            key,
            {
                "phase": context.key,
                "text": question.text,
                "choices": question.choices,
                "since": since,
                "timeout": question.timeout,
                "due": question.timeout and since + question.timeout,
            },
        )

    async def from_person() -> None:
        assert person
        shown = replace(question, text=context.run.secrets.redact_text(question.text))
        if given := await person.ask(context, shown):
            data = given_answer(given.text, given.note, "terminal")
            if given.attachments:
                data["attachments"] = list(given.attachments)
            ANSWER.write(journal, key, data)

    if person and not _is_due(asked):
        await first_of(from_person(), _until_settled(context, asked))
    if answer := journal.get(ANSWER, key):
        return answer.data
    if not _is_due(asked):
        context.run.checkpoint(context.key)
        if park:
            raise _parked(context, asked, "Waiting for an answer.")
        return None
    if question.default is None:
        raise PhaseFailure("timeout", "Nobody answered in time, and the question has no default.")
    return ANSWER.write(journal, key, given_answer(question.default, "", "default")).data


async def sleep(context: Context, key: str, seconds: float, *, attended_too: bool = False) -> None:
    """Counts from the first call, whatever crashes and resumes come between.

    With `attended_too`, a long wait parks the run even if a person is there to watch it.
    """
    journal, host = context.journal, context.run.host
    timer = journal.get(TIMER, key) or TIMER.write(
        journal, key, {"phase": context.key, "due": time.time() + seconds}
    )
    may_park = host.person is None or (attended_too and Can.CONVERSE not in host.can)
    if may_park and timer.data["due"] - time.time() > LONGEST_SLEEP:
        raise _parked(context, timer, f"Waiting until {format_time(timer.data['due'])}.")
    await _until_settled(context, timer)
    if not _is_due(timer):
        context.run.checkpoint(context.key)


async def _until_settled(context: Context, wait: Record) -> None:
    while not (context.run.pausing or _is_due(wait) or context.journal.get(ANSWER, wait.key)):
        await asyncio.sleep(min(NAP_SECONDS, (wait.data["due"] or float("inf")) - time.time()))


def _is_due(wait: Record) -> bool:
    return wait.data["due"] is not None and time.time() >= wait.data["due"]


def _parked(context: Context, wait: Record, message: str) -> Parked:
    context.run.parked[wait.key] = wait
    return Parked(message, context.key)


def describe_wait(wait: Record) -> dict[str, Any]:
    return {name: value for name, value in wait.data.items() if name in ("phase", "text", "choices", "due")}


def can_go_on(context: Context) -> bool:
    """Whether something that parked a branch was settled while the others were still at work."""
    return any(_is_due(wait) or context.journal.get(ANSWER, key) for key, wait in context.run.parked.items())
