"""All that Temporal runs and remembers. Only ids and times pass through it.

A history that is open replays against this code after an upgrade, so change it only with `workflow.patched`.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy, SearchAttributeKey

STRETCH, WAKE, FIRE = "mewcode.stretch", "mewcode.wake", "mewcode.fire"
QUEUED_SLOT_SECONDS = 15
_UNTIL_DONE = RetryPolicy(maximum_interval=timedelta(seconds=30))
_SLOT_TIME = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")


@dataclass(frozen=True)
class Dispatch:
    run_id: str
    number: int
    heartbeat_seconds: float


@dataclass(frozen=True)
class Firing:
    schedule: str
    at: int


@workflow.defn(name="mewcode.dispatch")
class DispatchWorkflow:
    """One stretch of a run, and the timer that starts the next."""

    @workflow.run
    async def run(self, dispatch: Dispatch) -> None:
        due: float | None = await workflow.execute_activity(
            STRETCH,
            dispatch,
            # A run's own budget limits it. Temporal only asks for some limit.
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=timedelta(seconds=dispatch.heartbeat_seconds),
            retry_policy=_UNTIL_DONE,
        )
        if due is not None:
            await workflow.sleep(max(1, due - workflow.time()))
            await _briefly(WAKE, dispatch)


@workflow.defn(name="mewcode.slot")
class SlotWorkflow:
    """One firing of a schedule. Temporal runs those of one schedule in turn."""

    @workflow.run
    async def run(self, schedule: str) -> None:
        info = workflow.info()
        at: datetime = info.typed_search_attributes.get(_SLOT_TIME) or info.start_time
        while await _briefly(FIRE, Firing(schedule, int(at.timestamp()))) == "queued":
            await workflow.sleep(QUEUED_SLOT_SECONDS)
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(schedule)


async def _briefly(name: str, argument: object) -> Any:
    """A local activity, which needs none of the places that long stretches may all hold."""
    return await workflow.execute_local_activity(
        name, argument, start_to_close_timeout=timedelta(minutes=2), retry_policy=_UNTIL_DONE
    )
