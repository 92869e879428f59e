"""Fires a run's hooks, each as a journaled effect."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from mewcode.config.hooks import Hook, blank_event
from mewcode.engine.branches import cancel_and_wait
from mewcode.engine.context import Context
from mewcode.engine.deadlines import deadline
from mewcode.engine.run import Run
from mewcode.engine.signals import Signal
from mewcode.errors import JournalError, MewError, PhaseFailure
from mewcode.journal.index import join
from mewcode.journal.store import Record
from mewcode.spec.expressions import BareTemplate
from mewcode.units import format_duration
from mewcode_steps.hooks.actions import ACTIONS, Firing, HookFailed
from mewcode_steps.hooks.observer import ROOT

log = logging.getLogger("mewcode.hooks")
MAX_WARNING = 1000


class Fired(NamedTuple):
    hook: Hook
    ok: bool
    text: str

    @property
    def note(self) -> str:
        """What the agent is told, if there is one."""
        hook = self.hook
        if hook.background or not self.text or hook.is_guard:
            return ""
        if self.ok:
            return f"[Hook {hook.id}] {self.text}" if hook.action_type in ("prompt", "agent") else ""
        return f"[Hook {hook.id} failed] {self.text}" if hook.event == "post_tool_use" else ""


class Hooks:
    """An `occasion` names one occurrence of an event: the same after a crash, and new for new work.

    Occasions are made of the numbers of journal records, and firings are kept apart from the
    phases' keys, so that a retry takes none of them away.
    """

    def __init__(self, run: Run) -> None:
        self.sessions: dict[str, tuple[Record, str]] = {}
        """By agent, the conversation that it has in this process and the occasion of its end."""
        self.resumed: set[int] = set()
        self._run = run
        self._journal = run.journal
        self._background: set[asyncio.Task[Fired]] = set()
        run.cleanup.push_async_callback(self._abandon)

    def wants(self, event: str) -> bool:
        return bool(self._on(event))

    def _on(self, event: str) -> list[Hook]:
        run = self._run
        found = (hook for hook in run.config.settings.hooks if hook.event == event)
        return [hook for hook in found if hook.is_guard or not run.host.stand_in]

    async def fire(
        self, name: str, occasion: object, context: Context, directory: Path | None = None, **facts: Any
    ) -> list[Fired]:
        """In the order of the configuration, up to the first hook that blocks."""
        if not self.wants(name):
            return []
        event = blank_event(name) | {"run_id": self._run.id, "phase": context.key} | facts
        event, fired = self._run.secrets.redact(event), []
        for hook in self._on(name):
            own = replace(context, key=join(ROOT, hook.id, name, occasion), fields={})
            if outcome := await self._fire(
                Firing(hook, event, own, directory or context.workspace.directory)
            ):
                fired.append(outcome)
                if hook.is_guard and not outcome.ok:
                    break
        return fired

    def recorded(self, name: str, occasion: object) -> list[Fired]:
        hooks = self._on(name)
        found = ((hook, self._journal.get("result", join(ROOT, hook.id, name, occasion))) for hook in hooks)
        return [Fired(hook, **record.data["value"]) for hook, record in found if record]

    def report_interrupted(self) -> None:
        for intent in self._journal.under(ROOT, "intent"):
            if intent.data.get("guard") is False and not self._journal.get("result", intent.key):
                self._journal.record("result", intent.key, {"value": {"ok": False, "text": ""}})
                message = f"The hook '{intent.data['hook']}' was interrupted, and is not run again."
                self._run.notify(intent.data["phase"], "warning", message)

    async def finish(self) -> None:
        await asyncio.gather(*self._background)

    async def _abandon(self) -> None:
        await cancel_and_wait(self._background)
        with suppress(JournalError):
            await self._journal.flush()

    async def _fire(self, firing: Firing) -> Fired | None:
        hook, key = firing.hook, firing.context.key
        if record := self._journal.get("result", key):
            return Fired(hook, **record.data["value"])
        if self._journal.get("intent", key):
            # A call cannot go ahead without its guard's verdict. Nothing else is worth doing twice.
            return await self._perform(firing) if hook.is_guard else None
        first = self._journal.get("once", join(ROOT, hook.id))
        try:
            if (hook.once and first and first.data["run"] == self._run.id) or not _applies(firing):
                return None
        except PhaseFailure as failure:
            return self._settle(firing, False, failure.message)
        if hook.once:
            self._journal.record("once", join(ROOT, hook.id), {"run": self._run.id})
        about = {"hook": hook.id, "action": hook.action_type, "guard": hook.is_guard}
        await self._journal.intend(key, about | {"phase": firing.event["phase"]})
        if not hook.background:
            return await self._perform(firing)
        task = asyncio.create_task(self._perform(firing))
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return None

    async def _perform(self, firing: Firing) -> Fired:
        hook = firing.hook
        late = HookFailed(f"It timed out after {format_duration(hook.seconds)}.")
        try:
            async with deadline(hook.seconds, lambda: late):
                text = await ACTIONS[hook.action_type](firing)
            await firing.context.workspace.secure()
        except JournalError:
            raise
        except Signal as signal:
            # A guard that lacks money, or is paused, gives its verdict when the run goes on.
            if hook.is_guard:
                raise
            return self._settle(firing, False, signal.message)
        except (MewError, OSError, UnicodeError) as error:
            return self._settle(firing, False, str(error))
        except Exception as error:
            log.error("The hook %s failed unexpectedly", hook.id, exc_info=error)
            return self._settle(firing, False, f"Unexpected {type(error).__name__}. See the log file.")
        return self._settle(firing, True, text)

    def _settle(self, firing: Firing, ok: bool, text: str) -> Fired:
        record = self._journal.record("result", firing.context.key, {"value": {"ok": ok, "text": text}})
        fired = Fired(firing.hook, **record.data["value"])
        if not ok and not firing.hook.is_guard:
            shown = fired.text[:MAX_WARNING] + " [...]" * (len(fired.text) > MAX_WARNING)
            self._run.notify(firing.event["phase"], "warning", f"The hook '{firing.hook.id}' failed. {shown}")
        return fired


def _applies(firing: Firing) -> bool:
    hook, event = firing.hook, firing.event
    tool = event["tool_name"]
    if hook.tool_name and not (tool and any(fnmatchcase(tool, pattern) for pattern in hook.tool_name)):
        return False
    if hook.action_type == "prompt" and hook.event == "error" and not tool:
        return False
    if not hook.condition:
        return True
    condition = BareTemplate(hook.condition)
    # Tools differ in their arguments, so one that this call lacks is null.
    named = [path[1] for path in condition.references if path[0] == "tool_args" and path[1:]]
    return bool(condition.evaluate({**event, "tool_args": dict.fromkeys(named) | event["tool_args"]}))
