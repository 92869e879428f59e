"""Extracts memories from finished work and stores them once. Nothing here fails that work."""

import asyncio
import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mewcode.base.errors import JournalError, MewError
from mewcode.base.locks import uninterrupted
from mewcode.base.signals import BudgetSpent, Parked
from mewcode.engine.context import Context
from mewcode.engine.records import ATTEMPT
from mewcode.journal.keys import is_within, join
from mewcode.journal.records import RESULT, START
from mewcode_steps.agent.model_choice import model_for
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.side_calls import side_call
from mewcode_steps.features.memory import extraction, writer
from mewcode_steps.features.memory.entry import Entry
from mewcode_steps.features.memory.library import Library, today
from mewcode_steps.features.memory.recall import library_of
from mewcode_steps.features.memory.settings import MemoryKeys
from mewcode_steps.features.memory.transcript import Exchange

MAX_SECONDS = 120
# Left of a phase's time for storing the answer and ending the phase.
SPARE_SECONDS = 5
log = logging.getLogger("mewcode.memory")


async def learn(
    context: Context, options: AgentOptions, key: str, exchanges: Sequence[Exchange]
) -> list[str]:
    """Returns the ids of new memories. Only a pause, cancellation and a broken journal get out.

    The last step of `key` starts with `~`. Call it again with the same arguments on resume.
    """

    async def attempt() -> Mapping[str, Any]:
        try:
            return {"ids": await _learn(context, options, key, exchanges)}
        except JournalError:
            raise
        except Parked:
            if context.run.pausing:
                raise
            # The provider asks for a long wait, for which finished work is not held up.
            for waiting in [each for each in context.run.parked if is_within(each, key)]:
                del context.run.parked[waiting]
            reason = "the model is not available now."
        except TimeoutError:
            reason = "there was no time left for it."
        except (BudgetSpent, MewError, OSError) as error:
            reason = str(error)
        except Exception as error:
            log.exception("%s: %s failed unexpectedly", context.run.id, key)
            reason = f"unexpected {type(error).__name__}. The log file has the traceback."
        context.run.notify(context.key, "warning", f"Memory was not updated: {reason}")
        return {"ids": [], "failed": True}

    return list((await context.journal.effect(key, attempt))["ids"])


def has_failed(context: Context, key: str) -> bool:
    record = context.journal.get(RESULT, key)
    return bool(record and record.data["value"].get("failed"))


async def _learn(
    context: Context, options: AgentOptions, key: str, exchanges: Sequence[Exchange]
) -> list[str]:
    journal, library = context.journal, library_of(context)
    model = MemoryKeys.of(context.run.config.settings).memory.model

    async def question() -> dict[str, Any]:
        window = model_for(options, context, model).side_window
        return extraction.question(journal, library, exchanges, window)

    async def write_drafts() -> list[tuple[str, str]]:
        asked = await journal.effect(join(key, "question"), question)
        if (seconds := _seconds_left(context, options)) <= 0:
            raise TimeoutError
        async with asyncio.timeout(seconds):
            answer = await side_call(
                context,
                options,
                key,
                system=extraction.SYSTEM,
                prompt=asked["prompt"],
                output=extraction.SCHEMA,
                model=model,
            )
        entries = extraction.believed(answer, exchanges, asked["known"], library)
        return await uninterrupted(asyncio.to_thread(_write_drafts, library, entries, context.run.id, key))

    drafts = await journal.effect(join(key, "drafts"), write_drafts)
    # From here on a missing draft means that it was applied, so they must never be written again.
    await journal.flush()
    ids = []
    for level, name in drafts:
        saved = await uninterrupted(asyncio.to_thread(writer.apply_draft, library.shelf(level), name))
        if saved and saved.is_new:
            ids.append(saved.entry.id)
            context.run.notify(context.key, "info", _announcement(saved))
    return ids


def _write_drafts(library: Library, entries: Sequence[Entry], run_id: str, key: str) -> list[tuple[str, str]]:
    drafts: list[tuple[str, str]] = []
    for number, entry in enumerate(entries):
        name = hashlib.sha256(f"{run_id} {key} {number}".encode()).hexdigest()[:16]
        dated = replace(entry, created=today(), source=f"run {run_id}")
        writer.write_draft(library.shelf(entry.level), dated, name)
        drafts.append((entry.level, name))
    return drafts


def _announcement(saved: writer.Saved) -> str:
    instead = "".join(f' It replaces "{each.text}"' for each in saved.replaced)
    return f'Remembered as {saved.entry.id}: "{saved.entry.text}"{instead}'


def _seconds_left(context: Context, options: AgentOptions) -> float:
    """Less than would set off the `time` budget or the `timeout` of this phase or one around it."""
    journal, limits = context.journal, [context.run.ledger.left(context.accounts, "time")]
    key = context.key
    while key:
        outer, _, name = key.rpartition("/")
        phase = options if key == context.key else context.definition.phases.get(name)
        start = journal.first(key, ATTEMPT, START)
        if start and isinstance(timeout := getattr(phase, "timeout", None), int | float):
            limits.append(start.clock + timeout - journal.clock)
        key = outer
    return min([MAX_SECONDS, *(limit - SPARE_SECONDS for limit in limits if limit is not None)])
