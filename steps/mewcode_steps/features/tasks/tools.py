"""The task list's tools. TaskGet, TaskList and TaskStop also cover sub-agents and background commands."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from mewcode_steps.agent.agent import Feature, Turn
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.tool import ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.features.subagents.family import HEARD, Scope
from mewcode_steps.features.subagents.feature import SubAgents
from mewcode_steps.features.subagents.reports import heading, page
from mewcode_steps.features.subagents.tools import CoordinatingTool
from mewcode_steps.features.tasks.board import Board, TaskStatus
from mewcode_steps.models.messages import Block, Text
from mewcode_steps.tools.background import commands_of, find_command

MAIN = "main"
COMMAND_WAIT_SECONDS = 120
Subject = Annotated[
    str, Field(min_length=1, max_length=200), AfterValidator(lambda text: " ".join(text.split()))
]
Description = Annotated[str, Field(max_length=10_000)]


class Tasks(Feature):
    order = Order.TASKS

    @property
    def board(self) -> Board:
        return Board.of(self.agent.context.run, Scope.of(self.agent))

    async def setup(self) -> None:
        if self.agent.parent is None:
            self.board.forget()

    async def before_request(self) -> Sequence[Block]:
        return self._mail()

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        return self._mail() if turn.is_final else ()

    async def carry_over(self, tokens: int) -> Sequence[Block]:
        board = self.board
        tasks = sorted(board.tasks, key=lambda task: task.status == "completed")
        return [Text("\n".join(["The task list:", *map(board.line, tasks)]))] if tasks else ()

    def _mail(self) -> list[Block]:
        agent = self.agent
        if agent.parent is None:
            return []
        subagents = agent.feature(SubAgents)
        mail, counter = subagents.family.mail_for(subagents.name), f"{HEARD} {subagents.name}"
        if unread := mail[agent.conversation.state.get(counter, 0) :]:
            agent.share(counter, len(mail))
        return [Text(f"A message from the agent that gave you this task:\n{text}") for text in unread]


class _Arguments(ToolArguments):
    # Ids look like numbers, and models send them as such.
    model_config = ConfigDict(coerce_numbers_to_str=True)


def _is_child(name: str) -> bool:
    return name.strip().startswith("agent")


class TaskCreateArguments(_Arguments):
    subject: Subject
    description: Description = ""
    blocked_by: list[str] = Field(
        default_factory=list, description="Ids of tasks that must be completed first."
    )


class TaskCreate(CoordinatingTool[TaskCreateArguments]):
    name = "TaskCreate"
    description = (
        "Add a task to the todo list, to plan and track work of many steps. Sub-agents share the list."
    )
    arguments = TaskCreateArguments

    async def run(self, arguments: TaskCreateArguments, context: ToolContext) -> ToolOutput:
        board = context.caller.feature(Tasks).board
        task = board.create(context.key, arguments.subject, arguments.description, arguments.blocked_by)
        return ToolOutput(f"Created task {board.line(task)}")


class TaskUpdateArguments(_Arguments):
    id: str
    status: TaskStatus | None = Field(
        default=None, description="in_progress claims it; pending gives it back."
    )
    subject: Subject | None = None
    description: Description | None = None
    owner: Annotated[str, Field(max_length=200)] | None = None
    blocked_by: list[str] | None = Field(default=None, description="Replaces the ids that it waits for.")


class TaskUpdate(CoordinatingTool[TaskUpdateArguments]):
    name = "TaskUpdate"
    description = "Change a task on the todo list. Mark it completed only when it is done and checked."
    arguments = TaskUpdateArguments

    async def run(self, arguments: TaskUpdateArguments, context: ToolContext) -> ToolOutput:
        agent, changes = context.caller, arguments.model_dump(exclude={"id"}, exclude_none=True)
        if _is_child(arguments.id):
            raise ToolError("That is a sub-agent. Use SendMessage or TaskStop.")
        if not changes:
            raise ToolError("Say what to change, such as the status.")
        board, name = agent.feature(Tasks).board, agent.feature(SubAgents).name or MAIN
        task = board.update(context.key, arguments.id, name, may_reassign=agent.parent is None, **changes)
        return ToolOutput(f"Updated task {board.line(task)}")


class TaskList(CoordinatingTool[ToolArguments]):
    name = "TaskList"
    description = "List the tasks on the todo list, your sub-agents and your background commands."
    arguments = ToolArguments

    async def run(self, arguments: ToolArguments, context: ToolContext) -> ToolOutput:
        board, subagents = context.caller.feature(Tasks).board, context.caller.feature(SubAgents)
        children = [
            heading(subagents.family, job) for job in subagents.family.latest(subagents.name).values()
        ]
        commands = [each.line for each in commands_of(context.caller)]
        lines = [*map(board.line, board.tasks), *children, *commands]
        return ToolOutput("\n".join(lines) or "There are no tasks.")


class TaskGetArguments(_Arguments):
    id: str = Field(description="Of a task, a sub-agent such as agent-1, or a command such as bash-1.")
    wait: bool = Field(
        default=True, description="Wait until a sub-agent ends. A command is waited for only if you set this."
    )
    offset: int = Field(default=0, ge=0, description="The character at which to go on in a long result.")


class TaskGet(CoordinatingTool[TaskGetArguments]):
    name = "TaskGet"
    description = (
        "Show a task in full, the whole result of a sub-agent, or a background command's new output."
    )
    arguments = TaskGetArguments

    async def run(self, arguments: TaskGetArguments, context: ToolContext) -> ToolOutput:
        if command := find_command(context.caller, arguments.id):
            if arguments.wait and "wait" in arguments.model_fields_set:
                if context.sandbox:
                    context.sandbox.release()
                await command.wait(COMMAND_WAIT_SECONDS)
            return ToolOutput(command.report())
        if not _is_child(arguments.id):
            board = context.caller.feature(Tasks).board
            task = board.get(arguments.id)
            waiting = [each.id for each in board.tasks if task.id in board.blockers(each)]
            blocks = f"Blocks: {', '.join(waiting)}" if waiting else ""
            return ToolOutput("\n".join(filter(None, [board.line(task), blocks, task.description])))
        subagents = context.caller.feature(SubAgents)
        family, job = subagents.family, subagents.child(arguments.id)
        if arguments.wait and family.status(job) == "running":
            await subagents.wait(job)
        if not family.ending(job):
            return ToolOutput(heading(family, job))
        return ToolOutput(page(family, job, arguments.offset), state={job.reported: True})


class TaskStopArguments(_Arguments):
    id: str = Field(description="Such as agent-1 or bash-1.")


class TaskStop(CoordinatingTool[TaskStopArguments]):
    name = "TaskStop"
    description = (
        "Stop a sub-agent or a command that works in the background. What it has changed so far stays."
    )
    arguments = TaskStopArguments

    async def run(self, arguments: TaskStopArguments, context: ToolContext) -> ToolOutput:
        if command := find_command(context.caller, arguments.id):
            await command.stop()
            return ToolOutput(command.report())
        if not _is_child(arguments.id):
            raise ToolError(
                "Only sub-agents and commands can be stopped. To drop a task, set its status to deleted."
            )
        subagents = context.caller.feature(SubAgents)
        family, job = subagents.family, subagents.child(arguments.id)
        await family.stop(job, "You stopped it. SendMessage makes it go on.")
        return ToolOutput(page(family, job, 0), state={job.reported: True})
