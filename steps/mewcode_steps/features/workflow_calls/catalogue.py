"""The workflows that an agent may run, and the checks on the one that it asks for."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import MewError, UsageError, suggest
from mewcode.config.trust import Trust
from mewcode.engine.context import Context
from mewcode.engine.launch import check_machine, declared_budget
from mewcode.engine.placement import workspace_settings
from mewcode.engine.preflight import Preflight
from mewcode.spec.inputs import Input, resolve_inputs
from mewcode.spec.loader import Definition, load_workflow
from mewcode.spec.lookup import available_workflows

STEP = "~workflow"
MAX_DEPTH = 3


def workflows_for_agents(directory: Path, trust: Trust) -> dict[str, tuple[str, Path]]:
    """A chat waits for a person and never ends, so no call to it would return."""
    return {name: found for name, found in available_workflows(directory, trust).items() if name != "chat"}


async def describe_workflows(context: Context) -> str:
    directory = _directory(context)
    trust = Trust(directory)
    entries = []
    for name, (_, path) in workflows_for_agents(directory, trust).items():
        try:
            workflow = (await _load(context, name, path, trust)).workflow
        except MewError as error:
            entries.append(f"{name} cannot be run: {str(error).splitlines()[0]}")
            continue
        inputs = (_describe_input(each, spec) for each, spec in workflow.inputs.items())
        entries.append("\n".join([f"{name}: {' '.join(workflow.description.split())}", *inputs]))
    return "\n".join(entries)


def _describe_input(name: str, spec: Input) -> str:
    facts = [spec.type, "required" if spec.required else f"default {json.dumps(spec.convert(spec.default))}"]
    facts += [f"one of {', '.join(map(str, spec.choices))}"] if spec.choices else []
    return f"  {name} ({'; '.join(facts)}) {' '.join(spec.description.split())}".rstrip()


async def choose_workflow(
    context: Context, name: str, given: Mapping[str, Any]
) -> tuple[Definition, dict[str, Any]]:
    """The definition and its inputs. Raises `UsageError` if it cannot run here."""
    if context.key.split("/").count(STEP) >= MAX_DEPTH:
        raise UsageError(f"Workflows that agents start go {MAX_DEPTH} deep at most. Do this work yourself.")
    directory = _directory(context)
    trust = Trust(directory)
    # Never a path, nor a file in the working directory: the agent could have written that.
    available = workflows_for_agents(directory, trust)
    if name not in available:
        hint = f"{suggest(name, available)} {trust.notice}".strip()
        raise UsageError(f"There is no workflow named '{name}', and files cannot be run by path. {hint}")
    definition = await _load(context, name, available[name][1], trust)
    declared = definition.workflow.inputs
    if missing := [each for each, spec in declared.items() if spec.required and given.get(each) is None]:
        listed = "\n".join(_describe_input(each, declared[each]) for each in missing)
        raise UsageError(f"{name} needs these in `inputs`:\n{listed}")
    inputs = resolve_inputs(declared, {each: value for each, value in given.items() if value is not None})
    _check_workspace(context, name, definition, inputs)
    run = context.run
    budgets = (*(account.budget for account in context.accounts), declared_budget(definition, inputs))
    check_machine(definition, Preflight(run.config, directory, run.options, inputs, budgets), run.host)
    return definition, inputs


def _directory(context: Context) -> Path:
    """Trust is that of the checkout, wherever the agent works."""
    return Path(context.run.header["directory"])


async def _load(context: Context, name: str, path: Path, trust: Trust) -> Definition:
    """Refuses what this run may have written, even where the environment trusts everything."""
    has_budget = any(account.budget.caps for account in context.accounts)
    definition = load_workflow(path, name, has_budget=has_budget, directory=_directory(context))
    entry = await context.run.host.store.entry(context.run.id)
    assert entry
    accepted = set() if trust.pending else {item.file for item in trust.gated}
    for source in definition.sources():
        is_known = source in accepted or source.is_relative_to(paths.builtin("workflows"))
        # The time of the last change of any kind, which no program can set back.
        if not is_known and max(source.stat().st_ctime, source.lstat().st_ctime) > entry.created:
            raise UsageError(
                f"{source} has changed since this run began, so only the user can start it: "
                f"mewcode flow run {name}"
            )
    return definition


def _check_workspace(context: Context, name: str, definition: Definition, inputs: Mapping[str, Any]) -> None:
    """A child works in its caller's files. One that wants a worktree may publish all that it finds."""
    wanted = workspace_settings(definition, inputs)
    if wanted.in_worktree and (wanted.from_ or wanted.setup):
        raise UsageError(
            f"With these inputs, {name} prepares a worktree of its own, so only the user can start it: "
            f"mewcode flow run {name}"
        )
    if wanted.in_worktree and not context.workspace.worktree:
        raise UsageError(f"With these inputs, {name} must run in a worktree. Call EnterWorktree first.")
