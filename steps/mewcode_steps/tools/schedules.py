"""CronCreate, CronList, CronDelete and ScheduleWakeup."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from mewcode.base.errors import suggest
from mewcode.base.units import format_duration, format_time
from mewcode_steps.agent.permissions import Limits, Mode
from mewcode_steps.agent.tool import Access, Preview, Tool, ToolArguments, ToolContext, ToolError, ToolOutput

if TYPE_CHECKING:
    from mewcode.engine.context import Context
    from mewcode.scheduler.records import Registered
    from mewcode.scheduler.registry import Registry

MAX_WAKEUP_SECONDS = 7 * 86400
# An unpriced model is bounded by this instead.
TOKENS_PER_DOLLAR = 2_000_000


def _phase(context: ToolContext) -> "Context":
    assert context.phase
    return context.phase


def _registry(context: ToolContext) -> "Registry":
    from mewcode.scheduler.registry import Registry

    return Registry(_phase(context).run.host.home)


def _started_in(context: ToolContext) -> Path:
    """The checkout, also when the agent works in a worktree that will not last."""
    return Path(_phase(context).run.header["directory"])


def _own_schedules(registry: "Registry", context: ToolContext) -> dict[str, "Registered"]:
    from mewcode.base.paths import project_root

    project = str(project_root(_started_in(context)))
    return {each.name: each for each in registry.schedules() if each.project == project}


def _describe(schedule: "Registered") -> str:
    due = schedule.next_time()
    state = f"next at {due.isoformat()}" if due else schedule.paused or schedule.problem
    job = f"{schedule.name}: runs {Path(schedule.workflow).stem} at '{schedule.cron}' ({schedule.zone})"
    return "; ".join(filter(None, (job, schedule.described_terms, state)))


def _mode_for(wanted: Mode | None, context: ToolContext) -> Mode | None:
    own, configured = context.caller.permissions.mode, _phase(context).run.config.settings.permission_mode
    if Limits(own).narrowed(wanted or configured) == (wanted or configured):
        return wanted
    if wanted:
        raise ToolError(
            f"You work in the mode {own}, and cannot give a schedule {wanted}. The user can change your "
            f"mode, or add the schedule with `mewcode schedule add` and `--permission-mode {wanted}`."
        )
    return own


def _powers(given: Mode | None, workflow: str, context: ToolContext) -> str:
    mode = given or _phase(context).run.config.settings.permission_mode
    said = f"It runs in the mode {mode}" if given else f"It runs in the configured mode, now {mode}"
    if mode == "default" and not given and workflow != "prompt":
        return f"{said}, in which a workflow's `execute` phases edit files unasked."
    if mode in ("plan", "default"):
        return f"{said}, so it cannot edit files unless an allow rule or the workflow lets it."
    return f"{said}, so it can edit files."


class CronCreateArguments(ToolArguments):
    name: str = Field(description="Letters, digits and '-'.")
    cron: str = Field(description="Five fields, in the machine's time zone.")
    workflow: str = Field(default="prompt", description="The name of an installed workflow.")
    inputs: dict[str, Any] = Field(default_factory=dict, description='For `prompt`: {"prompt": "the task"}.')
    usd_per_day: float = Field(gt=0, le=1000, description="The most that it may spend in a day.")
    permission_mode: Mode | None = Field(
        default=None,
        description="Nobody will be there to approve a call, so a prompt that must edit files needs "
        "acceptEdits. It cannot be wider than your own mode.",
    )


class CronCreate(Tool[CronCreateArguments]):
    name = "CronCreate"
    description = (
        "Schedule a workflow to run repeatedly in this project. Only when the user asks for a recurring job."
    )
    arguments = CronCreateArguments
    general_only = True
    deferred = True
    previews = True

    def access(self, arguments: CronCreateArguments, directory: Path) -> Access:
        return Access(outlasts_run=True)

    async def preview(self, arguments: CronCreateArguments, context: ToolContext) -> Preview:
        mode = _mode_for(arguments.permission_mode, context)
        terms = arguments.model_dump(exclude={"permission_mode"})
        lines = [f"+{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in terms.items()]
        return Preview("Add a schedule", "\n".join([*lines, _powers(mode, arguments.workflow, context)]))

    async def run(self, arguments: CronCreateArguments, context: ToolContext) -> ToolOutput:
        from mewcode.scheduler.schedule_file import schedule_from
        from mewcode.scheduler.schedules import add_schedule
        from mewcode.spec.lookup import available_workflows

        # Never a path: the agent could have written that file, and its commands would run unconfined.
        installed = available_workflows(_started_in(context))
        if arguments.workflow not in installed:
            raise ToolError(
                f"There is no workflow '{arguments.workflow}'. {suggest(arguments.workflow, installed)}"
            )
        caps = {"usd": arguments.usd_per_day, "tokens": round(arguments.usd_per_day * TOKENS_PER_DOLLAR)}
        written = arguments.model_dump(include={"name", "cron", "inputs"})
        written["permission_mode"] = _mode_for(arguments.permission_mode, context)
        schedule = schedule_from(
            written | {"workflow": str(installed[arguments.workflow][1]), "daily_budget": caps}
        )
        with _registry(context) as registry:
            if arguments.name not in _own_schedules(registry, context):
                await context.intend({"is_new": True})
            added = add_schedule(registry, schedule, _started_in(context))
        return self._added(added, context)

    async def recover(
        self, arguments: CronCreateArguments, context: ToolContext, intent: Mapping[str, Any]
    ) -> ToolOutput:
        with _registry(context) as registry:
            added = _own_schedules(registry, context).get(arguments.name)
        return self._added(added, context) if added and intent else await self.run(arguments, context)

    def _added(self, schedule: "Registered", context: ToolContext) -> ToolOutput:
        phase = _phase(context)
        powers = _powers(schedule.schedule.permission_mode, Path(schedule.workflow).stem, context)
        said = f"{_describe(schedule)}. {powers}"
        phase.run.notify(phase.key, "warning", f"The agent added a schedule. {said}", once=True)
        return ToolOutput(f"Added. {said} It fires only while a scheduler runs: `mewcode schedule install`.")


class CronList(Tool[ToolArguments]):
    name = "CronList"
    description = "List this project's schedules."
    arguments = ToolArguments
    read_only = True
    general_only = True
    deferred = True

    async def run(self, arguments: ToolArguments, context: ToolContext) -> ToolOutput:
        with _registry(context) as registry:
            lines = map(_describe, _own_schedules(registry, context).values())
        return ToolOutput("\n".join(lines) or "This project has no schedules.")


class CronDeleteArguments(ToolArguments):
    name: str


class CronDelete(Tool[CronDeleteArguments]):
    name = "CronDelete"
    description = "Remove one of this project's schedules."
    arguments = CronDeleteArguments
    general_only = True
    deferred = True

    def access(self, arguments: CronDeleteArguments, directory: Path) -> Access:
        return Access(outlasts_run=True)

    async def run(self, arguments: CronDeleteArguments, context: ToolContext) -> ToolOutput:
        with _registry(context) as registry:
            own = _own_schedules(registry, context)
        if arguments.name not in own:
            raise ToolError(
                f"This project has no schedule '{arguments.name}'. {suggest(arguments.name, own)}"
            )
        await context.intend({"existed": True})
        return self._remove(arguments.name, context)

    async def recover(
        self, arguments: CronDeleteArguments, context: ToolContext, intent: Mapping[str, Any]
    ) -> ToolOutput:
        return self._remove(arguments.name, context) if intent else await self.run(arguments, context)

    def _remove(self, name: str, context: ToolContext) -> ToolOutput:
        from mewcode.scheduler.schedules import remove_schedule

        with _registry(context) as registry:
            if name in _own_schedules(registry, context):
                remove_schedule(registry, name)
        phase = _phase(context)
        phase.run.notify(phase.key, "warning", f"The agent removed the schedule {name}.", once=True)
        return ToolOutput(f"Removed {name}.")


class ScheduleWakeupArguments(ToolArguments):
    reason: str = Field(description="What you are waiting for.")
    delay_seconds: float = Field(gt=0, le=MAX_WAKEUP_SECONDS)


class ScheduleWakeup(Tool[ScheduleWakeupArguments]):
    name = "ScheduleWakeup"
    description = (
        "Pause this task and go on after a delay, at no cost meanwhile. Use it to wait for something slow."
    )
    arguments = ScheduleWakeupArguments
    changes_files = False
    general_only = True

    async def run(self, arguments: ScheduleWakeupArguments, context: ToolContext) -> ToolOutput:
        from mewcode.engine.waits import sleep

        phase, key = _phase(context), f"{context.key}/timer"
        if not phase.journal.has(key):
            due = format_time(time.time() + arguments.delay_seconds)
            phase.run.notify(phase.key, "info", f"The agent waits until {due}: {arguments.reason[:300]}")
        await sleep(phase, key, arguments.delay_seconds)
        return ToolOutput(
            f"At least {format_duration(arguments.delay_seconds)} has passed. Files may have changed."
        )

    async def recover(
        self, arguments: ScheduleWakeupArguments, context: ToolContext, intent: Mapping[str, Any]
    ) -> ToolOutput:
        return await self.run(arguments, context)
