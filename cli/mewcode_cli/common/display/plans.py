"""`--dry-run`: what a run or a resume would do."""

from collections.abc import Iterator, Sequence
from typing import Any

from mewcode.base.errors import UsageError
from mewcode.base.units import format_duration
from mewcode.base.usage import Usage
from mewcode.engine.launch import Launch
from mewcode.engine.placement import check_workspace, workspace_settings
from mewcode.engine.preflight import Preflight
from mewcode.engine.resume import ResumePlan
from mewcode.journal.keys import is_within
from mewcode.journal.records import PHASE, RESULT, SETTLE
from mewcode.spec.phase import Phase
from mewcode_cli.common.display.summary import format_spend, shown_path
from mewcode_cli.common.display.text import complain, one_line, say, say_json, table


async def show_launch(launch: Launch, *, as_json: bool) -> None:
    definition, preflight = launch.definition, launch.preflight()
    workflow, problems = definition.workflow, []
    _say_what_is_ignored(preflight)
    try:
        preflight.check(definition.top_phases)
        await check_workspace(definition, launch.directory, preflight.inputs)
    except UsageError as error:
        problems = [line for line in str(error).splitlines() if line != preflight.config.notice]
    phases = [*_rows(workflow.phases, preflight, ""), *_rows(workflow.finally_, preflight, "finally/")]
    inputs = preflight.config.secrets().redact(preflight.inputs)
    workspace = "worktree" if workspace_settings(definition, preflight.inputs).in_worktree else "in_place"
    if as_json:
        about = {"workflow": definition.name, "inputs": inputs, "budget": preflight.budgets[0].caps}
        say_json(about | {"workspace": workspace, "phases": phases, "problems": problems})
        return
    say(f"{definition.name} ({definition.path})\nBudget: {preflight.budgets[0]}\nWorkspace: {workspace}")
    for name, value in inputs.items():
        say(f"Input {name} = {one_line(str(value))}")
    for row in phases:
        indent = "  " * row["path"].count("/")
        say(
            f"{indent}- {row['path']} ({row['kind']})"
            + "".join(f"\n{indent}    {one_line(fact, 200)}" for fact in row["facts"])
        )
    for problem in problems:
        complain(f"warning: a real run would not start. {problem}")
    say("Nothing was run.")


def _rows(phases: Sequence[Phase], preflight: Preflight, prefix: str) -> Iterator[dict[str, Any]]:
    for phase in phases:
        timeout = format_duration(phase.timeout) if isinstance(phase.timeout, float) else phase.timeout
        options = {
            "if": phase.condition,
            "budget": phase.budget and preflight.shown(phase.budget),
            "timeout": timeout,
            "retries": phase.retry and phase.retry.max,
            "allow_failure": phase.allow_failure,
        }
        facts = [f"{name}: {value}" for name, value in options.items() if value] + phase.facts(preflight)
        yield {"path": prefix + phase.id, "kind": phase.kind, "facts": facts}
        yield from _rows(phase.inner(), phase.preflight_inside(preflight), f"{prefix}{phase.id}/")


def _say_what_is_ignored(preflight: Preflight) -> None:
    if preflight.config.notice:
        complain(f"warning: {preflight.config.notice}")


def _resume_rows(plan: ResumePlan) -> list[dict[str, Any]]:
    history, draft, reasons = plan.history, plan.draft, plan.rewinder.reasons
    rows: list[dict[str, Any]] = []
    covered: list[str] = []
    for phase in history.phases():
        if covered and is_within(phase.path, covered[-1]):
            continue
        reason = next(
            (why for key, why in reasons.items() if is_within(phase.path, key) or is_within(key, phase.path)),
            "",
        )
        if draft.get(PHASE, phase.path):
            action = "reuse"
        elif any(each.kind in (PHASE, RESULT) for each in draft.under(phase.path)):
            action = "continue"
        else:
            action = "rerun"
            reason = reason or {"failed": "it failed", "succeeded": "the run ends anew"}.get(
                phase.status, "it had not finished"
            )
        if action != "continue":
            covered.append(phase.path)
        rows.append(
            {"path": shown_path(phase.path), "action": action, "reason": reason, "usage": phase.spent}
        )
    return rows


def resume_json(plan: ResumePlan) -> dict[str, Any]:
    return {
        "run_id": plan.history.entry.id,
        "phases": [row | {"usage": row["usage"].public()} for row in _resume_rows(plan)],
        "saved": _still_in_force(plan).public(),
        "rewinds_files": _rewinds_files(plan),
    }


def _rewinds_files(plan: ResumePlan) -> bool:
    return bool(plan.rewinder.file_changes().get("")) and not plan.rewinder.moves


def show_resume(plan: ResumePlan, *, as_json: bool) -> None:
    _say_what_is_ignored(plan.preflight)
    if as_json:
        say_json(resume_json(plan))
        return
    rows, saved = _resume_rows(plan), _still_in_force(plan)
    say(table([(row["action"], row["path"], format_spend(row["usage"]), row["reason"]) for row in rows]))
    if _rewinds_files(plan):
        say("The changes to files that the rerun phases made would be undone first.")
    if plan.notice:
        say(plan.notice)
    say(f"Saved by reuse: {format_spend(saved) or 'no model spend'}. Nothing was run.")


def _still_in_force(plan: ResumePlan) -> Usage:
    """The cost of the model calls whose replies would not be bought again."""
    saved = Usage()
    for charge in plan.draft.under("", SETTLE):
        if plan.draft.get(RESULT, charge.key):
            saved = saved.plus(Usage(**charge.data["usage"]))
    return saved
