"""Generated skills for tests."""

from mewcode_steps.evolution.auto_skills.library import SkillDraft, library_for
from support.cli import configure


def allow_evolution(settings=None, **evolution):
    always = {"allow_self_evolution": True, "sandbox": "off"}
    configure(**always | (settings or {}), evolution={"auto_trigger": False, **evolution})


def draft(name="notes", path="success", **changes):
    fields = {"description": f"About {name}.", "body": f"Steps for {name}.", "kind": name, "sources": ("r1",)}
    return SkillDraft(name=name, path=path, **fields | changes)


def plant(project, name="notes", state="active", **changes):
    library = library_for(project.path)
    stored = library.add(f"plant/{name}", draft(name, **changes), limit=20)
    library.set_state(f"plant/{name}/state", stored, state, "for a test")
    return library


def states(library):
    return {each.name: each.state for each in library.skills()}


def events(library, *names):
    return [(each.event, each.skill) for each in library.records() if each.event in names]
