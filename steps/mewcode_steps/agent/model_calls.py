"""One model call: reserved against the budget, failed over or retried with backoff, and journaled."""

import math
import re
import time
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import cast

from mewcode.base.errors import PhaseFailure
from mewcode.base.events import CallText, ModelFailed, ModelText, Spent
from mewcode.base.signals import BudgetSpent
from mewcode.base.units import format_duration
from mewcode.base.usage import Usage, priced
from mewcode.engine.observers import observed
from mewcode.engine.records import SETBACK
from mewcode.engine.waits import sleep
from mewcode.journal.ledger import MIN_USEFUL_OUTPUT, Quote, Reservation
from mewcode.journal.records import RESULT
from mewcode_steps.agent.activities import ModelActivity
from mewcode_steps.agent.agent import Agent, Feature, Turn
from mewcode_steps.agent.conversation import Conversation, Step
from mewcode_steps.models.messages import Block, Text, ToolCall, store_block
from mewcode_steps.models.protocol import Channel, Lifetime, ModelError, Reply, Request, ServedModel
from mewcode_steps.models.routing.failover import Setback, Size, after_failure, usable
from mewcode_steps.models.routing.route import Candidate, Route
from mewcode_steps.models.tokens import size_of

BYTES_PER_TOKEN = 3
FASTEST_OUTPUT = 1000
"""Tokens a second."""
# The least that a summary and the latest messages need.
SUMMARY_ROOM = 2000
CUTS = "cut replies"
"""How many of an agent's replies have reached the output limit. Each doubles it."""
# Servers without a parser for the model leave its reasoning in the reply.
# A chat template may have written the opening tag itself.
_THOUGHT = re.compile(r"(?ms)\A(?:\s*<think>.*?</think>|(?:(?!<think>|```).)*?^</think>$)\s*")


async def call_model(agent: Agent) -> Turn:
    journal, key = agent.context.journal, agent.path("model")
    record = journal.get(RESULT, key)
    if record is None:
        # Redacted block by block, because signed ones must not be touched.
        record = journal.record(RESULT, key, {"value": await _call_until_answered(agent, key)}, redact=False)
    step = record.data["value"]
    if step["stop"] == "refusal":
        raise PhaseFailure("refusal", f"The model {_refused(step)} Reword the prompt, or try another model.")
    return Turn(agent.conversation.add(step), step["stop"])


def _refused(step: Step) -> str:
    return (
        f"refused the task, in the category {step['category']}."
        if "category" in step
        else "refused the task."
    )


async def _call_until_answered(agent: Agent, key: str) -> Step:
    context, route = agent.context, agent.model
    while True:
        record = context.journal.get(SETBACK, key)
        setback = cast(Setback, record.data) if record else None
        if record and setback:
            if setback["wait"] is None:
                kind = "context_overflow" if setback["kind"] == "overflow" else "provider"
                raise PhaseFailure(kind, setback["message"], keep_progress=kind == "provider")
            await sleep(context, f"{key}/wait/{record.seq}", setback["wait"], attended_too=True)
        try:
            return await _call_in_turn(agent, route, key, setback)
        except BudgetSpent as spent:
            if not (setback and setback["kind"] == "transient"):
                raise
            message = f"{setback['message']} There can be no further attempt. {spent.message}"
            SETBACK.write(context.journal, key, {**setback, "message": message, "wait": None})
        except ModelError as error:
            failed, scheduled = route.current, "schedule" in context.run.options
            await route.measured(fallbacks_too=True)
            setback = after_failure(route, error, setback, _size(agent), scheduled=scheduled)
            SETBACK.write(context.journal, key, dict(setback))
            if setback["wait"] is not None or setback["kind"] == "overflow":
                _announce(agent, failed, route.current, error, setback["wait"])


async def _call_in_turn(agent: Agent, route: Route, key: str, setback: Setback | None) -> Step:
    """Waits for the provider before it reserves anything, so that no call in line ties up the budget."""
    context, tokens = agent.context, _tokens(agent)
    while True:
        context.run.checkpoint(context.key)
        route.choose(usable(route, tokens, setback))
        chosen, gate = route.current, route.gate
        if gate.is_probing:
            await gate.await_probe(chosen.name)
            continue
        async with gate.cache.after_first(_opening(agent)) as on_answer, gate.slot():
            # The run may have been paused, or the provider gone down, during the wait.
            context.run.checkpoint(context.key)
            route.choose(usable(route, tokens, setback))
            if route.current is chosen and not gate.is_probing:
                async with gate.attempt(chosen.name):
                    step = await _call_once(agent, key, on_answer)
                if step["stop"] == "refusal" and len(usable(route, tokens, setback)) > 1:
                    context.run.emit(ModelFailed(context.key))
                    raise ModelError("rejected", f"'{chosen.name}' {_refused(step)}")
                route.come_back(usable(route, sum(step["usage"] or [tokens])))
                return step


def _opening(agent: Agent) -> Hashable | None:
    """What its first request may have in common with other agents'."""
    if agent.turn > 1 or not isinstance(agent.model.current.model, ServedModel):
        return None
    prefix, blocks = agent.conversation.prefix, agent.conversation.messages[0].blocks
    shared = [hash(each.text) for each in blocks if isinstance(each, Text) and each.ends_shared_part]
    is_cached = shared or prefix.tools  # A side call's prompt is too short.
    return (agent.model.info.identity, prefix.system, *shared) if is_cached else None


def _cached_long(agent: Agent) -> Lifetime:
    """Only in a loop, whose rounds are alike. How long a person will be away cannot be told."""
    context, identity = agent.context, agent.model.info.identity
    if agent.in_chat or "iteration" not in context.names or not identity.startswith("anthropic/"):
        return ""
    conversation = agent.options.conversation or context.key
    return agent.model.gate.cache.lifetime(
        (identity, agent.conversation.prefix.system), (identity, conversation, 0)
    )


def _tokens(agent: Agent) -> int:
    """Another model's count is nearer the truth than an estimate."""
    author = next((message.model for message in reversed(agent.conversation.messages) if message.model), "")
    return agent.conversation.tokens(author)


def _size(agent: Agent) -> Size:
    if all(type(feature).make_room is Feature.make_room for feature in agent.features):
        return Size(_tokens(agent), None)
    kept = Conversation(agent.conversation.prefix, agent.conversation.pinned).tokens()
    return Size(_tokens(agent), kept + SUMMARY_ROOM)


def _announce(
    agent: Agent, failed: Candidate, chosen: Candidate, error: ModelError, wait: float | None
) -> None:
    notify, key = agent.context.run.notify, agent.context.key
    if wait or (wait is not None and chosen is failed):
        if agent.model.announces_retries:
            notify(key, "info", f"Retrying in {format_duration(wait)}, after: {error}")
    elif chosen is not failed:
        notify(key, "warning", f"Switched to '{chosen.name}', after: {error}", once=True)


async def _call_once(agent: Agent, key: str, on_answer: Callable[[], None]) -> Step:
    context, conversation, info = agent.context, agent.conversation, agent.model.info
    counted, unseen = conversation.size(info.identity)
    likely_input = counted + unseen // BYTES_PER_TOKEN
    room = max(MIN_USEFUL_OUTPUT, info.context_window - likely_input)
    raised = min(info.max_output_tokens << agent.recall(CUTS, 0), info.output_ceiling)
    cached_long = _cached_long(agent)
    price = info.price.cached_long() if info.price and cached_long else info.price
    quote = Quote(info.name, counted + unseen, min(max(info.max_output_tokens, raised), room), price)
    reservation = await context.run.ledger.reserve(key, context.key, context.accounts, quote)
    call = ModelActivity(
        key, agent.model.current, _request(agent, reservation, cached_long), reservation.worst
    )
    began, streamed, reported = time.time(), 0, None

    def on_delta(channel: Channel, text: str) -> None:
        nonlocal streamed
        on_answer()
        streamed += len(text.encode(errors="replace"))
        if channel == "call":
            return context.run.emit(CallText(context.key, text))
        call.first_text_at = call.first_text_at or time.time()
        return context.run.emit(ModelText(context.key, channel, text))

    with observed(context.run.observers, call):
        try:
            await context.journal.flush()
            reply = call.reply = await agent.model.stream(call.request, on_delta)
            reported = reply.usage or _estimate(agent, likely_input, reply, reservation)
        except ModelError as error:
            context.run.emit(ModelFailed(context.key))
            reported = error.usage or (None if error.billed else Usage())
            raise
        finally:
            # The most that a broken call can have been billed, reasoning that was never shown included.
            output = max(streamed, math.ceil((time.time() - began) * FASTEST_OUTPUT))
            at_most = quote.worst(min(output, reservation.worst.output_tokens))
            call.usage = at_most if reported is None else priced(reported, info.price)
            context.run.ledger.settle(reservation, call.usage)
            context.run.emit(Spent(context.key, call.usage))
    return {
        "blocks": [store_block(_redacted(agent, block)) for block in reply.blocks],
        "model": info.identity,
        "stop": reply.stop,
        "usage": reply.usage and [call.usage.input_tokens, call.usage.output_tokens],
        **({"category": reply.category} if reply.category else {}),
    }


def _request(agent: Agent, reservation: Reservation, cached_long: Lifetime) -> Request:
    run_options = agent.context.run.options
    return Request(
        agent.conversation.prefix,
        agent.conversation.messages,
        reservation.worst.output_tokens,
        effort=run_options.get("effort") or agent.options.effort,
        thinking=run_options.get("thinking"),
        path=agent.context.key,
        attempt=agent.context.attempt,
        turn=agent.turn,
        cached_long=cached_long,
    )


def _estimate(agent: Agent, input_tokens: int, reply: Reply, reservation: Reservation) -> Usage:
    message = f"{agent.model.info.name} reports no usage, so its tokens are estimated."
    agent.context.run.notify("", "warning", message, once=True)
    output_tokens = min(size_of(reply.blocks) // BYTES_PER_TOKEN, reservation.worst.output_tokens)
    return Usage(input_tokens, output_tokens, estimated_tokens=input_tokens + output_tokens)


def _redacted(agent: Agent, block: Block) -> Block:
    redact = agent.context.run.secrets.redact_text
    if isinstance(block, Text):
        return replace(block, text=redact(_THOUGHT.sub("", block.text)))
    return replace(block, arguments=redact(block.arguments)) if isinstance(block, ToolCall) else block
