"""Fails an agent that answers although denials, or its children's failures, kept it from its work."""

from collections.abc import Sequence

from mewcode.base.errors import PhaseFailure
from mewcode.engine.context import Context
from mewcode.engine.stretches import changed_by
from mewcode.journal.keys import is_within
from mewcode.journal.records import PHASE, START
from mewcode_steps.agent.agent import Feature, Turn
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.records import DECISION
from mewcode_steps.features.subagents.records import JOB, JOB_END
from mewcode_steps.models.messages import Block


class Blocked(Feature):
    order = Order.BLOCKED

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        agent, context = self.agent, self.agent.context
        only_reads = agent.permissions.mode == "plan" and not agent.options.must_write
        # In a chat the person has seen each denial, and most are their own.
        is_last = turn.is_final and not turn.goes_on and context.journal.get(START, context.key)
        if not is_last or only_reads or agent.in_chat:
            return ()
        if reason := await _why_blocked(context, must_write=agent.options.must_write):
            raise PhaseFailure("blocked", reason, fields={"text": turn.reply.text.strip()})
        return ()


async def _why_blocked(context: Context, *, must_write: bool) -> str:
    """Empty if it was not."""
    journal, key = context.journal, context.key
    decisions = journal.under(key, DECISION)
    denials = [each for each in decisions if not each.data["allowed"]]
    if not (denials or must_write):
        return ""
    jobs = journal.under(key, JOB)
    readers = [job.key for job in jobs if job.data["role"]["mode"] == "plan"]
    if not must_write:
        # As in a plan phase, a reader can do without what it was denied. A child workflow judges its own.
        passed = [each.key for each in journal.under(key, PHASE) if each.data["result"]["ok"]]
        denials = [each for each in denials if not any(is_within(each.key, top) for top in readers + passed)]
    continued = {job.key for job in jobs} - {*{job.data["id"]: job.key for job in jobs}.values()}
    shortfalls = [
        each.data["shortfall"]
        for each in journal.under(key, JOB_END)
        if must_write and each.data.get("shortfall") and each.key not in (*readers, *continued)
    ]
    # A hook or another branch may have changed files meanwhile.
    acted = any(each.data["allowed"] and each.data["layer"] != "read-only" for each in decisions)
    if not (denials or shortfalls) or (acted and await changed_by(context)):
        return ""
    if denials:
        return (
            f"Blocked: {len(denials)} tool call(s) were denied and nothing was changed. "
            f"The first reason: {denials[0].data['reason']}"
        )
    return f"Blocked: nothing was changed. {shortfalls[0]}"
