"""What a chat does for its sessions unasked: their summaries, their sub-agents, and learning."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mewcode.base.errors import PhaseFailure
from mewcode.base.signals import Parked
from mewcode.engine.context import Context
from mewcode.engine.observers import Observer
from mewcode.engine.workflows import Ending
from mewcode.journal.records import HEARTBEAT
from mewcode.journal.store import scope_of_run
from mewcode.spec.phase import Phase
from mewcode_cli.chat.catalogue import TITLE_WIDTH, describe, discard_unwanted, facts_in, has_changed_files
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.partner import partner_phase
from mewcode_cli.common.display.text import one_line
from mewcode_steps.agent.model_choice import model_for
from mewcode_steps.agent.phase import AgentKind
from mewcode_steps.agent.shared_conversations import renew_tools
from mewcode_steps.features.memory.background import learn_from_conversation
from mewcode_steps.features.memory.settings import MemoryKeys
from mewcode_steps.features.tasks.manager import list_children, resume_children, stop_child
from mewcode_steps.models.providers.scripted import ScriptedModel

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
        settings = MemoryKeys.of(context.run.config.settings).memory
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


def takes_messages(phase: Phase | None, context: Context) -> bool:
    is_open_question = phase is not None and phase.kind == "ask" and not getattr(phase, "choices", ())
    return is_open_question and not context.workflow_key


class Upkeep(Observer):
    def __init__(self, chat: Chat) -> None:
        self.learning = Learning()
        self._chat = chat
        self._visited: list[str] = []
        self._facts: dict[str, Any] = {}
        self._typed = ""
        self._may_have_children = False

    async def run_started(self, context: Context, *, resumed: bool) -> None:
        run, store = context.run, self._chat.store
        if self._visited[-1:] != [run.id]:
            self.learning = Learning()
        self._typed, self._may_have_children = "", resumed
        self._visited.append(run.id)
        self._facts = facts_in(run.journal)
        await describe(
            store, run.id, **self._facts, **({} if resumed else {"is_passing": self._chat.is_passing})
        )
        self._facts["is_passing"] = (await store.read_state(scope_of_run(run.id))).get("is_passing", False)
        renew_tools(context)
        if "copy_of" in run.header and not resumed:
            self._chat.notes.append(f"This chat was forked. Its temporary folder is now {run.scratch}.")
            await self._leave_children_to_original(context)

    async def _leave_children_to_original(self, context: Context) -> None:
        name = (phase := partner_phase(self._chat)) and phase.conversation
        for child in list_children(context.run, name) if name else ():
            if child.status == "interrupted":
                await stop_child(context.run, name or "", child.id)

    async def between_turns(self, context: Context) -> None:
        self.learning.between_turns(context)
        if self._may_have_children and (phase := partner_phase(self._chat)):
            self._may_have_children = False
            await resume_children(phase, context)

    async def phase_started(self, phase: Phase, context: Context) -> None:
        learns = self._chat.frontend.is_attended and not self._facts["is_passing"]
        if learns and isinstance(phase, AgentKind) and phase.conversation and not context.workflow_key:
            typed, self._typed = self._typed, ""
            self.learning.follow(phase, context, typed)

    async def phase_ended(self, phase: Phase, context: Context, result: Mapping[str, Any]) -> None:
        if not (takes_messages(phase, context) and result["ok"] and "text" in result):
            return
        run, store, facts = context.run, self._chat.store, self._facts
        # A command's prompt was written by a file or a server, not by the person.
        self._typed = "" if result["note"] else result["text"]
        facts["title"] = facts["title"] or one_line(result["note"] or result["text"], TITLE_WIDTH)
        facts["messages"] += 1
        await describe(store, run.id, title=facts["title"], messages=facts["messages"], is_used=True)
        if entry := await store.entry(run.id):
            # So that it is still the latest chat after a kill.
            HEARTBEAT.write(run.journal, "", {})
            run.journal.update_entry(replace(entry, updated=time.time(), usage=run.ledger.spent().stored()))

    async def after_command(self, context: Context) -> None:
        """A session without a message is still worth keeping if it has cost or changed something."""
        run = context.run
        if not self._facts["messages"] and (run.ledger.spent().tokens or has_changed_files(run.journal)):
            await describe(self._chat.store, run.id, is_used=True)

    async def run_ended(self, context: Context, ending: Ending) -> None:
        await self.after_command(context)

    async def discard(self) -> set[str]:
        """Returns the sessions that are gone."""
        return await discard_unwanted(self._chat.store, self._visited)
