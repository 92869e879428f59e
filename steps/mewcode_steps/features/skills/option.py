"""The phase option `skills`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from mewcode_steps.features.skills import catalogue
from mewcode_steps.features.skills.library import SkillSet
from mewcode_steps.features.skills.skill import Skill, as_name

EVERY = "*"


@dataclass(frozen=True)
class SkillChoice:
    named: tuple[tuple[str, str], ...]
    """Each skill that the phase asks for, with its arguments."""
    offers_others: bool

    @staticmethod
    def of(option: Sequence[str] | None) -> "SkillChoice":
        entries = [EVERY] if option is None else [entry.strip() for entry in option if entry.strip()]
        split = ([*entry.split(maxsplit=1), ""] for entry in entries if entry != EVERY)
        named: Mapping[str, str] = {as_name(parts[0]).removeprefix("/"): parts[1] for parts in split}
        return SkillChoice(tuple(named.items()), EVERY in entries)

    def available(self, library: SkillSet) -> list[Skill]:
        named = dict(self.named)
        return [
            skill
            for skill in library.skills.values()
            if skill.name in named or (self.offers_others and skill.model_invocable)
        ]


@lru_cache(maxsize=32)
def listed(library: SkillSet, choice: SkillChoice, context_window: int, is_job: bool) -> catalogue.Entries:
    skills = [each for each in choice.available(library) if not (is_job and each.needs_person)]
    return catalogue.entries_for(skills, context_window)
