"""Names and attributes of spans, after version 0.1 of OpenTelemetry's GenAI conventions.

Where that version renamed an attribute, the name from semantic conventions 1.41 is sent as well.
"""

import asyncio
import os
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from mewcode.base.errors import PhaseFailure
from mewcode.base.signals import Signal
from mewcode.base.usage import Usage
from mewcode.config.variables import VARIABLE
from mewcode.engine.observers import Activity, PhaseActivity, SessionActivity
from mewcode.journal.keys import last_step
from mewcode.journal.records import START
from mewcode_steps.agent.activities import AgentActivity, ModelActivity, ToolActivity
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.records import DECISION
from mewcode_steps.features.subagents.records import JOB
from mewcode_steps.features.telemetry.content import Content
from mewcode_steps.models.messages import ToolCall
from mewcode_steps.models.protocol import ModelError, Reply
from mewcode_steps.models.routing.route import Candidate

OPERATION = "gen_ai.operation.name"
FAILURES = ("failed", "out_of_budget")
_FINISH_REASONS = {"end": "stop", "refusal": "content_filter"}
Attributes = dict[str, Any]
"""Those that are None are left out."""


class SpanEnding(NamedTuple):
    status: str
    error_type: str | None = None
    message: str = ""
    """It may quote a prompt, a command or a file."""


def opening(activity: Activity) -> tuple[str, Attributes] | None:
    match activity:
        case SessionActivity(run=run, workflow=name):
            named = {"gen_ai.agent.name": name, "gen_ai.workflow.name": name}
            schedule = run.options.get("schedule")
            return f"invoke_workflow {name}", named | {
                OPERATION: "invoke_workflow",
                "gen_ai.conversation.id": run.id,
                "mewcode.run.scheduled": bool(schedule),
            }
        case PhaseActivity(phase=phase):
            return f"phase {phase.id}", {"mewcode.phase.id": phase.id, "mewcode.phase.kind": phase.kind}
        case AgentActivity(agent=agent):
            name = _agent_name(agent)
            return f"invoke_agent {name}", {OPERATION: "invoke_agent", "gen_ai.agent.name": name}
        case ModelActivity(candidate=candidate, request=request):
            name = candidate.model.info.name
            return f"chat {name}", _provider(candidate) | {
                OPERATION: "chat",
                "gen_ai.request.model": name,
                "gen_ai.request.max_tokens": request.max_output_tokens,
                "gen_ai.request.stream": True,
            }
        case ToolActivity(agent=agent, requested=call):
            # A name that the model made up is content.
            name = call.name if call.name in agent.tools else "unknown"
            return f"execute_tool {name}", {
                OPERATION: "execute_tool",
                "gen_ai.tool.name": name,
                "gen_ai.tool.type": "function",
                "gen_ai.tool.call.id": call.id,
            }
    return None


def closing(activity: Activity, began: float, content: Content | None) -> Attributes:
    match activity:
        case SessionActivity(run=run):
            return {"mewcode.run.cost.usd": run.ledger.spent().public()["usd"]}
        case ModelActivity(reply=reply, first_text_at=first):
            attributes = _usage(activity.usage) | (content.of_request(activity.request) if content else {})
            attributes["gen_ai.response.time_to_first_chunk"] = first and max(0.0, first - began)
            if reply:
                reason = _finish_reason(reply)
                attributes["gen_ai.response.finish_reasons"] = [reason]
                attributes |= content.of_reply(reply, reason) if content else {}
            return attributes
        case ToolActivity(output=output):
            decision = _decision(activity)
            return {
                "mewcode.permission.allowed": decision.get("allowed"),
                "mewcode.permission.layer": decision.get("layer"),
                "gen_ai.tool.call.arguments": content and content.arguments(activity.requested),
                "gen_ai.tool.call.result": content and output and content.text(output.text),
            }
    return {}


def ending(activity: Activity, error: BaseException | None) -> SpanEnding:
    if error:
        return _raised(error)
    match activity:
        case SessionActivity(outcome=outcome) if outcome:
            return _recorded(outcome.status, outcome.error)
        case PhaseActivity(ending=record) if record:
            return _recorded(record.data["result"]["status"], record.data["result"]["error"])
        case ToolActivity(output=output) if output and output.is_error:
            denied = _decision(activity).get("allowed") is False
            return SpanEnding("failed", "permission_denied" if denied else "tool_error", output.text)
    return SpanEnding("succeeded")


def _recorded(status: str, error: dict[str, str] | None) -> SpanEnding:
    if status not in FAILURES:
        return SpanEnding(status)
    return SpanEnding(status, error["kind"], error["message"]) if error else SpanEnding(status, status)


def _raised(error: BaseException) -> SpanEnding:
    if isinstance(error, asyncio.CancelledError):
        return SpanEnding("interrupted")
    if isinstance(error, Signal):
        status = error.run_status if error.run_status in FAILURES else error.phase_status
        return _recorded(status, {"kind": error.kind, "message": error.message})
    if isinstance(error, ModelError):
        return SpanEnding("failed", str(error.status or error.kind), str(error))
    return SpanEnding(
        "failed", error.kind if isinstance(error, PhaseFailure) else type(error).__name__, str(error)
    )


def _decision(activity: ToolActivity) -> dict[str, Any]:
    record = activity.agent.context.journal.get(DECISION, activity.key)
    return dict(record.data) if record else {}


def _agent_name(agent: Agent) -> str:
    """A sub-agent's type, a side call's purpose, or the phase's id."""
    key = agent.context.key
    if (job := agent.context.journal.get(JOB, key)) and (name := job.data["role"].get("name")):
        return str(name)
    step = last_step(key)
    if "~" in key and not agent.context.journal.get(START, key):
        step = key.rpartition("~")[2].partition("/")[0]
    return step


def _provider(candidate: Candidate) -> Attributes:
    settings = candidate.settings
    if settings is None:
        return {"gen_ai.provider.name": candidate.name.partition(":")[0]}
    attributes: Attributes = {"gen_ai.provider.name": settings.protocol}
    with suppress(ValueError):
        url = urlsplit(VARIABLE.sub(lambda named: os.environ.get(named[1], ""), settings.base_url or ""))
        port = url.port or {"http": 80, "https": 443}.get(url.scheme)
        attributes |= {"server.address": url.hostname, "server.port": port}
    return attributes


def _usage(usage: Usage) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "mewcode.usage.estimated": bool(usage.estimated_tokens),
        "mewcode.cost.usd": None if usage.unpriced_tokens else float(usage.usd),
    }


def _finish_reason(reply: Reply) -> str:
    calls_tools = any(isinstance(block, ToolCall) for block in reply.blocks)
    return "tool_call" if calls_tools else _FINISH_REASONS.get(reply.stop, reply.stop)
