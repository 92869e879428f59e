"""InstallSkill: lets an agent add a skill, with a person's approval or an allow rule."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from mewcode.base import paths
from mewcode.config.settings import Settings
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolError, ToolOutput


class InstallSkillArguments(ToolArguments):
    source: str = Field(
        max_length=2000, description="A folder, a git repository, or a SKILL.md or archive URL."
    )
    name: str | None = Field(default=None, description="Which skill, if the source holds several.")
    ref: str | None = Field(default=None, description="A git branch, tag or commit.")
    project: bool = Field(default=False, description="Install in this project instead of for the user.")
    replace: bool = Field(default=False, description="Overwrite a skill of the same name.")


class InstallSkill(Tool[InstallSkillArguments]):
    name = "InstallSkill"
    description = "Check a skill and install it for later use. Only when the user asks for that."
    arguments = InstallSkillArguments
    general_only = True
    deferred = True

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        return super().is_offered(options, settings) and options.skills != []

    def access(self, arguments: InstallSkillArguments, directory: Path) -> Access:
        from mewcode_steps.features.skills.sources import origin_of

        origin = origin_of(arguments.source, directory, arguments.ref)
        reads = (origin.path,) if origin.path else ()
        # As with any change to a project's .mewcode, no rule can stand in for a person.
        writes = (paths.project_root(directory) / paths.PROJECT_FOLDER / "skills",) * arguments.project
        return Access(reads, writes, outlasts_run=True, subject=str(origin.path or arguments.source.strip()))

    async def run(self, arguments: InstallSkillArguments, context: ToolContext) -> ToolOutput:
        from mewcode_steps.features.skills.manager import install_skill
        from mewcode_steps.features.skills.sources import origin_of

        agent = context.caller
        origin = origin_of(arguments.source, context.directory, arguments.ref)
        if origin.path is None and agent.options.network is False:
            raise ToolError("This step has `network: false`, so it can install only from a local folder.")
        installed = await install_skill(
            arguments.source,
            Path(agent.context.run.header["directory"]),
            relative_to=context.directory,
            name=arguments.name,
            ref=arguments.ref,
            project=arguments.project,
            replace=arguments.replace,
            may_read=context.may_read,
        )
        agent.context.run.notify(agent.context.key, "info", str(installed))
        return ToolOutput(str(installed))

    async def recover(
        self, arguments: InstallSkillArguments, context: ToolContext, intent: Mapping[str, Any]
    ) -> ToolOutput:
        """Installing is all or nothing, and installing the same files again changes nothing."""
        return await self.run(arguments, context)
