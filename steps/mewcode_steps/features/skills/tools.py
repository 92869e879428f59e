"""LoadSkill: brings a skill's instructions into the conversation, or has a sub-agent follow them."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import Field

from mewcode.base.errors import UsageError
from mewcode.config.settings import Settings
from mewcode.journal.records import RESULT
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.features.skills import catalogue
from mewcode_steps.features.skills.feature import ACTIVE, Skills, how_to_end
from mewcode_steps.features.skills.limits import describe, limit_of
from mewcode_steps.features.skills.skill import Skill, as_name

BRIEF = "Carry out the skill above. Your final reply goes to the agent that asked for it."


def started_fork(agent: Agent, key: str) -> Skill | None:
    """The skill as it was when this call began, whatever has become of its file since."""
    if record := agent.context.journal.get(RESULT, f"{key}/skill"):
        stored = record.data["value"]["skill"]
        return Skill(**stored | {"file": Path(stored["file"])})
    return None


async def run_forked(agent: Agent, key: str, skill: Skill, arguments: str) -> str:
    from mewcode_steps.features.subagents.children import run_child

    skills = agent.feature(Skills)

    async def prepare() -> dict[str, object]:
        return {
            "skill": asdict(skill) | {"file": str(skill.file), "body": ""},
            "text": await skills.instructions(skill, arguments),
            "model": _model(agent, skill),
        }

    # Forks may change files, so those of one turn take turns.
    async with skills.fork_lock:
        plan: dict[str, Any] = await agent.context.journal.effect(f"{key}/skill", prepare)
        skills.forks[key] = skill
        try:
            return await run_child(agent, key, f"{plan['text']}\n\n{BRIEF}", model=plan["model"])
        finally:
            del skills.forks[key]


def _model(agent: Agent, skill: Skill) -> str | None:
    """A skill may come from a stranger, so it can only pick among the models that the user has set up."""
    run = agent.context.run
    if skill.model in (None, "fast", "strong"):
        return skill.model
    for provider in run.config.settings.providers:
        if skill.model in (provider.name, provider.model):
            return provider.name
    message = (
        f"The skill '{skill.name}' asks for the model '{skill.model}', which is not fast, strong or a "
        "configured provider. It runs on the agent's own model."
    )
    run.notify("", "warning", message, once=True)
    return None


class LoadSkillArguments(ToolArguments):
    name: str = Field(max_length=500)
    arguments: str = ""
    done: bool = Field(default=False, description="Put a loaded skill away, which ends its tool limits.")


class LoadSkill(Tool[LoadSkillArguments]):
    name = "LoadSkill"
    description = "Get a skill's instructions. Some skills run as a sub-agent and return its answer."
    arguments = LoadSkillArguments
    # A fork's own calls are judged one by one, and after a crash it goes on where it stopped.
    read_only = True

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        if options.skills is None:
            return getattr(options, "kind", "") != "review"
        return bool(options.skills)

    def access(self, arguments: LoadSkillArguments, directory: Path) -> Access:
        return Access(subject=as_name(arguments.name).removeprefix("/"))

    async def run(self, arguments: LoadSkillArguments, context: ToolContext) -> ToolOutput:
        agent = context.caller
        skills = agent.feature(Skills)
        if arguments.done:
            return _put_away(skills, as_name(arguments.name).removeprefix("/"))
        skill = started_fork(agent, context.key) or _find(agent, arguments.name)
        if skill.forks:
            return ToolOutput(await run_forked(agent, context.key, skill, arguments.arguments))
        text = await skills.instructions(skill, arguments.arguments)
        # The phase has set the limits of the skills that it names.
        limit = None if skill.name in dict(skills.choice.named) else limit_of([skill])
        note = f"\n{describe(limit)} {how_to_end(limit)}" if limit else ""
        return ToolOutput(text + note, state={ACTIVE + skill.name: skills.record_of(skill, text, limit)})


def _find(agent: Agent, name: str) -> Skill:
    skills = agent.feature(Skills)
    library = skills.library()
    available = skills.choice.available(library)
    try:
        skill = library.get(name)
    except UsageError as error:
        if any(as_name(each.name) == as_name(name) for each in library.broken):
            raise ToolError(str(error)) from None
        found = catalogue.matching(available, name)
        others = ", ".join(each.name for each in available[:50]) or "none"
        hint = f"These match:\n{catalogue.lines(found)}" if found else f"Available: {others}."
        raise ToolError(f"There is no skill '{name}'. {hint}") from None
    if skill not in available:
        reason = "only the user can start it" if skills.choice.offers_others else "this step does not list it"
        raise ToolError(f"The skill {skill.name} is not available: {reason}.")
    if skills.is_running(skill.name):
        raise ToolError(f"You are already carrying out the skill {skill.name}. Follow your instructions.")
    return skill


def _put_away(skills: Skills, name: str) -> ToolOutput:
    if name in dict(skills.choice.named):
        raise ToolError(f"The skill {name} was set for this whole step, and cannot be put away.")
    if name not in skills.active():
        raise ToolError(f"The skill {name} is not loaded. Loaded: {', '.join(skills.active()) or 'none'}.")
    return ToolOutput(f"The skill {name} no longer applies.", state={ACTIVE + name: None})
