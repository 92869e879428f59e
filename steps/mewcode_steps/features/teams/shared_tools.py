"""The tools of sub-agents and tasks, as the members of a team have them."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import Field

from mewcode.base.errors import suggest
from mewcode.journal.keys import join
from mewcode_steps.agent.tool import ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.features.subagents import tools as subagent_tools
from mewcode_steps.features.subagents.feature import SubAgents
from mewcode_steps.features.subagents.reports import page
from mewcode_steps.features.tasks import tools as task_tools
from mewcode_steps.features.tasks.board import TASK, Board
from mewcode_steps.features.teams.inbox import MAX_MESSAGE
from mewcode_steps.features.teams.member import part_of
from mewcode_steps.features.teams.membership import Following, Leading, Membership
from mewcode_steps.features.teams.records import COORDINATOR, EVERYONE, KIND, Member

_ALIASES = {"all": EVERYONE, "main": COORDINATOR, "lead": COORDINATOR, "team-lead": COORDINATOR}


def _address(written: str) -> str:
    name = written.strip().lower().removeprefix("@")
    return _ALIASES.get(name, name)


def _teammate(part: Membership, written: str) -> Member | None:
    team = part.crew.team
    return (team.members.get(_address(written)) or team.member_with_id(written.strip())) if team else None


def roster_lines(part: Membership) -> list[str]:
    rows = [f"{each.name} [{each.state}] {each.doing}".strip() for each in part.crew.roster()]
    return [f"The team {part.team.name}, in which you are {part.name}:", *rows] if rows else []


class MessageArguments(subagent_tools.SendMessageArguments):
    to: str = Field(description='A teammate, "coordinator", "*" for all, or your sub-agent\'s id.')
    message: str = Field(min_length=1, max_length=MAX_MESSAGE)
    needs_reply: bool = Field(default=False, description="You cannot finish without a teammate's answer.")


class TeamSendMessage(subagent_tools.SendMessage):
    description = (
        "Send a message to a member of the team, or to one of your sub-agents. One that is working reads it "
        "at its next step, and one that is idle is woken."
    )
    arguments = MessageArguments
    deferred = False

    async def run(self, arguments: subagent_tools.SendMessageArguments, context: ToolContext) -> ToolOutput:
        part, to = part_of(context), _address(arguments.to)
        crew, subagents = part.crew, context.caller.feature(SubAgents)
        if crew.team is None or to in subagents.family.latest(subagents.name):
            return await super().run(arguments, context)
        assert isinstance(arguments, MessageArguments)
        if not crew.run.journal.get(KIND, context.key):
            facts = {"needs_reply": arguments.needs_reply, "is_broadcast": to == EVERYONE}
            crew.post(context.key, part.name, _recipients(part, to), arguments.message, **facts)
        part.acted()
        waiting = " To wait for the reply, end your turn." * arguments.needs_reply
        return ToolOutput(f"Sent to {'all' if to == EVERYONE else to}.{waiting}")


def _recipients(part: Membership, to: str) -> list[str]:
    team = part.team
    others = [name for name in (COORDINATOR, *team.members) if name != part.name]
    if to == EVERYONE:
        return others
    if to not in others:
        raise ToolError(f"Nobody else in the team is called '{to}'. {suggest(to, others)}".strip())
    state = part.crew.state(team.members[to]) if to in team.members else ""
    if state in ("failed", "stopped") and part.name != COORDINATOR:
        raise ToolError(f"{to} has {state} and reads nothing. Tell the coordinator what you need.")
    return [to]


class TeamTaskCreate(task_tools.TaskCreate):
    description = (
        "Add a task to the list, which teammates and sub-agents share. A free task wakes a teammate."
    )
    deferred = False

    async def run(self, arguments: task_tools.TaskCreateArguments, context: ToolContext) -> ToolOutput:
        output = await super().run(arguments, context)
        part_of(context).acted()
        return output


class TeamTaskUpdate(task_tools.TaskUpdate):
    deferred = False

    async def run(self, arguments: task_tools.TaskUpdateArguments, context: ToolContext) -> ToolOutput:
        part, changes = part_of(context), arguments.model_dump(exclude={"id"}, exclude_none=True)
        if part.crew.team is None or not changes:
            return await super().run(arguments, context)
        board, is_leading = part.crew.board, isinstance(part, Leading)
        if changes.get("owner"):
            changes["owner"] = _owner(part, changes["owner"])
        wanted = board.get(arguments.id)
        if arguments.status == "in_progress" and not is_leading and (blockers := board.blockers(wanted)):
            board.update(
                join(context.key, "@reserve"), wanted.id, part.name, may_reassign=False, owner=part.name
            )
            raise ToolError(
                f"Task {wanted.id} is blocked by {', '.join(blockers)}. It is kept for you, and you will be "
                "woken when it is free. If you have nothing else to do, end your turn."
            )
        if arguments.status == "completed":
            await self._hand_in(part, context, arguments.id, changes)
        task = board.update(context.key, arguments.id, part.name, may_reassign=is_leading, **changes)
        part.acted()
        if arguments.status != "in_progress":
            return ToolOutput(f"Updated task {board.line(task)}")
        return ToolOutput(f"Updated task {board.brief(task)}\n{await _catch_up(part, context)}".strip())

    async def _hand_in(
        self, part: Membership, context: ToolContext, task: str, changes: dict[str, Any]
    ) -> None:
        """Before the task counts as completed, so that whoever waits for it finds its changes."""
        work = part.crew.works[part.member.id] if isinstance(part, Following) else None
        if not (work and work.place) or part.crew.run.journal.get(TASK, context.key):
            return
        if not part.crew.run.journal.has(key := join(context.key, "@hand-in")):
            part.crew.board.changed(task, part.name, may_reassign=False, **changes)
        _, refusal = await work.hand_in(work.place, key)
        if refusal:
            news = await _catch_up(part, context)
            raise ToolError(f"The task stays open. Your changes were not merged, because {refusal}. {news}")


def drops_open_task(board: Board, arguments: task_tools.TaskUpdateArguments) -> bool:
    """Neither a deleted task nor the coordinator's own keeps the phase from succeeding."""
    if arguments.status == "deleted" or _address(arguments.owner or "") == COORDINATOR:
        with suppress(ToolError):
            return board.get(arguments.id).status != "completed"
    return False


def _owner(part: Membership, written: str) -> str:
    name, known = _address(written), [COORDINATOR, *part.team.members]
    if name not in known:
        raise ToolError(f"Nobody in the team is called '{written}'. {suggest(name, known)}".strip())
    return name


async def _catch_up(part: Membership, context: ToolContext) -> str:
    work = part.crew.works[part.member.id] if isinstance(part, Following) else None
    return await work.catch_up(work.place, join(context.key, "@catch-up")) if work and work.place else ""


class TeamTaskList(task_tools.TaskList):
    description = "List the tasks, the team and your sub-agents."
    deferred = False

    async def run(self, arguments: ToolArguments, context: ToolContext) -> ToolOutput:
        output, part = await super().run(arguments, context), part_of(context)
        return replace(output, text="\n".join([output.text, *(roster_lines(part) if part.crew.team else ())]))


class TeamTaskGet(task_tools.TaskGet):
    description = "Show a task in full, or open the whole report of a teammate or a sub-agent."
    deferred = False

    async def run(self, arguments: task_tools.TaskGetArguments, context: ToolContext) -> ToolOutput:
        part = part_of(context)
        if not (member := _teammate(part, arguments.id)):
            return await super().run(arguments, context)
        if (job := part.crew.last_job(member)) and part.crew.family.ending(job):
            return ToolOutput(page(part.crew.family, job, arguments.offset))
        return ToolOutput(f"{member.name} is working. To wait, end your turn.")


class TeamTaskStop(task_tools.TaskStop):
    description = "Stop a teammate, by its name, or a sub-agent. A teammate's tasks go back on the list."
    deferred = False

    async def run(self, arguments: task_tools.TaskStopArguments, context: ToolContext) -> ToolOutput:
        part = part_of(context)
        if not (member := _teammate(part, arguments.id)):
            return await super().run(arguments, context)
        await part.crew.stop(member, "The coordinator stopped it.")
        part.acted()
        return ToolOutput(f"{member.name} is {part.crew.state(member)}. SendMessage makes it go on.")
