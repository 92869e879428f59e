"""What a hook can do. Each action returns its text, or raises `HookFailed`."""

import json
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mewcode.config.hook_checks import body_text, content_type
from mewcode.config.hook_variables import as_text, carrier, fill, fill_json, shell_script, value_of
from mewcode.config.hooks import Hook
from mewcode.config.settings import expand
from mewcode.engine.context import Context
from mewcode.engine.stretches import changing
from mewcode.errors import MewError
from mewcode.journal.index import join
from mewcode.secrets import MARKER_PREFIX
from mewcode.workspace.authorship import Act

MAX_OUTPUT = 16_000
VERDICT = {
    "type": "object",
    "properties": {"allow": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["allow", "reason"],
}


class HookFailed(MewError):
    pass


@dataclass(frozen=True)
class Firing:
    hook: Hook
    event: Mapping[str, Any]
    context: Context
    """Its `key` is the firing's own."""
    directory: Path

    def inherit(self, reference: str) -> str:
        return expand(reference, "the hook")


async def _command(firing: Firing) -> str:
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
    if done.exit_code:
        raise HookFailed(f"The command exited with {done.exit_code}.\n{done.stdout.strip()}".strip())
    return done.stdout.strip()


def _acting(firing: Firing) -> AbstractAsyncContextManager[None]:
    """What a hook writes belongs to its phase, and is rolled back with it."""
    context = firing.context
    # A run that has stopped over its files must still be able to say so.
    if not context.workspace.found or context.run.obstacle:
        return nullcontext()
    return changing(replace(context, key=join(firing.event["phase"], context.key)), Act.command())


def _percent_encoded(text: str) -> str:
    # A path segment of dots alone would be resolved away.
    return quote(text, safe="", errors="surrogateescape") if text.strip(".") else "%2E" * len(text)


def _request(firing: Firing, inherit: Callable[[str], str]) -> tuple[str, dict[bytes, bytes], bytes]:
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


async def _http(firing: Firing) -> str:
    import httpx2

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
            httpx2.AsyncClient(timeout=None, follow_redirects=False) as client,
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
        note = " Redirects are not followed." * response.is_redirect
        raise HookFailed(f"The server answered {response.status_code}.{note}\n{text}".strip())
    return text


async def _prompt(firing: Firing) -> str:
    return fill(firing.hook.prompt, firing.event)


async def _agent(firing: Firing) -> str:
    from mewcode_steps.agent.assembly import ask_agent
    from mewcode_steps.agent.kinds import AgentPhase, PlanPhase

    hook = firing.hook
    kind = PlanPhase if hook.permission_mode == "plan" else AgentPhase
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


ACTIONS: dict[str, Callable[[Firing], Awaitable[str]]] = {
    "command": _command,
    "http": _http,
    "prompt": _prompt,
    "agent": _agent,
}
