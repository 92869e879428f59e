"""The ReAct loop. Plans, edits, reviews and chat are all settings of this one."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from mewcode.base.errors import PhaseFailure
from mewcode.engine.observers import observed
from mewcode.engine.records import SETBACK
from mewcode.journal.records import RESULT
from mewcode_steps.agent.activities import AgentActivity
from mewcode_steps.agent.agent import Agent, Feature, Turn
from mewcode_steps.agent.conversation import Step
from mewcode_steps.agent.model_calls import call_model
from mewcode_steps.agent.tool_calls import call_tools
from mewcode_steps.agent.transcript import restart_key, turn_key
from mewcode_steps.models.messages import Block, Message


async def converse(agent: Agent, prompt: Callable[[], Sequence[Block]]) -> Message:
    """Runs until the model gives an answer that no feature objects to."""
    with observed(agent.context.run.observers, AgentActivity(agent.context.key, agent)):
        return await _converse(agent, prompt)


async def _converse(agent: Agent, prompt: Callable[[], Sequence[Block]]) -> Message:
    journal, conversation = agent.context.journal, agent.conversation

    async def first_step() -> Step:
        blocks = prompt()
        for feature in agent.features:
            blocks = await feature.on_input(blocks)
        return agent.step(blocks)

    conversation.add_input(await journal.effect(agent.context.path("input"), first_step))
    while agent.turn < agent.options.max_turns:
        agent.turn += 1
        await _consult(agent, "before", lambda feature, _: feature.before_request(), agent.path("model"))
        turn = await _reply(agent)
        if turn.reply.tool_calls:
            conversation.add(await call_tools(agent, turn.reply.tool_calls))
        if not await _end_turn(agent, turn) and turn.is_final:
            for feature in agent.features:
                await feature.after_answer(turn.reply)
            return turn.reply
    raise PhaseFailure(
        "max_turns",
        f"The agent had not finished after {agent.turn} turns. Raise max_turns, or split the task.",
    )


async def _reply(agent: Agent) -> Turn:
    """Features may restart the conversation first, and again if the provider finds it too long."""
    journal, key = agent.context.journal, agent.path("model")
    made = agent.conversation.add_restarts(journal, agent.path())
    if not made and not journal.get(RESULT, key):
        made += await _make_room(agent, 1, None)
    while True:
        try:
            return await call_model(agent)
        except PhaseFailure as failure:
            made += 1
            if failure.kind != "context_overflow" or not await _make_room(agent, made, failure):
                raise


async def _make_room(agent: Agent, number: int, overflow: PhaseFailure | None) -> bool:
    for feature in agent.features:
        if step := await feature.make_room(number, overflow):
            restart(agent, number, step)
            return True
    return False


def restart(agent: Agent, number: int, step: Step) -> None:
    journal = agent.context.journal
    record = RESULT.write(journal, restart_key(agent.path(), number), {"value": step})
    agent.conversation.add(record.data["value"])
    # What went wrong was about a request that will not be sent again.
    if journal.get(SETBACK, agent.path("model")):
        journal.supersede(agent.path("model"), kinds=[SETBACK], children=False)


async def _end_turn(agent: Agent, turn: Turn) -> bool:
    next_turn = turn_key(agent.context.key, agent.turn + 1)
    until = None if turn.is_final else next_turn
    going_on = replace(turn, goes_on=True)
    return await _consult(
        agent, "end", lambda each, said: each.at_turn_end(going_on if said else turn), until
    )


async def _consult(
    agent: Agent, name: str, ask: Callable[[Feature, bool], Awaitable[Sequence[Block]]], until: str | None
) -> bool:
    """Appends what the features want to say, and returns whether they said anything.

    Silence is not journaled where a later record, at `until`, shows that they were asked.
    """
    journal = agent.context.journal
    record = journal.get(RESULT, agent.path(name))
    if record is None and not (until and journal.has(until)):
        blocks: list[Block] = []
        for feature in agent.features:
            blocks += await ask(feature, bool(blocks))
        step = agent.step(blocks)
        if any(step.values()) or not until:
            record = RESULT.write(journal, agent.path(name), {"value": step})
    return bool(record and agent.conversation.add(record.data["value"]).blocks)
