"""Learns from a long conversation, such as a chat, while it goes on."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Self

from mewcode.engine.context import Context
from mewcode.engine.signals import Parked
from mewcode.journal.index import join
from mewcode_steps.agent.memory.learning import has_failed, learn
from mewcode_steps.agent.memory.recalling import mode_of
from mewcode_steps.agent.memory.transcript import Exchange, input_of
from mewcode_steps.agent.options import AgentOptions

MAX_EXCHANGES = 20
_CLAIM = "learning"


async def learn_from_conversation(
    context: Context, options: AgentOptions, key: str, typed: Mapping[str, str]
) -> list[str]:
    """Learns from the ended phases of `options.conversation` that no earlier call has learnt from.

    `typed` holds, by a phase's path, what the person typed for it: nothing else can become a memory of
    the user's. The last step of `key` starts with `~`. After a crash, call again with the same key.
    """
    journal = context.journal
    if mode_of(options, context.run.config.settings) == "off":
        return []
    if (claim := journal.get(_CLAIM, key)) is None:
        if not (keys := _not_yet_learnt(context, join(context.workflow_key, options.conversation or ""))):
            return []
        found = [
            Exchange(each, typed.get(each) or input_of(journal, each), bool(typed.get(each))) for each in keys
        ]
        claim = journal.record(_CLAIM, key, {"exchanges": [asdict(each) for each in found]})
    return await learn(context, options, key, [Exchange(**each) for each in claim.data["exchanges"]])


def _not_yet_learnt(context: Context, name: str) -> list[str]:
    journal = context.journal
    claims = [claim for claim in journal.under("", _CLAIM) if not has_failed(context, claim.key)]
    taken = {each["key"] for claim in claims for each in claim.data["exchanges"]}
    return [
        member.key
        for member in journal.under("", "conversation")
        if member.data["name"] == name
        and member.key not in taken
        and (journal.get("phase", member.key) or journal.get("unwound", member.key))
    ][:MAX_EXCHANGES]


class BackgroundLearning:
    """`async with` it within a phase, so that no extraction outlives the run's journal.

    Leaving waits for those that were started; leaving with an exception cancels them.
    """

    def __init__(self) -> None:
        self._tasks: list[asyncio.Task[list[str]]] = []
        self._turn = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                await asyncio.gather(*self._tasks)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def start(
        self, context: Context, options: AgentOptions, key: str, typed: Mapping[str, str]
    ) -> asyncio.Task[list[str]]:
        """`learn_from_conversation` as a task. One runs at a time, so each knows what the last stored."""

        async def in_turn() -> list[str]:
            async with self._turn:
                with suppress(Parked):
                    return await learn_from_conversation(context, options, key, typed)
            return []

        self._tasks.append(asyncio.create_task(in_turn()))
        return self._tasks[-1]
