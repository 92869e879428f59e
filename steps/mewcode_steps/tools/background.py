"""Commands that go on after their call, until they are stopped or their phase or chat ends."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from mewcode.base.errors import MewError
from mewcode.engine.branches import cancel_and_wait
from mewcode.engine.run import Run
from mewcode.process.pipes import BoundedOutput, Completed
from mewcode.process.terminal import without_noise
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.tool import ToolError

PREFIX = "bash-"
MAX_RUNNING = 10
MAX_UNREAD_BYTES = 30_000
MAX_TAIL_CHARACTERS = 20_000
_STARTED = "background commands"


@dataclass
class BackgroundCommand:
    id: str
    command: str
    owner: str
    ending: str = ""
    """Empty while it runs."""
    is_reported: bool = False
    """Whether the model knows that it has ended."""
    tail: str = ""
    task: asyncio.Task[None] = field(init=False)
    _unread: BoundedOutput = field(default_factory=lambda: BoundedOutput(MAX_UNREAD_BYTES))

    @property
    def status(self) -> str:
        return self.ending or "running"

    @property
    def line(self) -> str:
        return f"{self.id} [{self.status}] {' '.join(self.command.split())[:200]}"

    def hear(self, text: str) -> None:
        self._unread.add(text.encode(errors="replace"))
        self.tail = (self.tail + text)[-MAX_TAIL_CHARACTERS:]

    def report(self) -> str:
        """Its state, and what it has printed since the last report."""
        text, self._unread = without_noise(self._unread.text()), BoundedOutput(MAX_UNREAD_BYTES)
        self.is_reported = bool(self.ending)
        return f"{self.line}\n{text.rstrip() or '[No new output]'}"

    async def wait(self, seconds: float) -> None:
        await asyncio.wait([self.task], timeout=seconds)

    async def stop(self, how: str = "stopped") -> None:
        self.ending = self.ending or how
        await cancel_and_wait([self.task])


def all_commands(run: Run) -> dict[str, BackgroundCommand]:
    """By id. They end with the process, so a resumed run has none."""
    return run.shared("background commands", dict[str, BackgroundCommand])


def owner_of(agent: Agent) -> str:
    """A chat's replies share one owner, so what one starts is there for the next."""
    return f"@{agent.options.conversation}" if agent.in_chat and not agent.parent else agent.context.key


def commands_of(agent: Agent) -> list[BackgroundCommand]:
    return [each for each in all_commands(agent.context.run).values() if each.owner == owner_of(agent)]


def find_command(agent: Agent, name: str) -> BackgroundCommand | None:
    """None if the name is not of a command's form."""
    if not name.strip().startswith(PREFIX):
        return None
    if found := next((each for each in commands_of(agent) if each.id == name.strip()), None):
        return found
    raise ToolError(f"You have no command {name}. Any from an earlier session has ended; start it again.")


def start_command(
    agent: Agent, command: str, carry_out: Callable[[BackgroundCommand], Awaitable[Completed]]
) -> BackgroundCommand:
    run, known = agent.context.run, all_commands(agent.context.run)
    if sum(not each.ending for each in commands_of(agent)) >= MAX_RUNNING:
        raise ToolError(f"{MAX_RUNNING} commands run in the background already. Stop one with TaskStop.")
    # The conversation may name some from before a resume.
    numbers = [agent.conversation.state.get(_STARTED, 0), *(int(each[len(PREFIX) :]) for each in known)]
    agent.share(_STARTED, number := max(numbers) + 1)
    started = known[f"{PREFIX}{number}"] = BackgroundCommand(f"{PREFIX}{number}", command, owner_of(agent))

    async def watch() -> None:
        try:
            done = await carry_out(started)
            ending = "timed out" if done.timed_out else f"exit code {done.exit_code}"
            started.ending = started.ending or ending
        except (MewError, OSError) as error:
            started.hear(str(error))
        finally:
            started.ending = started.ending or "failed"

    started.task = asyncio.create_task(watch())
    run.background.add(started.task)
    started.task.add_done_callback(run.background.discard)
    return started
