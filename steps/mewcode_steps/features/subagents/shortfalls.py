"""Whether an agent that has answered was kept from its work, by denials or by its children's failures."""

from mewcode.engine.context import Context
from mewcode.engine.stretches import changed_by
from mewcode.journal.index import is_within


async def why_blocked(context: Context, *, must_write: bool) -> str:
    """Empty if it was not."""
    journal, key = context.journal, context.key
    decisions = journal.under(key, "decision")
    denials = [each for each in decisions if not each.data["allowed"]]
    if not (denials or must_write):
        return ""
    jobs = journal.under(key, "job")
    readers = [job.key for job in jobs if job.data["role"]["mode"] == "plan"]
    if not must_write:
        # As in a plan phase, a reader can do without what it was denied. A child workflow judges its own.
        passed = [each.key for each in journal.under(key, "phase") if each.data["result"]["ok"]]
        denials = [each for each in denials if not any(is_within(each.key, top) for top in readers + passed)]
    continued = {job.key for job in jobs} - {*{job.data["id"]: job.key for job in jobs}.values()}
    shortfalls = [
        each.data["shortfall"]
        for each in journal.under(key, "job_end")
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
