"""TriggerEvolution, ListEvolutions, GetEvolutionDetail, ListAutoSkills and DeprecateSkill."""

import asyncio
import json
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from mewcode.base.errors import MewError
from mewcode.config.settings import Settings
from mewcode.engine.run import Run
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.tool import (
    Access,
    ArgumentsT,
    Tool,
    ToolArguments,
    ToolContext,
    ToolError,
    ToolOutput,
)
from mewcode_steps.evolution.switches import is_on, is_trial, why_off

if TYPE_CHECKING:
    from mewcode_steps.evolution.auto_skills.library import AutoSkills


class _EvolutionTool(Tool[ArgumentsT]):
    general_only = True
    deferred = True
    needs_setting = "allow_self_evolution"

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        return is_on(settings) and super().is_offered(options, settings)

    async def run(self, arguments: ArgumentsT, context: ToolContext) -> ToolOutput:
        run = context.caller.context.run
        # A phase that lists its `tools` has this one even with `evolution.enabled: false`.
        if reason := why_off(run.config.settings):
            raise ToolError(reason)
        if is_trial(run.options):
            raise ToolError(f"{self.name} is not available in this run.")
        try:
            return ToolOutput(json.dumps(await self.answer(arguments, run), ensure_ascii=False))
        except MewError as error:
            raise ToolError(str(error)) from None

    @abstractmethod
    async def answer(self, arguments: ArgumentsT, run: Run) -> Any: ...


def _library(run: Run) -> "AutoSkills":
    from mewcode_steps.evolution.auto_skills.offer import library_of

    return library_of(run)


class TriggerEvolution(_EvolutionTool[ToolArguments]):
    name = "TriggerEvolution"
    description = (
        "Start a self-evolution cycle in the background, which learns skills from this project's past runs. "
        "It spends money under its own budget. Only when the user asks."
    )
    arguments = ToolArguments

    def access(self, arguments: ToolArguments, directory: Path) -> Access:
        return Access(outlasts_run=True)

    async def answer(self, arguments: ToolArguments, run: Run) -> Any:
        from mewcode_steps.evolution.trigger import start_cycle

        cycle = await start_cycle(run.host.home, run.host.store, Path(run.header["directory"]), run.options)
        run.notify("", "warning", f"The agent started the evolution cycle {cycle}.", once=True)
        return {"cycle": cycle, "status": "started"}


class ListEvolutionsArguments(ToolArguments):
    path: Literal["failure", "success"] | None = None
    skill: str | None = Field(default=None, max_length=200)
    all: bool = Field(default=False, description="Also the matches, adoptions and uses of single runs.")
    limit: int = Field(default=20, ge=1, le=100)


class ListEvolutions(_EvolutionTool[ListEvolutionsArguments]):
    name = "ListEvolutions"
    description = "List self-evolution's records for this project, newest first."
    arguments = ListEvolutionsArguments
    read_only = True

    async def answer(self, arguments: ListEvolutionsArguments, run: Run) -> Any:
        from mewcode_steps.evolution.auto_skills.manager import list_records

        records = await asyncio.to_thread(
            list_records,
            _library(run),
            arguments.limit,
            path=arguments.path,
            skill=arguments.skill,
            everything=arguments.all,
        )
        return [{key: value for key, value in each.items() if key != "data"} for each in records]


class GetEvolutionDetailArguments(ToolArguments):
    id: str | int = Field(description="A record's number, a cycle's id, or a generated skill's name.")


class GetEvolutionDetail(_EvolutionTool[GetEvolutionDetailArguments]):
    name = "GetEvolutionDetail"
    description = "Show one of self-evolution's records, cycles or generated skills."
    arguments = GetEvolutionDetailArguments
    read_only = True

    async def answer(self, arguments: GetEvolutionDetailArguments, run: Run) -> Any:
        from mewcode_steps.evolution.auto_skills.manager import detail

        found = await asyncio.to_thread(detail, _library(run), str(arguments.id))
        # A skill's text reaches agents through LoadSkill alone, and so only while it is active.
        for part in (found, *(each["data"] for each in found.get("records") or [found["record"]])):
            part.pop("text", None)
        return found


class ListAutoSkillsArguments(ToolArguments):
    state: Literal["candidate", "active", "deprecated", "superseded"] | None = None
    path: Literal["failure", "success"] | None = None


class ListAutoSkills(_EvolutionTool[ListAutoSkillsArguments]):
    name = "ListAutoSkills"
    description = "List the skills that self-evolution generated for this project, with state and usage."
    arguments = ListAutoSkillsArguments
    read_only = True

    async def answer(self, arguments: ListAutoSkillsArguments, run: Run) -> Any:
        from mewcode_steps.evolution.auto_skills.manager import list_skills

        return await asyncio.to_thread(list_skills, _library(run), arguments.state, arguments.path)


class DeprecateSkillArguments(ToolArguments):
    name: str = Field(max_length=200)
    reason: str = Field(default="", max_length=2000)


class DeprecateSkill(_EvolutionTool[DeprecateSkillArguments]):
    name = "DeprecateSkill"
    description = "Retire a skill that self-evolution generated, so that agents no longer get it."
    arguments = DeprecateSkillArguments

    async def answer(self, arguments: DeprecateSkillArguments, run: Run) -> Any:
        from mewcode_steps.evolution.auto_skills.manager import deprecate

        skill = await asyncio.to_thread(deprecate, _library(run), arguments.name, arguments.reason)
        run.notify("", "info", f"The skill {skill['name']} is {skill['state']}.", once=True)
        return {key: skill[key] for key in ("name", "state", "reason")}

    async def recover(
        self, arguments: DeprecateSkillArguments, context: ToolContext, intent: Mapping[str, Any]
    ) -> ToolOutput:
        return await self.run(arguments, context)
