"""Learns from a long conversation, such as a chat, while it goes on."""

import asyncio
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, TypedDict

from mewcode.engine.context import Context
from mewcode.journal.records import PHASE, RESULT, UNWOUND
from mewcode.journal.store import Kind, Record
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.shared_conversations import members_of
from mewcode_steps.features.memory.learner import has_failed, learn
from mewcode_steps.features.memory.recall import mode_of
from mewcode_steps.features.memory.transcript import Exchange, prompt_of, said_during

MAX_EXCHANGES = 20
MAX_TRIES = 2
"""Or an exchange that no model will read would be paid for ever, and fail all that follow it."""


class Claim(TypedDict):
    exchanges: list[Any]


_CLAIM = Kind[Claim]("learning")


async def learn_from_conversation(
    context: Context, options: AgentOptions, key: str, typed: Mapping[str, str]
) -> list[str]:
    """Learns from the ended phases of `options.conversation` that no earlier call has learnt from.

    `typed` holds, by a phase's path, what the person typed for it: nothing else can become a memory of
    the user's. The last step of `key` starts with `~`. A call that was cut short is finished by the next.
    """
    if mode_of(options, context.run.config.settings) == "off":
        return []
    journal, ids = context.journal, []
    # One at a time, so that each knows what the last stored.
    async with context.run.shared("memory learning", asyncio.Lock):
        for claim in list(_claims(context)):
            if claim.key != key and not journal.get(RESULT, claim.key):
                ids += await _carry_out(context, options, claim)
        own = journal.get(_CLAIM, key) or _claim(context, options.conversation or "", key, typed)
        return ids + (await _carry_out(context, options, own) if own else [])


async def _carry_out(context: Context, options: AgentOptions, claim: Record) -> list[str]:
    return await learn(context, options, claim.key, [Exchange(**each) for each in claim.data["exchanges"]])


def _claim(context: Context, name: str, key: str, typed: Mapping[str, str]) -> Record | None:
    journal = context.journal
    exchanges = []
    for each in _not_yet_learnt(context, name):
        said = [typed.get(each) or prompt_of(journal, each), *said_during(journal, each)]
        exchanges.append(asdict(Exchange(each, "\n".join(said), bool(typed.get(each)))))
    if not exchanges:
        return None
    claims = _claims(context)
    claims.append(_CLAIM.write(journal, key, {"exchanges": exchanges}))
    return claims[-1]


def _claims(context: Context) -> list[Record]:
    """Those in force. The journal is searched again only when records have been taken back."""
    journal = context.journal
    return context.run.shared(("claims", len(journal.supersessions)), lambda: journal.under("", _CLAIM))


def _not_yet_learnt(context: Context, name: str) -> list[str]:
    journal, tries = context.journal, dict[str, int]()
    for claim in _claims(context):
        used = 1 if has_failed(context, claim.key) else MAX_TRIES
        for each in claim.data["exchanges"]:
            tries[each["key"]] = tries.get(each["key"], 0) + used
    return [
        member.key
        for member in members_of(context, name)
        if tries.get(member.key, 0) < MAX_TRIES and (journal.first(member.key, PHASE, UNWOUND))
    ][:MAX_EXCHANGES]
