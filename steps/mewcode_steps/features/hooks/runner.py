"""Fires a run's hooks, each as a journaled effect, and carries out their actions."""

import asyncio
import json
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from mewcode.base.errors import JournalError, MewError, PhaseFailure
from mewcode.base.secrets import MARKER_PREFIX
from mewcode.base.signals import Signal
from mewcode.base.units import format_duration
from mewcode.config.variables import expand
from mewcode.engine.branches import cancel_and_wait
from mewcode.engine.context import Context
from mewcode.engine.deadlines import deadline
from mewcode.engine.run import Can, Run
from mewcode.engine.stretches import changing
from mewcode.expressions.templates import BareTemplate
from mewcode.journal.keys import join
from mewcode.journal.records import INTENT, RESULT
from mewcode.journal.store import Record
from mewcode.process.terminal import without_noise
from mewcode.spec.phase import kind_named
from mewcode.workspace.acts import Act
from mewcode_steps.features.hooks.keys import ONCE, ROOT
from mewcode_steps.features.hooks.settings import Hook, HookKeys, blank_event, body_text, content_type
from mewcode_steps.features.hooks.variables import as_text, carrier, fill, fill_json, shell_script, value_of

MAX_OUTPUT = 16_000
VERDICT = {
    "type": "object",
    "properties": {"allow": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["allow", "reason"],
}
log = logging.getLogger("mewcode.hooks")
MAX_WARNING = 1000


class HookFailed(MewError):
    pass


@dataclass(frozen=True)
class HookFiring:
    hook: Hook
    event: Mapping[str, Any]
    context: Context
    """Its `key` is the firing's own."""
    directory: Path

    def inherit(self, reference: str) -> str:
        return expand(reference, "the hook")


async def _command(firing: HookFiring) -> str:
    hook, event, run = firing.hook, firing.event, firing.context.run
    script, used = shell_script(hook.command)
    env = firing.context.workspace.environment(run.secrets.environment()) | {"MEWCODE_RUN_ID": run.id}
    env |= {name: event[name.lower()] for name in ("EVENT", "TOOL_NAME", "FILE_PATH")}
    env |= {name: fill(value, event, firing.inherit) for name, value in hook.env.items()}
    env |= {carrier(name): as_text(value_of(name, event)) for name in used}
    async with _acting(firing):
        done = await run.processes.run(
            ["bash", "--noprofile", "--norc", "-e", "-o", "pipefail", "-c", "--", script, hook.id],
            cwd=firing.directory,
            env=env,
            stdin=json.dumps(event).encode() + b"\n",
            max_output=MAX_OUTPUT,
            merge_stderr=True,
        )
    said = without_noise(done.stdout).strip()
    if done.exit_code:
        raise HookFailed(f"The command exited with {done.exit_code}.\n{said}".strip())
    return said


def _acting(firing: HookFiring) -> AbstractAsyncContextManager[None]:
    """What a hook writes belongs to its phase, and is rolled back with it."""
    context = firing.context
    # A run that has stopped over its files must still be able to say so.
    if not context.workspace.found or context.run.obstacle:
        return nullcontext()
    return changing(replace(context, key=join(firing.event["phase"], context.key)), Act.command())


def _percent_encoded(text: str) -> str:
    # A path segment of dots alone would be resolved away.
    return quote(text, safe="", errors="surrogateescape") if text.strip(".") else "%2E" * len(text)


def _request(firing: HookFiring, inherit: Callable[[str], str]) -> tuple[str, dict[bytes, bytes], bytes]:
    hook, event = firing.hook, firing.event
    headers = {name.lower(): fill(value, event, inherit) for name, value in hook.headers.items()}
    for name, value in headers.items():
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]|^[ \t]|[ \t]$", value):
            raise HookFailed(
                f"The header {name} cannot carry a line break, a control character or outer spaces. "
                "Send the value in the body."
            )
    kind = headers.setdefault("content-type", content_type(hook.body, {})).lower()
    if hook.body is None:
        body = "" if hook.method == "GET" else json.dumps(event)
    elif "json" in kind:
        body = fill_json(body_text(hook.body), event, inherit)
    else:
        encode = _percent_encoded if "urlencoded" in kind else str
        body = fill(body_text(hook.body), event, lambda reference: encode(inherit(reference)), encode)
    return (
        fill(hook.url, event, inherit, _percent_encoded),
        {name.encode(): value.encode(errors="surrogateescape") for name, value in headers.items()},
        body.encode(errors="surrogateescape"),
    )


async def _http(firing: HookFiring) -> str:
    import httpx2

    from mewcode.base.http import http_client

    inherited: dict[str, str] = {}

    def inherit(reference: str) -> str:
        inherited[value := firing.inherit(reference)] = f"{MARKER_PREFIX}{reference[2:-1]}]"
        return value

    def hidden(text: str) -> str:
        """A server or an error may repeat what was sent."""
        values = "|".join(map(re.escape, sorted(inherited, key=len, reverse=True)))
        return re.sub(values, lambda match: inherited[match[0]], text) if values else text

    def is_not_a_url(record: logging.LogRecord) -> bool:
        return not str(record.msg).startswith("HTTP Request")

    url, headers, body = _request(firing, inherit)
    (library_log := logging.getLogger("httpx2")).addFilter(is_not_a_url)
    received = b""
    try:
        async with (
            http_client(timeout=None, follow_redirects=False) as client,
            client.stream(firing.hook.method, url, headers=headers, content=body) as response,
        ):
            async for chunk in response.aiter_bytes():
                if len(received := received + chunk) > 2 * MAX_OUTPUT:
                    break
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise HookFailed(hidden(f"The request failed: {error or type(error).__name__}")) from None
    finally:
        library_log.removeFilter(is_not_a_url)
    text = firing.context.run.secrets.redact_text(hidden(received.decode(errors="replace"))).strip()
    text = text if len(text) <= MAX_OUTPUT else f"{text[:MAX_OUTPUT]}\n[... the rest is omitted ...]"
    if not response.is_success:
        note = " Redirects are not followed." if response.is_redirect else ""
        raise HookFailed(f"The server answered {response.status_code}.{note}\n{text}".strip())
    return text


async def _prompt(firing: HookFiring) -> str:
    return fill(firing.hook.prompt, firing.event)


async def _agent(firing: HookFiring) -> str:
    from mewcode_steps.agent.assembly import ask_agent
    from mewcode_steps.agent.phase import AgentKind

    hook = firing.hook
    kind = kind_named("plan" if hook.permission_mode == "plan" else "agent")
    assert issubclass(kind, AgentKind)
    options = {"model": hook.model, "tools": hook.tools, "output": VERDICT if hook.is_guard else None}
    phase = kind.model_validate(
        {"id": "hook", kind.kind: hook.id, "max_turns": hook.max_turns}
        | {"permissions": {"mode": hook.permission_mode, "on_ask": "deny"}}
        | {name: value for name, value in options.items() if value is not None}
    )
    context = replace(firing.context, key=firing.context.path("agent"), accounts=firing.context.accounts[:1])
    brief = f"The event that you were called for, as data:\n{json.dumps(firing.event, ensure_ascii=False)}"
    answer = await ask_agent(phase, context, await _prompt(firing), brief=brief, directory=firing.directory)
    if hook.is_guard and not answer["output"]["allow"]:
        raise HookFailed(answer["output"]["reason"])
    return "" if hook.is_guard else str(answer["text"])


ACTIONS: dict[str, Callable[[HookFiring], Awaitable[str]]] = {
    "command": _command,
    "http": _http,
    "prompt": _prompt,
    "agent": _agent,
}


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
        found = (hook for hook in HookKeys.of(run.config.settings).hooks if hook.event == event)
        return [hook for hook in found if (Can.GUARD if hook.is_guard else Can.HOOK) in run.host.can]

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
                HookFiring(hook, event, own, directory or context.workspace.directory)
            ):
                fired.append(outcome)
                if hook.is_guard and not outcome.ok:
                    break
        return fired

    def recorded(self, name: str, occasion: object) -> list[Fired]:
        hooks = self._on(name)
        found = ((hook, self._journal.get(RESULT, join(ROOT, hook.id, name, occasion))) for hook in hooks)
        return [Fired(hook, **record.data["value"]) for hook, record in found if record]

    def report_interrupted(self) -> None:
        for intent in self._journal.under(ROOT, INTENT):
            if intent.data.get("guard") is False and not self._journal.get(RESULT, intent.key):
                RESULT.write(self._journal, intent.key, {"value": {"ok": False, "text": ""}})
                message = f"The hook '{intent.data['hook']}' was interrupted, and is not run again."
                self._run.notify(intent.data["phase"], "warning", message)

    async def finish(self) -> None:
        await asyncio.gather(*self._background)

    async def _abandon(self) -> None:
        await cancel_and_wait(self._background)
        with suppress(JournalError):
            await self._journal.flush()

    async def _fire(self, firing: HookFiring) -> Fired | None:
        hook, key = firing.hook, firing.context.key
        if record := self._journal.get(RESULT, key):
            return Fired(hook, **record.data["value"])
        if self._journal.get(INTENT, key):
            # A call cannot go ahead without its guard's verdict. Nothing else is worth doing twice.
            return await self._perform(firing) if hook.is_guard else None
        first = self._journal.get(ONCE, join(ROOT, hook.id))
        try:
            if (hook.once and first and first.data["run"] == self._run.id) or not _applies(firing):
                return None
        except PhaseFailure as failure:
            return self._settle(firing, False, failure.message)
        if hook.once:
            ONCE.write(self._journal, join(ROOT, hook.id), {"run": self._run.id})
        about = {"hook": hook.id, "action": hook.action_type, "guard": hook.is_guard}
        await self._journal.intend(key, about | {"phase": firing.event["phase"]})
        if not hook.background:
            return await self._perform(firing)
        task = asyncio.create_task(self._perform(firing))
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return None

    async def _perform(self, firing: HookFiring) -> Fired:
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

    def _settle(self, firing: HookFiring, ok: bool, text: str) -> Fired:
        record = RESULT.write(self._journal, firing.context.key, {"value": {"ok": ok, "text": text}})
        fired = Fired(firing.hook, **record.data["value"])
        if not ok and not firing.hook.is_guard:
            shown = fired.text[:MAX_WARNING] + (" [...]" if len(fired.text) > MAX_WARNING else "")
            self._run.notify(firing.event["phase"], "warning", f"The hook '{firing.hook.id}' failed. {shown}")
        return fired


def _applies(firing: HookFiring) -> bool:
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
