"""Which generated skills a run's agents get."""

import asyncio
import logging
from pathlib import Path
from typing import Any

from mewcode.base.errors import MewError
from mewcode.engine.context import Context
from mewcode.engine.run import Run
from mewcode_steps.evolution.auto_skills.library import AutoSkill, AutoSkills, library_for
from mewcode_steps.evolution.auto_skills.trial import trial_of
from mewcode_steps.evolution.settings import EvolutionKeys
from mewcode_steps.features.skills.library import RESERVED_FOLDER, SkillSource

log = logging.getLogger("mewcode.evolution")


def library_of(run: Run) -> AutoSkills:
    """A new object each time, so that threads never share one."""
    folder = run.shared("generated skills", lambda: library_for(Path(run.header["directory"])).folder)
    return AutoSkills(folder, run.secrets)


def offered(run: Run) -> list[AutoSkill]:
    trial, has_guides = trial_of(run.options), EvolutionKeys.of(run.config.settings).evolution.success_enabled
    try:
        skills = library_of(run).skills()
    except MewError as error:
        run.notify("", "warning", str(error), once=True)
        return []
    tried = next((each for each in skills if trial and each.name == trial.skill), None)
    # With that path off, nothing would notice a guide that has stopped helping.
    active = [each for each in skills if each.state == "active" and (has_guides or each.path != "success")]
    if trial and trial.with_skill and tried:
        # As things would be if it were kept: in place of the one that it would supersede.
        return [tried, *(each for each in active if (each.path, each.kind) != (tried.path, tried.kind))]
    return [each for each in active if each is not tried]


def source_of(run: Run) -> SkillSource:
    return SkillSource(
        RESERVED_FOLDER, library_of(run).folder, only=tuple(each.name for each in offered(run))
    )


async def note(context: Context, event: str, name: str, **data: Any) -> None:
    """Records what an agent did about a skill, once a phase. The task never fails for it."""
    run, library = context.run, library_of(context.run)

    def write() -> None:
        key, facts = f"{event}/{name}/{run.id}/{context.key}", {"phase": context.key, **data}
        library.record(key, library.get(name).path, event, facts, skill=name, run=run.id)

    try:
        await asyncio.to_thread(write)
    except MewError as error:
        log.warning("%s: the %s of %s is not recorded: %s", run.id, event, name, error)
