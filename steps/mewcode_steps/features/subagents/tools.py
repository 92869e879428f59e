"""Agent and SendMessage."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import Field

from mewcode.config.settings import Settings
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.roles import Role
from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.features.subagents.catalogue import catalogue_of, role_from
from mewcode_steps.features.subagents.family import Job, job_key, require_room
from mewcode_steps.features.subagents.feature import FORK, SubAgents
from mewcode_steps.features.subagents.forks import note_fork
from mewcode_steps.features.subagents.records import MAIL
from mewcode_steps.features.subagents.reports import report
from mewcode_steps.features.subagents.settings import SubAgentKeys

ArgumentsT = TypeVar("ArgumentsT", bound=ToolArguments)
MAX_DESCRIPTION = 80


class CoordinatingTool(Tool[ArgumentsT]):
    """It changes nothing but the journal, where a second run finds what the first did.

    So it passes in plan mode: what a child does is judged call by call, under its parent's mode.
    """

    read_only = True
    deferred = True

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        return getattr(options, "kind", "") != "review"


class AgentArguments(ToolArguments):
    prompt: str = Field(min_length=1, description="The whole task. It has not seen this conversation.")
    description: str = Field(default="", description="A few words, for the user.")
    subagent_type: str = "general-purpose"
    model: Literal["fast", "strong"] | None = None
    run_in_background: bool = Field(default=False, description="Go on meanwhile; you are told when it ends.")
    isolation: Literal["worktree"] | None = Field(
        default=None, description="Work on a copy of the files, merged when it is done."
    )


class AgentTool(CoordinatingTool[AgentArguments]):
    name = "Agent"
    description = (
        "Hand a task to a sub-agent and get its report. For wide searches and independent parts of the work, "
        "not for a few calls that you can make yourself. Calls in one turn run side by side."
    )
    arguments = AgentArguments
    deferred = False

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        return SubAgentKeys.of(settings).subagents.max_depth > 0 and super().is_offered(options, settings)

    def access(self, arguments: AgentArguments, directory: Path) -> Access:
        return Access(subject="-".join(arguments.subagent_type.lower().split()))

    def describe(self, arguments: AgentArguments) -> str:
        return f"{arguments.subagent_type}: {_label(arguments)}"

    async def run(self, arguments: AgentArguments, context: ToolContext) -> ToolOutput:
        subagents, key = context.caller.feature(SubAgents), job_key(context.key)
        return await _outcome(subagents, subagents.family.at(key) or _enlist(subagents, key, arguments))


def _label(arguments: AgentArguments) -> str:
    return " ".join((arguments.description.strip() or arguments.prompt).split())[:MAX_DESCRIPTION]


def _enlist(subagents: SubAgents, key: str, arguments: AgentArguments) -> Job:
    agent, context = subagents.agent, subagents.agent.context
    require_room(subagents.agent)
    background, isolation = arguments.run_in_background, arguments.isolation
    is_fork = arguments.subagent_type.strip().lower() == FORK
    if is_fork and not SubAgentKeys.of(context.run.config.settings).enable_fork:
        raise ToolError(
            "Forking is off (enable_fork). Use another type, and put what it must know in the prompt."
        )
    if is_fork:
        # With another model, nothing of the cache would be left.
        role = Role(FORK, model=subagents.agent.role.model)
    else:
        found = catalogue_of(context.run).find(arguments.subagent_type)
        role = role_from(found, context)
        role = replace(role, model=arguments.model or role.model or subagents.agent.role.model)
        background, isolation = (
            background or found.definition.background,
            isolation or found.definition.isolation,
        )
    if isolation and context.workspace.store is None:
        raise ToolError(
            "A worktree needs a git repository, and this folder is not in one. Do without isolation."
        )
    if is_fork:
        note_fork(agent, key)
    return subagents.enlist(
        key,
        background=background,
        id=subagents.family.new_id(),
        number=1,
        description=_label(arguments),
        prompt=arguments.prompt,
        role=role.stored(),
        in_worktree=bool(isolation),
    )


async def _outcome(subagents: SubAgents, job: Job) -> ToolOutput:
    family = subagents.family
    subagents.start(job)
    if family.in_background(job) or not await subagents.wait(job):
        return ToolOutput(
            f"{job.id} is working in the background. You will be told when it ends, so do not poll or repeat "
            "its work. SendMessage steers it, TaskGet waits for it and TaskStop stops it."
        )
    return ToolOutput(report(family, job), is_error=family.status(job) != "completed")


class SendMessageArguments(ToolArguments):
    to: str = Field(description="A sub-agent's id, such as agent-1.")
    message: str = Field(min_length=1)
    run_in_background: bool = Field(default=False, description="If it has ended: do not wait for its answer.")


class SendMessage(CoordinatingTool[SendMessageArguments]):
    name = "SendMessage"
    description = (
        "Send a message to one of your sub-agents. One that is running reads it at its next step. "
        "One that has ended goes on with all that it knew, and answers."
    )
    arguments = SendMessageArguments

    async def run(self, arguments: SendMessageArguments, context: ToolContext) -> ToolOutput:
        subagents, key = context.caller.feature(SubAgents), job_key(context.key)
        family = subagents.family
        if job := family.at(key):
            return await _outcome(subagents, job)
        last = subagents.child(arguments.to)
        if not family.run.journal.get(MAIL, context.key):
            if family.status(last) != "running":
                await family.stop(last, "It was interrupted.")
                return await _outcome(subagents, _follow_up(subagents, key, last, arguments))
            family.post(context.key, last.id, arguments.message)
        return ToolOutput(f"{last.id} will read this at its next step.")


def _follow_up(subagents: SubAgents, key: str, last: Job, arguments: SendMessageArguments) -> Job:
    return subagents.enlist(
        key,
        background=arguments.run_in_background,
        id=last.id,
        number=last.number + 1,
        description=last.description,
        prompt=arguments.message,
        role=last.role,
        in_worktree=last.in_worktree,
    )
