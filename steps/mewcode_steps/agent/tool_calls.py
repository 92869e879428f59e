"""Runs a turn's tool calls. Each gets exactly one result, and results keep call order."""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

from mewcode.base.errors import JournalError, MewError, PhaseFailure, suggest
from mewcode.base.events import Output, ToolEnded, ToolStarted
from mewcode.engine.branches import cancel_and_wait
from mewcode.engine.observers import observed
from mewcode.journal.keys import join
from mewcode.journal.records import INTENT, RESULT
from mewcode_steps.agent.activities import ToolActivity
from mewcode_steps.agent.agent import Agent, Call
from mewcode_steps.agent.conversation import Step, merged
from mewcode_steps.agent.tool import INTERRUPTED, ToolContext, ToolError, ToolOutput
from mewcode_steps.agent.tool_lists import tool_meant
from mewcode_steps.models.messages import ToolCall, ToolResult

log = logging.getLogger("mewcode.tools")
_Attempt = tuple[Call | None, ToolOutput]


class _Routed(NamedTuple):
    call: ToolCall
    fault: ToolError | None = None


async def call_tools(agent: Agent, requested: Sequence[ToolCall], place: str = "") -> Step:
    """`place` is the key for calls that no reply asked for."""
    journal = agent.context.journal
    keyed = [(join(place or agent.path("tool"), index), call) for index, call in enumerate(requested)]
    calls = [(key, await _route(agent, key, call)) for key, call in keyed]
    steps: list[Step] = []
    for read_only, group in groupby(
        calls, lambda pair: getattr(agent.tools.get(pair[1].call.name), "read_only", False)
    ):
        batch = list(group)
        new = [(key, call) for key, call in batch if not journal.get(RESULT, key)]
        together = new if read_only and len(new) > 1 else []
        started = {key: asyncio.create_task(_attempt(agent, key, call)) for key, call in together}
        try:
            for key, call in batch:
                finish = partial(_finish, agent, key, call, started.get(key))
                steps.append(await journal.effect(key, finish))
                agent.conversation.state.update(steps[-1].get("state", {}))
        finally:
            await cancel_and_wait(started.values())
    return merged(steps)


async def _route(agent: Agent, key: str, requested: ToolCall) -> _Routed:
    """Routing may start a server, which a call that has its result does not need."""
    try:
        for feature in () if agent.context.journal.get(RESULT, key) else agent.features:
            requested = await feature.route_call(requested)
    except ToolError as error:
        return _Routed(requested, error)
    return _Routed(requested)


async def _finish(agent: Agent, key: str, routed: _Routed, started: Awaitable[_Attempt] | None) -> Step:
    call, output = await (started or _attempt(agent, key, routed))
    output = replace(output, text=agent.context.run.secrets.redact_text(output.text))
    if call:
        for feature in agent.features:
            output = await feature.after_tool(call, output)
    result = ToolResult(routed.call.id, output.text, output.is_error, output.images)
    return agent.step([result], output.state)


async def _attempt(agent: Agent, key: str, routed: _Routed) -> _Attempt:
    with observed(agent.context.run.observers, ToolActivity(key, agent, routed.call)) as activity:
        call, activity.output = await _parse_and_run(agent, key, routed)
    return call, activity.output


async def _parse_and_run(agent: Agent, key: str, routed: _Routed) -> _Attempt:
    context = agent.context
    try:
        call = _parse(agent, key, routed)
    except Exception as error:
        # The tool may have gone or changed since a crash, which does not undo what the call did.
        began = context.journal.get(INTENT, key)
        return None, ToolOutput(INTERRUPTED, is_error=True) if began else _as_result(error, routed.call.name)
    context.run.checkpoint(context.key)
    context.run.emit(ToolStarted(context.key, key, call.tool.name, call.tool.describe(call.arguments)))
    output = None
    try:
        output = await _refusal(agent, call) or await _run(agent, call)
        return call, output
    finally:
        context.run.emit(ToolEnded(context.key, key, output is None or output.is_error))


def _parse(agent: Agent, key: str, routed: _Routed) -> Call:
    requested, fault = routed
    if fault:
        raise fault
    tool = agent.tools.get(requested.name) or agent.tools.get(tool_meant(requested.name, agent.tools))
    if tool is None:
        hint = suggest(requested.name, agent.tools) or "Answer without tools."
        raise ToolError(f"The tool {requested.name} is not available for this task. {hint}")
    arguments = tool.parse(requested.arguments)
    return Call(key, tool, arguments, tool.access(arguments, tool.directory(arguments, agent)))


async def _refusal(agent: Agent, call: Call) -> ToolOutput | None:
    """A call that has an intent was let through before the crash."""
    if not agent.context.journal.get(INTENT, call.key):
        for feature in agent.features:
            if output := await feature.before_tool(call):
                return output
    return None


def tool_context(agent: Agent, call: Call) -> ToolContext:
    context = agent.context
    return ToolContext(
        directory=call.access.directory or agent.directory,
        root=context.workspace.root,
        scratch=context.run.scratch,
        state=agent.conversation.state,
        secrets=context.run.secrets,
        processes=context.run.processes,
        intend=partial(context.journal.intend, call.key),
        note_edit=partial(context.workspace.note_edit, call.key),
        may_read=agent.may_read,
        sandbox=agent.sandbox,
        phase=context,
        key=call.key,
        agent=agent,
        progress=lambda text: context.run.emit(Output(context.key, text)),
    )


async def _run(agent: Agent, call: Call) -> ToolOutput:
    tool, context = call.tool, tool_context(agent, call)
    try:
        async with agent.context.workspace.own_act(await tool.act(call.arguments, context)):
            if intent := agent.context.journal.get(INTENT, call.key):
                return await tool.recover(call.arguments, context, intent.data)
            if not tool.read_only:
                await context.intend({})
            return await tool.run(call.arguments, context)
    except (JournalError, PhaseFailure):
        raise
    except Exception as error:
        return _as_result(error, tool.name)


def _as_result(error: Exception, tool: str) -> ToolOutput:
    """The text itself says that it is an error, since the OpenAI formats have no flag for one."""
    if isinstance(error, ToolError | MewError | OSError):
        return ToolOutput(f"Error: {error}", is_error=True)
    log.error("%s failed unexpectedly", tool, exc_info=error)
    return ToolOutput(f"Error: {tool} failed with {type(error).__name__}: {error}", is_error=True)
