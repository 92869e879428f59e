"""Values that outlast a run: `remember` writes them, and later runs read them as `state`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mewcode import paths
from mewcode.engine.context import Context
from mewcode.spec.fields import templates_in
from mewcode.spec.shapes import ANYTHING, declare


def scope_of(context: Context) -> str:
    """A schedule's name, else the project and the workflow."""
    if schedule := context.run.options.get("schedule"):
        return schedule_scope(schedule)
    project = paths.project_root(Path(context.run.header["directory"]))
    return f"workflow {context.definition.name} in {project}"


def schedule_scope(name: str) -> str:
    return f"schedule {name}"


async def read_state(context: Context) -> Mapping[str, Any]:
    """As it was when the workflow began, for the whole of it. A name that was never set is null."""
    definition = context.definition
    parts = [*definition.phases.values(), definition.workflow]
    references = [path for _, each in templates_in(parts) for path in each.references if path[0] == "state"]
    if not references:
        return {}
    store = context.run.host.store
    values = await context.journal.effect(context.path("@state"), lambda: store.read_state(scope_of(context)))
    state: Mapping[str, Any] = declare(values, {str(path[1]): ANYTHING for path in references if path[1:]})
    return state
