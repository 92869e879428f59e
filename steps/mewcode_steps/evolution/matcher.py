"""Gives an agent the active generated skills, points out the one that fits, and records what it does."""

from collections.abc import Sequence

from mewcode.base.errors import PhaseFailure, UsageError
from mewcode_steps.agent.agent import Agent, Call, Feature
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.tool import Access, ToolOutput
from mewcode_steps.evolution.auto_skills.trial import HEADING, trial_of
from mewcode_steps.evolution.settings import EvolutionKeys
from mewcode_steps.evolution.switches import is_on, is_trial
from mewcode_steps.features.memory.recall import is_review
from mewcode_steps.features.skills.feature import ACTIVE, Skills
from mewcode_steps.features.skills.library import RESERVED_FOLDER
from mewcode_steps.features.skills.skill import Skill
from mewcode_steps.models.messages import Block, Message, Text
from mewcode_steps.permissions.policy import decide

_MATCHED = "matched skill"
_ADOPTED = "adopted skills"
SUGGESTION = (
    "The skill {name}, which was generated from earlier runs, may fit this task: {description}\n"
    "If it does, load it with LoadSkill. If not, go on without it."
)


class SkillMatching(Feature):
    order = Order.SKILL_MATCHING

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._run = agent.context.run
        self._is_on = is_on(self._run.config.settings)
        self._keeps_records = self._is_on and not is_trial(self._run.options)

    async def setup(self) -> None:
        if self._is_on or trial_of(self._run.options):
            from mewcode_steps.evolution.auto_skills.offer import source_of

            self.agent.feature(Skills).more_sources.append(lambda: source_of(self._run))

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        agent, trial = self.agent, trial_of(self._run.options)
        if not (self._is_on or trial) or agent.parent or "LoadSkill" not in agent.tools:
            return blocks
        # A review judges the skill, so the skill must not instruct it.
        if trial and trial.with_skill and not is_review(agent.options):
            return [*blocks, *await self._on_trial(trial.skill)]
        if not (
            self._keeps_records
            and EvolutionKeys.of(self._run.config.settings).evolution.success_match_enabled
        ):
            return blocks
        skill = await self._match("\n\n".join(block.text for block in blocks if isinstance(block, Text)))
        if skill is None:
            return blocks
        agent.remember(_MATCHED, skill.name)
        await self._note("match", skill.name)
        return [*blocks, Text(SUGGESTION.format(name=skill.name, description=skill.description))]

    async def after_tool(self, call: Call, output: ToolOutput) -> ToolOutput:
        if not self._keeps_records or call.tool.name != "LoadSkill":
            return output
        name = call.access.subject
        skill = self.agent.feature(Skills).library().skills.get(name)
        if skill and skill.source == RESERVED_FOLDER and output.state.get(ACTIVE + name):
            self.agent.remember(_ADOPTED, [*self.agent.recall(_ADOPTED, []), name])
            await self._note("adoption", name, matched=name == self.agent.recall(_MATCHED))
        return output

    async def after_answer(self, answer: Message) -> None:
        name = self._keeps_records and self.agent.recall(_MATCHED)
        if name and name not in self.agent.recall(_ADOPTED, []):
            await self._note("declined", name)

    def _loadable(self) -> dict[str, Skill]:
        """The generated skills that this agent could load, and has not."""
        skills, policy = self.agent.feature(Skills), self.agent.permissions.policy
        return {
            each.name: each
            for each in skills.choice.available(skills.library())
            if each.source == RESERVED_FOLDER
            and each.name not in skills.active()
            and decide(policy, "LoadSkill", True, Access(subject=each.name)).verdict != "deny"
        }

    async def _match(self, task: str) -> Skill | None:
        from mewcode_steps.evolution.auto_skills.choice import best_match

        if not (skills := self._loadable()):
            return None
        key = self.agent.context.path("~match")
        name = await self.agent.context.journal.effect(
            key, lambda: best_match(self.agent, key, task, list(skills.values()))
        )
        return skills.get(name)

    async def _on_trial(self, name: str) -> list[Block]:
        """Loaded outright, so that the evaluation measures the skill and not the choice to load it."""
        skills = self.agent.feature(Skills)
        try:
            skill = skills.library().get(name)
            if name not in self._loadable():
                return []
            text = await skills.instructions(skill, "")
        except (UsageError, OSError) as error:
            raise PhaseFailure("configuration", str(error)) from None
        self.agent.share(ACTIVE + name, skills.record_of(skill, text, None))
        return [Text(HEADING.format(name) + text)]

    async def _note(self, event: str, name: str, **data: object) -> None:
        from mewcode_steps.evolution.auto_skills.offer import note

        await note(self.agent.context, event, name, **data)
