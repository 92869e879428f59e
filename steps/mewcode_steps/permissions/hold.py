"""Stops background commands while a file tool works: it is not confined, and opens a path after its check."""

from collections.abc import Iterator

from mewcode.sandbox.sandbox import Sandbox
from mewcode_steps.agent.agent import Agent, Call


async def hold_for(call: Call, agent: Agent) -> None:
    for sandbox in _of_family(agent) if call.access.reads or call.access.writes else ():
        await sandbox.hold()


def release(agent: Agent) -> None:
    for sandbox in _of_family(agent):
        sandbox.release()


def _of_family(agent: Agent | None) -> Iterator[Sandbox]:
    while agent:
        if agent.sandbox:
            yield agent.sandbox
        agent = agent.parent
