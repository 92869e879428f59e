"""Makes the step with which a conversation begins anew."""

from collections.abc import Sequence

from mewcode.errors import PhaseFailure
from mewcode_steps.agent.agent import Agent, Feature
from mewcode_steps.agent.compaction.files import CHANGING, READING, listing, reread, touched
from mewcode_steps.agent.compaction.room import COMPACTED, LEAST_BUDGET, Room, plan_of
from mewcode_steps.agent.compaction.summary import summarise
from mewcode_steps.agent.compaction.tail import Tail, shortened
from mewcode_steps.agent.compaction.transcript import GO_ON, SUMMARY_HEADING
from mewcode_steps.agent.conversation import Step, restart_key
from mewcode_steps.agent.messages import Block, Text, store_block
from mewcode_steps.agent.restarts import Entry
from mewcode_steps.agent.tokens import cut_middle, tokens_of
from mewcode_steps.hooks.feature import fire_compaction

SUMMARY_TOKENS = 6000
FEATURE_TOKENS = 25_000
LIST_TOKENS = 3000
FRAME_TOKENS = 150
LEAST_CARRIED = 30


async def compact(agent: Agent, number: int, room: Room, budget: int, focus: str = "") -> Step | None:
    """A restart whose history is within `budget`, or None if there can be none. May raise `PhaseFailure`."""
    conversation, settings = agent.conversation, agent.context.run.config.settings.compact
    if budget < LEAST_BUDGET:
        return None
    tail = Tail(conversation, budget, settings.min_keep_messages)
    summary_tokens = min(SUMMARY_TOKENS, budget // 4)
    # The messages that must stay may take more than their share, if that still makes a difference.
    if tail.tokens + budget // 3 > room.history * 0.9:
        return None
    await fire_compaction(agent, "pre_compact", number=number)
    earlier = conversation.state.get(COMPACTED, {})
    key = restart_key(agent.path(), number)
    summary = await summarise(agent, key, earlier.get("summary", ""), tail.dropped, summary_tokens, focus)
    left = max(budget - tail.tokens - FRAME_TOKENS, budget // 4)
    summary = cut_middle(summary, min(left, 2 * summary_tokens))
    read = touched(conversation.messages, READING, earlier.get("read", ()))
    changed = touched(conversation.messages, CHANGING, earlier.get("changed", ()))

    notes: list[Block] = [Text(summary)] if summary else []

    def spare() -> int:
        return left - tokens_of(notes)

    notes += listing("Files changed", changed, min(LIST_TOKENS, spare() // 4))
    notes += listing("Files read", read, min(LIST_TOKENS, spare() // 4))
    notes += _within(await fire_compaction(agent, "post_compact", summary, number=number), spare() // 2)
    notes += await _carried_over(agent, spare())
    in_view = touched(tail.kept, READING) if tail.kept == tail.whole else touched(tail.kept[-2:], READING)
    notes += reread(agent, [name for name in read if name not in in_view], spare())

    plan = [Text("# The current plan"), Text(text)] if (text := plan_of(conversation)) else []
    state = {COMPACTED: {"summary": summary, "read": read, "changed": changed}}
    step = agent.step([Text(SUMMARY_HEADING), *plan, *notes], state)
    return {**step, "restart": _layout(agent, tail)}


def _layout(agent: Agent, tail: Tail) -> list[Entry]:
    conversation = agent.conversation
    prompt = [] if conversation.prompt is conversation.task or tail.has_prompt else ["prompt"]
    return ["task", "blocks", *prompt, *tail.entries(), *closing(agent)]


def closing(agent: Agent) -> list[Entry]:
    """Some providers want the reasoning behind every call since the user last spoke, and that is gone."""
    return [{"role": "user", "blocks": [store_block(Text(GO_ON))]}] if agent.turn > 1 else []


async def _carried_over(agent: Agent, tokens: int) -> list[Block]:
    """No feature may take all, or the next would get nothing."""
    carriers = [each for each in agent.features if type(each).carry_over is not Feature.carry_over]
    blocks: list[Block] = []
    for feature in carriers:
        share = min(FEATURE_TOKENS, max(0, tokens - tokens_of(blocks)) * 3 // 4)
        blocks += _within(await feature.carry_over(share), share)
    return blocks


def _within(blocks: Sequence[Block], tokens: int) -> list[Block]:
    kept: list[Block] = []
    for block in blocks:
        if (left := tokens - tokens_of(kept)) >= min(LEAST_CARRIED, tokens_of([block])):
            kept.append(shortened(block, left))
    return kept


def announce(agent: Agent, room: Room, step: Step) -> None:
    after = agent.conversation.copy()
    after.add(step)
    size = room.scaled(after.tokens())
    message = f"Compacted the conversation from about {room.used:,} to {size:,} tokens."
    agent.context.run.notify(agent.context.key, "info", message)


def unsummarised(room: Room, failure: PhaseFailure) -> str:
    return (
        f"The conversation has about {room.used:,} tokens in a window of {room.window:,}, and no summary "
        f"could be written to shorten it: {failure.message}"
    )
