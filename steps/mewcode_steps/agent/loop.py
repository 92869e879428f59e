"""The ReAct loop. Plans, edits, reviews and chat are all settings of this one."""

from collections.abc import Awaitable, Callable, Sequence

from mewcode.errors import PhaseFailure
from mewcode_steps.agent.agent import Agent, Feature, Turn
from mewcode_steps.agent.conversation import Step
from mewcode_steps.agent.messages import Block, Message
from mewcode_steps.agent.model_calls import call_model
from mewcode_steps.agent.tool_calls import call_tools


async def converse(agent: Agent, prompt: Callable[[], Sequence[Block]]) -> Message:
    """Runs until the model gives an answer that no feature objects to."""
    journal, conversation = agent.context.journal, agent.conversation

    async def first_step() -> Step:
        blocks = prompt()
        for feature in agent.features:
            blocks = await feature.on_input(blocks)
        return agent.step(blocks)

    conversation.add(await journal.effect(agent.context.path("input"), first_step))
    while agent.turn < agent.options.max_turns:
        agent.turn += 1
        await _consult(agent, "before", lambda feature: feature.before_request(), until=agent.path("model"))
        turn = await call_model(agent)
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


async def _end_turn(agent: Agent, turn: Turn) -> bool:
    next_turn = agent.context.path("turn", agent.turn + 1)
    until = None if turn.is_final else next_turn
    return await _consult(agent, "end", lambda feature: feature.at_turn_end(turn), until=until)


async def _consult(
    agent: Agent, name: str, ask: Callable[[Feature], Awaitable[Sequence[Block]]], *, until: str | None
) -> bool:
    """Appends what the features want to say, and returns whether they said anything.

    Silence is not journaled where a later record, at `until`, shows that they were asked.
    """
    journal = agent.context.journal
    record = journal.get("result", agent.path(name))
    if record is None and not (until and journal.has(until)):
        step = agent.step([block for feature in agent.features for block in await ask(feature)])
        if any(step.values()) or not until:
            record = journal.record("result", agent.path(name), {"value": step})
    return bool(record and agent.conversation.add(record.data["value"]).blocks)
