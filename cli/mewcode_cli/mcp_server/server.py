"""The protocol's side: the list of tools, calls, progress, cancellation and shutdown."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from itertools import count
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from mewcode.base import events, paths
from mewcode.base.errors import MewError, suggest
from mewcode.engine.outcome import EXIT_CODES, Outcome
from mewcode.engine.run import Host
from mewcode.journal.sqlite import SqliteStore
from mewcode_cli.common.display.summary import next_steps, result_text, shown_path, summary_lines
from mewcode_cli.common.runner import interrupt_on_signals
from mewcode_cli.mcp_server.offers import RESUME
from mewcode_cli.mcp_server.runs import OfferedRuns

OUTPUT_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "run_id": {"type": "string"},
        "status": {"type": "string", "enum": list(EXIT_CODES)},
        "text": {"type": "string", "description": "The result as the command line would print it."},
        "outputs": {"type": "object"},
        "error": {"type": ["object", "null"]},
        "usage": {"type": "object"},
        "waiting": {"type": "array", "items": {"type": "object"}},
        "worktree": {"type": ["string", "null"], "description": "Where changes wait to be applied."},
        "next": {"type": "array", "items": {"type": "string"}, "description": "How to go on."},
    },
    "required": ["run_id", "status", "text", "outputs", "error", "usage", "worktree", "next"],
}
# Many clients give up on a call that has been silent for a minute.
QUIET_SECONDS = 15
INSTRUCTIONS = (
    "Each tool runs a MewCode workflow in the user's project. A run can take minutes, change files and spend "
    f"money. If one fails or is cut off, {RESUME} continues it without repeating finished work."
)
Work = Callable[[Host, asyncio.Event], Awaitable[Outcome]]


def result_of(outcome: Outcome) -> types.CallToolResult:
    """Only a run that succeeded is no error."""
    text, advice = result_text(outcome), _advice(outcome)
    data = outcome.to_json() | {
        "text": text,
        "worktree": outcome.worktree,
        "next": [*next_steps(outcome), *advice],
    }
    told = "\n".join(filter(None, [text.rstrip("\n"), *summary_lines(outcome), *advice]))
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=sendable(told))],
        structured_content=json.loads(sendable(json.dumps(data, ensure_ascii=False))),
        is_error=outcome.status != "succeeded",
    )


def _advice(outcome: Outcome) -> list[str]:
    if outcome.status == "out_of_budget" or any("text" in wait for wait in outcome.waiting):
        return ["That is for the user to decide: show them the command."]
    resume = f"mewcode flow resume {outcome.run_id}"
    if any(line.endswith(resume) for line in next_steps(outcome)):
        return [f"Or call {RESUME} with this run_id. Calling the workflow again would repeat its work."]
    return []


def refusal(message: str) -> types.CallToolResult:
    return text_result(f"Error: {message}", is_error=True)


def text_result(text: str, *, is_error: bool) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=sendable(text))], is_error=is_error
    )


def sendable(text: str) -> str:
    """A command's output or a file's name may not be Unicode, and JSON on the wire must be."""
    return text.encode(errors="replace").decode()


class WorkflowServer:
    def __init__(self, runs: OfferedRuns) -> None:
        self._runs = runs
        self._running: dict[asyncio.Task[Outcome], asyncio.Event] = {}

    async def serve(self) -> None:
        """Until the client closes its end, or a signal comes. Runs under way are left resumable."""
        server: Server[Any] = Server(
            "mewcode",
            version=version("mewcode"),
            instructions=INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        watcher = asyncio.create_task(self._exit_on(interrupt_on_signals()))
        try:
            async with stdio_server() as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
        finally:
            await self._interrupt_all()
            watcher.cancel()

    async def _exit_on(self, signalled: asyncio.Event) -> None:
        await signalled.wait()
        await self._interrupt_all()
        # The SDK reads stdin in a thread that nothing can cancel.
        os._exit(EXIT_CODES["interrupted"])

    async def _interrupt_all(self) -> None:
        while self._running:
            for interrupt in self._running.values():
                interrupt.set()
            await asyncio.wait(list(self._running))

    async def _list_tools(self, context: object, params: object) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=name,
                description=offer.definition.workflow.description.strip() or f"Runs the workflow {name}.",
                input_schema=offer.input_schema,
                output_schema=OUTPUT_SCHEMA,
            )
            for name, offer in self._runs.offers.items()
        ]
        resume = types.Tool(
            name=RESUME,
            description="Continues a run that failed or was cut off, without repeating its finished work. "
            "Without a run_id, names the unfinished runs.",
            input_schema={"type": "object", "properties": {"run_id": {"type": "string"}}},
            output_schema=OUTPUT_SCHEMA,
        )
        return types.ListToolsResult(tools=[*tools, resume])

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments, offers = params.arguments or {}, self._runs.offers
        work: Work
        if params.name == RESUME:
            # A cancelled run owns its id until it has stopped.
            if stopping := [task for task, interrupt in self._running.items() if interrupt.is_set()]:
                await asyncio.wait(stopping)
            work = partial(self._runs.resume, arguments.get("run_id"))
        elif params.name in offers:
            work = partial(self._runs.start, offers[params.name], arguments)
        else:
            return refusal(f"There is no tool '{params.name}'. {suggest(params.name, [*offers, RESUME])}")
        try:
            return result_of(await self._carry_out(work, context))
        except (MewError, OSError) as error:
            return refusal(str(error))

    async def _carry_out(self, work: Work, context: ServerRequestContext[Any]) -> Outcome:
        news: asyncio.Queue[str] = asyncio.Queue()
        interrupt = asyncio.Event()

        def listen(event: events.Event) -> None:
            if line := _progress_line(event):
                news.put_nowait(line)

        async def with_store() -> Outcome:
            store = SqliteStore(paths.home())
            try:
                return await work(Host(paths.home(), store, listen), interrupt)
            finally:
                await store.close()

        # In a task of its own, so that a cancelled call's run still records how it stopped.
        task = asyncio.create_task(with_store())
        self._running[task] = interrupt
        task.add_done_callback(self._running.pop)
        task.add_done_callback(lambda _: news.put_nowait(""))
        try:
            await _report_progress(news, context)
        finally:
            interrupt.set()
        return task.result()


async def _report_progress(news: asyncio.Queue[str], context: ServerRequestContext[Any]) -> None:
    """Until an empty line. How many steps there will be is not known."""
    for number in count(1):
        line = "Still running"
        with suppress(TimeoutError):
            async with asyncio.timeout(QUIET_SECONDS):
                line = await news.get()
        if not line:
            return
        await context.session.report_progress(number, message=sendable(line))


def _progress_line(event: events.Event) -> str:
    match event:
        case events.RunStarted():
            return f"{'Resumed' if event.resumed else 'Started'} run {event.run_id}"
        case events.PhaseStarted():
            return f"{shown_path(event.path)}: started"
        case events.PhaseEnded() if not event.reused:
            return f"{shown_path(event.path)}: {event.status}"
        case events.Notice():
            return f"{event.level}: {event.message}"
    return ""
