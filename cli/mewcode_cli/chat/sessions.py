"""The ways in which a chat's session begins."""

import asyncio
from collections.abc import Awaitable, Callable

from mewcode.engine.launch import Launch, start_run
from mewcode.engine.outcome import Outcome
from mewcode.engine.resuming import Resume, resume_run
from mewcode.engine.run import Host

Opening = Callable[[Host, asyncio.Event], Awaitable[Outcome]]


def starting(launch: Launch) -> Opening:
    return lambda host, interrupt: start_run(launch, host, interrupt)


def continuing(run_id: str, how: Resume | None = None) -> Opening:
    return lambda host, interrupt: resume_run(run_id, host, interrupt, how or Resume(past_stop=True))
