"""What the tools and `mewcode evolve` show and do."""

import time
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from mewcode.base.errors import UsageError
from mewcode_steps.evolution.auto_skills.entries import LIVE, Origin, State
from mewcode_steps.evolution.auto_skills.library import AutoSkill, AutoSkills, SkillEvent
from mewcode_steps.evolution.auto_skills.screen import PREFIX
from mewcode_steps.features.memory.screen import holds_secret, visible

ROUTINE = ("match", "adoption", "declined", "use", "occurrence", "skipped", "fork")
"""Events of single runs, which would crowd out the rest."""
LATEST_RECORDS = 50
MAX_REASON = 300


def list_skills(
    library: AutoSkills, state: State | None = None, path: Origin | None = None
) -> list[dict[str, Any]]:
    return [_skill(library, each) for each in library.skills(*filter(None, [state]), path=path)]


def list_records(
    library: AutoSkills,
    limit: int,
    *,
    path: Origin | None = None,
    skill: str | None = None,
    everything: bool = False,
) -> list[dict[str, Any]]:
    """Newest first."""
    name = skill and (skill if library.records(1, skill=skill) else library.get(skill).name)
    found = [
        each for each in library.records(path=path, skill=name) if everything or each.event not in ROUTINE
    ]
    return [_record(each) for each in reversed(found[-limit:])]


def detail(library: AutoSkills, name: str) -> dict[str, Any]:
    """Of a record by its number, a cycle by its run's id, or a skill, also one that was rolled back."""
    is_number = name.isascii() and name.isdigit() and len(name) < 19
    if is_number and (found := library.records(id=int(name))):
        return {"record": _record(found[0])}
    if found := library.records(cycle=name):
        return {"cycle": name, "records": list(map(_record, found))}
    if removed := _rolled_back(library, name):
        return {"skill": None, "text": removed.data["text"], "records": _latest(library, str(removed.skill))}
    try:
        skill = library.get(name)
    except UsageError as error:
        raise UsageError(f"No record or cycle is called '{name}'. {error}") from None
    text, records = library.text_of(skill.name), _latest(library, skill.name)
    return {"skill": _skill(library, skill), "text": text, "records": records}


def deprecate(library: AutoSkills, name: str, reason: str) -> dict[str, Any]:
    """Doing it twice is no error. The result's `state` says how the skill stands."""
    skill, reason = library.get(name), " ".join(visible(reason).split())[:MAX_REASON]
    if holds_secret(reason, library.secrets):
        raise UsageError("The reason seems to hold a credential. Leave that out.")
    library.set_state(_withdrawal(skill), skill.name, "deprecated", reason or "on request")
    return _skill(library, library.get(skill.name))


def activate(library: AutoSkills, name: str) -> dict[str, Any]:
    """For a person who has read it. No agent's tool does this."""
    with library.atomically():
        if removed := _rolled_back(library, name):
            library.restore(removed)
        if (skill := library.get(name)).state not in LIVE:
            raise UsageError(
                f"{skill.name} is {skill.state}. To use its text, copy it into a skill of your own."
            )
        library.set_state(f"activated/{skill.name}/{time.time()}", skill.name, "active", "on request")
    return _skill(library, library.get(skill.name))


def _rolled_back(library: AutoSkills, name: str) -> SkillEvent | None:
    """Unless it has been brought back."""
    names, present = (name.lower(), f"{PREFIX}{name.lower()}"), {each.name for each in library.skills()}
    if not present.isdisjoint(names):
        return None
    found = (each for name in names for each in library.records(skill=name, event="rolled_back"))
    return next((each for each in found if each.data.get("text")), None)


def was_withdrawn(library: AutoSkills, skill: AutoSkill) -> bool:
    return bool(library.records(key=_withdrawal(skill)))


def _withdrawal(skill: AutoSkill) -> str:
    return f"withdrawn/{skill.name}"


def _latest(library: AutoSkills, name: str) -> list[dict[str, Any]]:
    return list(map(_record, library.records(LATEST_RECORDS, skill=name)))


def _skill(library: AutoSkills, skill: AutoSkill) -> dict[str, Any]:
    records = library.records(skill=skill.name)
    events = Counter(each.event for each in records)
    failures = sum(each.event == "use" and each.data["outcome"] == "failed" for each in records)
    usage = {
        "matched": events["match"],
        "adopted": events["adoption"],
        "declined": events["declined"],
        "judged_runs": events["use"],
        "failures": failures,
    }
    times = {"created": _time(skill.created), "changed": _time(skill.changed)}
    return skill.public() | times | {"usage": usage, "file": str(library.file_of(skill.name))}


def _record(record: SkillEvent) -> dict[str, Any]:
    data = record.data
    cost = f"{data.get('outcome')} in {data.get('turns')} turns" if "turns" in data else ""
    summary = data.get("summary") or data.get("reason") or cost or data.get("phase") or data.get("kind") or ""
    return record.public() | {"at": _time(record.at), "summary": str(summary)}


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
