"""Answers, pauses and cancels a run from outside it, whether or not a process owns it."""

import asyncio
import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import UsageError, suggest
from mewcode.base.secrets import Secrets
from mewcode.config.loader import load_config
from mewcode.engine.records import ANSWER, PAUSE, QUESTION
from mewcode.engine.run import Host
from mewcode.engine.waits import given_answer
from mewcode.engine.workflows import Ending
from mewcode.journal.history import History, last_session
from mewcode.journal.index import Index
from mewcode.journal.journal import Journal
from mewcode.journal.keys import parent_of
from mewcode.journal.records import END, PHASE, RESULT, SESSION
from mewcode.journal.store import Record
from mewcode.process.commands import Processes

POLL_SECONDS = 0.2
PATIENCE_SECONDS = 60


def open_questions(index: Index) -> list[Record]:
    def in_finished_work(key: str) -> bool:
        ended = index.first(key, PHASE, RESULT)
        return bool(key) and (ended is not None or in_finished_work(parent_of(key)))

    return [
        question
        for question in index.under("", QUESTION)
        if not index.get(ANSWER, question.key) and not in_finished_work(question.key)
    ]


def record_answer(journal: Journal, request: dict[str, Any]) -> None:
    question = journal.get(QUESTION, request["key"])
    if question and question.seq == request["question"] and not journal.get(ANSWER, question.key):
        ANSWER.write(journal, question.key, request["answer"])


async def answer_run(
    host: Host, run_id: str, text: str, note: str = "", phase: str | None = None, *, seq: int | None = None
) -> bool:
    """Records the answer. Returns whether the run is left for the caller to resume.

    With `seq`, only the question in that very record is answered, never one that has taken its place.
    """
    history = await History.load(host.store, run_id)
    _require_unfinished(history)
    question = _choose_question(history, phase, seq)
    if question.data["due"] and time.time() >= question.data["due"]:
        raise UsageError(f"The time to answer has passed. Go on with: mewcode flow resume {history.entry.id}")
    answer = given_answer(match_choice(text, question.data["choices"]), note, "command")
    request = {"kind": "answer", "key": question.key, "question": question.seq, "answer": answer}
    run_id, had_no_owner = history.entry.id, False

    def record_here(journal: Journal, _: History) -> None:
        nonlocal had_no_owner
        had_no_owner = True
        record_answer(journal, request)

    after = await _deliver(
        host, run_id, request, record_here, lambda later: later.get(ANSWER, question.key) is not None
    )
    recorded = after.get(ANSWER, question.key)
    if question.data["choices"] and recorded and recorded.data["text"] != answer["text"]:
        raise UsageError(f"Somebody answered '{recorded.data['text']}' first, and that answer stands.")
    if await host.store.is_owned(run_id):
        return False
    # An owner that took the answer may have ended since. Resuming would retry what it had failed at.
    entry = await host.store.entry(run_id)
    return had_no_owner or (entry is not None and entry.status == "waiting")


async def answer_all(host: Host, run_id: str, text: str, note: str = "", phase: str | None = None) -> bool:
    """As `answer_run`, for each question that is open now. None is answered unless all take the answer."""
    questions = questions_at(await History.load(host.store, run_id), phase)
    for question in questions:
        match_choice(text, question.data["choices"])
    return [await answer_run(host, run_id, text, note, seq=each.seq) for each in questions][-1]


async def halt_run(host: Host, run_id: str, status: str) -> str:
    """`status` is `paused` or `cancelled`. Returns the run's status afterwards."""
    history = await History.load(host.store, run_id)
    if history.entry.status == status:
        return status
    _require_unfinished(history)
    if status == "paused" and history.entry.status not in ("running", "waiting", "interrupted"):
        raise UsageError(f"Run {history.entry.id} is {history.entry.status}, so there is nothing to pause.")

    def end(journal: Journal, latest: History) -> None:
        SESSION.write(journal, "", latest.need(SESSION).data)
        before = last_session(latest, END)
        ending = Ending(status, worktree=before.data["worktree"] if before else None)
        if before and status == "paused":
            ending = replace(ending, waiting=before.data["waiting"])
        END.write(journal, "", ending.stored())
        usage = latest.spending.spent().stored()
        journal.update_entry(replace(latest.entry, status=status, updated=time.time(), usage=usage))

    def is_done(later: History) -> bool:
        pausing = status == "paused" and later.entry.status == "running" and last_session(later, PAUSE)
        return bool(pausing) or later.entry.status in (status, "succeeded", "cancelled")

    return (await _deliver(host, history.entry.id, {"kind": status}, end, is_done)).entry.status


async def _deliver(
    host: Host,
    run_id: str,
    request: dict[str, Any],
    do_it_here: Callable[[Journal, History], None],
    is_done: Callable[[History], bool],
) -> History:
    """Asks the owner until the journal shows the effect. With no owner, becomes it for a moment."""
    ticket, give_up = secrets.token_hex(8), time.monotonic() + PATIENCE_SECONDS
    try:
        while not await host.store.acquire(run_id):
            if is_done(history := await History.load(host.store, run_id)):
                return history
            if time.monotonic() > give_up:
                raise UsageError(f"The process that runs {run_id} does not respond. End it, then try again.")
            await host.store.post(run_id, ticket, request)
            await asyncio.sleep(POLL_SECONDS)
    finally:
        await host.store.post(run_id, ticket, None)
    try:
        history = await History.load(host.store, run_id)
        if history.entry.status == "running":
            history.entry = replace(history.entry, status="interrupted")
        if not is_done(history):
            await Processes(paths.run_folder(host.home, run_id) / "processes").end_leftovers()
            journal = Journal(host.store, run_id, history.records, _secrets_of(history))
            do_it_here(journal, history)
            await journal.flush()
    finally:
        await host.store.release(run_id)
    return await History.load(host.store, run_id)


def _secrets_of(history: History) -> Secrets:
    return load_config(Path(history.header["directory"])).secrets()


def _require_unfinished(history: History) -> None:
    if history.entry.status in ("succeeded", "cancelled"):
        raise UsageError(f"Run {history.entry.id} has ended as {history.entry.status}.")


def questions_at(history: History, phase: str | None, seq: int | None = None) -> list[Record]:
    """The open ones whose path ends in `phase`. Raises `UsageError` if there is none."""
    questions = [each for each in open_questions(history) if seq in (None, each.seq)]
    if not questions:
        raise UsageError(
            f"Run {history.entry.id} has no open question. See: mewcode flow show {history.entry.id}"
        )
    end = f"/{phase.replace('@', '').strip('/')}" if phase is not None else ""
    if wanted := [each for each in questions if f"/{_place(each)}".endswith(end)]:
        return wanted
    raise _which(questions)


def _place(question: Record) -> str:
    return str(question.data["phase"]).replace("@", "")


def _which(questions: list[Record]) -> UsageError:
    places = ", ".join(map(_place, questions))
    return UsageError(f"Say which question with --phase, or answer --all. The open ones are at: {places}")


def _choose_question(history: History, phase: str | None, seq: int | None) -> Record:
    wanted = questions_at(history, phase, seq)
    if len({question.data["phase"] for question in wanted}) > 1:
        raise _which(open_questions(history))
    return wanted[0]


def match_choice(text: str, choices: list[str]) -> str:
    if not choices or text in choices:
        return text
    for choice in choices:
        if choice.lower() == text.strip().lower():
            return choice
    raise UsageError(f"'{text}' is not one of the choices. {suggest('', choices)}")
