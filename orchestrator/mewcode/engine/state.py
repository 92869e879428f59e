"""What a workflow reads once, when it begins: the `state` that earlier runs remembered, and `project`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.engine.context import Context
from mewcode.expressions.fields import templates_in
from mewcode.expressions.shapes import ANYTHING, declare
from mewcode.expressions.syntax import Reference


def scope_of(context: Context) -> str:
    """A schedule's name, else the project and the workflow."""
    if schedule := context.run.options.get("schedule"):
        return schedule_scope(schedule)
    project = paths.project_root(Path(context.run.header["directory"]))
    return f"workflow {context.state_owner or context.definition.name} in {project}"


def schedule_scope(name: str) -> str:
    return f"schedule {name}"


async def read_state(context: Context) -> Mapping[str, Any]:
    """As it was when the workflow began, for the whole of it. A name that was never set is null."""
    if not (references := _references(context, "state")):
        return {}
    store = context.run.host.store
    values = await context.journal.effect(context.path("@state"), lambda: store.read_state(scope_of(context)))
    state: Mapping[str, Any] = declare(values, {str(path[1]): ANYTHING for path in references if path[1:]})
    return state


async def read_project(context: Context) -> Mapping[str, Any]:
    """Before any agent has worked, so that none can choose the commands that judge it."""

    async def detect() -> Mapping[str, Any]:
        await context.workspace.ensure()
        return context.workspace.project.commands()

    phases = context.definition.phases.values()
    if _references(context, "project") or any(phase.reads_project for phase in phases):
        return dict(await context.journal.effect(context.path("@project"), detect))
    return {}


def _references(context: Context, name: str) -> list[Reference]:
    parts = [*context.definition.phases.values(), context.definition.workflow]
    return [path for _, each in templates_in(parts) for path in each.references if path[0] == name]
