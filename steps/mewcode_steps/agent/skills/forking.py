"""Has a sub-agent carry out a skill, so that only its answer enters the conversation."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.skills.feature import Skills
from mewcode_steps.agent.skills.skill import Skill

BRIEF = "Carry out the skill above. Your final reply goes to the agent that asked for it."


def started_fork(agent: Agent, key: str) -> Skill | None:
    """The skill as it was when this call began, whatever has become of its file since."""
    if record := agent.context.journal.get("result", f"{key}/skill"):
        stored = record.data["value"]["skill"]
        return Skill(**stored | {"file": Path(stored["file"])})
    return None


async def run_forked(agent: Agent, key: str, skill: Skill, arguments: str) -> str:
    from mewcode_steps.agent.subagents.children import run_child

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
