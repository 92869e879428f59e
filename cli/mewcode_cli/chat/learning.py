"""Has memory learn from a chat, in the background."""

import asyncio
from contextlib import suppress

from mewcode.engine.context import Context
from mewcode.engine.signals import Parked
from mewcode.errors import PhaseFailure
from mewcode_steps.agent.memory.background import learn_from_conversation
from mewcode_steps.agent.models.scripted import ScriptedModel
from mewcode_steps.agent.phase import AgentKind
from mewcode_steps.agent.routing.choosing import model_for

EVERY_TURNS = 5
LAST_SECONDS = 10
_STEP = "~memory"


class Learning:
    """Of one session."""

    def __init__(self) -> None:
        self._phase: AgentKind | None = None
        self._typed: dict[str, str] = {}
        self._new_turns = 0
        self._task: asyncio.Task[None] | None = None

    def follow(self, phase: AgentKind, context: Context, typed: str) -> None:
        """A reply begins. One with a `memory` key has said for itself whether it learns."""
        if phase.memory or phase.conversation != (self._phase or phase).conversation:
            return
        self._phase = phase
        self._new_turns += 1
        self._typed[context.key] = typed

    def between_turns(self, context: Context) -> None:
        if self._new_turns >= EVERY_TURNS and not self._is_at_work and self._can_learn(context):
            self._task = task = asyncio.create_task(self._learn(context))
            context.run.background.add(task)
            task.add_done_callback(context.run.background.discard)

    def has_work_left(self, context: Context) -> bool:
        return self._is_at_work or (self._new_turns > 0 and self._can_learn(context))

    async def finish(self, context: Context) -> None:
        """What this leaves undone is taken up when the session next learns."""
        with suppress(TimeoutError):
            async with asyncio.timeout(LAST_SECONDS):
                if self._task:
                    await self._task
                await self._learn(context)

    @property
    def _is_at_work(self) -> bool:
        return self._task is not None and not self._task.done()

    def _can_learn(self, context: Context) -> bool:
        settings = context.run.config.settings.memory
        if self._phase is None or not settings.enabled:
            return False
        try:
            model = model_for(self._phase, context, settings.model).candidates[0].model
        except PhaseFailure as failure:
            context.run.notify("", "warning", f"Memory is not updated: {failure.message}", once=True)
            return False
        return not isinstance(model, ScriptedModel) or model.has_replies_for(_STEP)

    async def _learn(self, context: Context) -> None:
        assert self._phase
        self._new_turns = 0
        # Below the prompt, so that a rewind takes the claim back with the turns that it names.
        key = context.path("@learning", context.journal.next_seq, _STEP)
        with suppress(Parked):
            await learn_from_conversation(context, self._phase, key, self._typed)
