"""One model call: reserved against the budget, retried with backoff, and journaled."""

from dataclasses import replace

from mewcode.budget.ledger import MIN_USEFUL_OUTPUT, Quote, Reservation
from mewcode.budget.usage import Usage, priced
from mewcode.engine.waiting import sleep
from mewcode.errors import PhaseFailure
from mewcode.events import ModelText, Spent
from mewcode.units import format_duration
from mewcode_steps.agent.agent import Agent, Turn
from mewcode_steps.agent.backoff import backoff
from mewcode_steps.agent.conversation import Step, size_of
from mewcode_steps.agent.messages import Block, Text, ToolCall, store_block
from mewcode_steps.agent.model import ModelError, Reply, Request

BYTES_PER_TOKEN = 3


async def call_model(agent: Agent) -> Turn:
    journal, key = agent.context.journal, agent.path("model")
    record = journal.get("result", key)
    if record is None:
        # Redacted block by block, because signed ones must not be touched.
        record = journal.record(
            "result", key, {"value": await _call_until_answered(agent, key)}, redact=False
        )
    step = record.data["value"]
    if step["stop"] == "refusal":
        raise PhaseFailure("refusal", "The model refused the task. Reword the prompt, or try another model.")
    return Turn(agent.conversation.add(step), step["stop"])


async def _call_until_answered(agent: Agent, key: str) -> Step:
    context = agent.context
    while True:
        setback = context.journal.get("setback", key)
        if setback and setback.data["wait"] is None:
            kind = "context_overflow" if setback.data["kind"] == "overflow" else "provider"
            raise PhaseFailure(kind, setback.data["message"], keep_progress=kind == "provider")
        if setback:
            await sleep(context, f"{key}/wait/{setback.seq}", setback.data["wait"], attended_too=True)
        context.run.checkpoint(context.key)
        try:
            return await _call_once(agent, key)
        except ModelError as error:
            failures = setback.data["failures"] + 1 if setback else 1
            scheduled = "schedule" in context.run.options
            wait = backoff(error, failures, agent.model.info.max_retries, outlast_outage=scheduled)
            gave_up = f" Gave up after {failures} attempt(s)." * (wait is None and error.kind == "transient")
            details = {"kind": error.kind, "message": f"{error}{gave_up}", "failures": failures, "wait": wait}
            context.journal.record("setback", key, details)
            if wait is not None:
                context.run.notify(
                    context.key, "info", f"Retrying in {format_duration(wait)}, after: {error}"
                )


async def _call_once(agent: Agent, key: str) -> Step:
    context, conversation, info = agent.context, agent.conversation, agent.model.info
    counted, unseen = conversation.size(info.identity)
    likely_input = counted + unseen // BYTES_PER_TOKEN
    room = max(MIN_USEFUL_OUTPUT, info.context_window - likely_input)
    quote = Quote(info.name, counted + unseen, min(info.max_output_tokens, room), info.price)
    reservation = await context.run.ledger.reserve(key, context.key, context.accounts, quote)
    # Until something better is known: a call that is cut off or cancelled may have been billed in full.
    usage = reservation.worst
    try:
        await context.journal.flush()
        reply = await agent.model.stream(
            _request(agent, reservation),
            lambda channel, text: context.run.emit(ModelText(context.key, channel, text)),
        )
        usage = priced(reply.usage or _estimate(agent, likely_input, reply, reservation), info.price)
    except ModelError as error:
        if error.usage or not error.billed:
            usage = priced(error.usage or Usage(), info.price)
        raise
    finally:
        context.run.ledger.settle(reservation, usage)
        context.run.emit(Spent(context.key, usage))
    return {
        "blocks": [store_block(_redacted(agent, block)) for block in reply.blocks],
        "model": info.identity,
        "stop": reply.stop,
        "usage": reply.usage and [usage.input_tokens, usage.output_tokens],
    }


def _request(agent: Agent, reservation: Reservation) -> Request:
    run_options = agent.context.run.options
    return Request(
        agent.conversation.prefix,
        agent.conversation.messages,
        reservation.worst.output_tokens,
        effort=run_options.get("effort", agent.options.effort),
        thinking=run_options.get("thinking"),
        path=agent.context.key,
        attempt=agent.context.attempt,
        turn=agent.turn,
    )


def _estimate(agent: Agent, input_tokens: int, reply: Reply, reservation: Reservation) -> Usage:
    message = f"{agent.model.info.name} reports no usage, so its tokens are estimated."
    agent.context.run.notify("", "warning", message, once=True)
    output_tokens = min(size_of(reply.blocks) // BYTES_PER_TOKEN, reservation.worst.output_tokens)
    return Usage(input_tokens, output_tokens, estimated_tokens=input_tokens + output_tokens)


def _redacted(agent: Agent, block: Block) -> Block:
    redact = agent.context.run.secrets.redact_text
    if isinstance(block, Text):
        return replace(block, text=redact(block.text))
    return replace(block, arguments=redact(block.arguments)) if isinstance(block, ToolCall) else block
