"""Runs a workflow for a command: as a child of the chat, in its files and on its budget."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mewcode.base.errors import MewError, UsageError
from mewcode.base.signals import Parked
from mewcode.engine.context import Context
from mewcode.engine.launch import check_machine, declared_budget
from mewcode.engine.placement import workspace_settings
from mewcode.engine.preflight import Preflight
from mewcode.engine.workflows import Ending, run_as_child
from mewcode.journal.keys import is_within
from mewcode.journal.ledger import Account
from mewcode.journal.records import RESULT
from mewcode.spec.inputs import resolve_inputs
from mewcode.spec.loader import Definition
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.output import show_text
from mewcode_cli.chat.commands.surroundings import begin
from mewcode_cli.chat.shell import working_context
from mewcode_cli.common.options import CHAT

MAX_TOLD_CHARACTERS = 20_000
_NO_WAITING = "It would have to wait, which it cannot in a chat. Start it with: mewcode flow run"


async def run_child(chat: Chat, line: str, definition: Definition, given: Mapping[str, Any]) -> None:
    """Shows its result, and tells the model with the next message. Raises `MewError` if it failed."""
    if definition.name == CHAT:
        raise UsageError("A chat cannot run inside another. Start a new one with /new.")
    for warning in definition.warnings:
        show_text(chat, str(warning), "warning")
    inputs = resolve_inputs(definition.workflow.inputs, given)
    run, budget = chat.run, declared_budget(definition, inputs)
    context = begin(working_context(chat), line)
    _check_workspace(context, definition, inputs)
    accounts = (*context.accounts, Account(context.key, budget, run.journal.clock))
    budgets = tuple(account.budget for account in accounts)
    check_machine(definition, Preflight(run.config, chat.directory, run.options, inputs, budgets), run.host)
    RESULT.write(run.journal, context.path("@definition"), {"value": definition.stored()})
    outcome = "was cancelled. Whatever it had changed by then stays."
    try:
        ending = await run_as_child(definition, inputs, replace(context, accounts=accounts))
        outcome = _outcome(ending, context.key)
    except Parked as parked:
        if run.pausing:
            raise
        # Nothing would pick it up again, so it must not park the chat.
        run.parked = {key: wait for key, wait in run.parked.items() if not is_within(key, context.key)}
        ending = Ending("failed", {"kind": parked.kind, "message": _NO_WAITING, "phase": parked.phase})
        outcome = _outcome(ending, context.key)
    finally:
        # This also closes any question that it left open.
        RESULT.write(run.journal, context.key, {"value": outcome})
        chat.notes.append(f"The user ran `{line}`. The workflow {definition.name} {outcome}")
        await run.abandon(context.key)
    if result := _result(ending):
        show_text(chat, result)
        cut = "\n[The rest is left out.]" if len(result) > MAX_TOLD_CHARACTERS else ""
        chat.notes[-1] += (
            f" The user has seen this:\n<result>\n{result[:MAX_TOLD_CHARACTERS]}{cut}\n</result>"
        )
    if ending.error:
        chat.failure = chat.failure or ending.error
        raise MewError(f"The workflow {definition.name} {outcome}")
    if not result:
        chat.say(f"The workflow {definition.name} {outcome}", "info")


def _check_workspace(context: Context, definition: Definition, inputs: Mapping[str, Any]) -> None:
    """One that wants a worktree may publish all that it finds, so it never gets the user's own files."""
    wanted, name = workspace_settings(definition, inputs), definition.name
    if wanted.in_worktree and (wanted.from_ or wanted.setup):
        raise UsageError(f"{name} prepares a worktree of its own. Run it outside: mewcode flow run {name}")
    if wanted.in_worktree and not context.workspace.worktree:
        raise UsageError(f"{name} must run in a worktree. Go into one first: /worktree enter")


def _outcome(ending: Ending, key: str) -> str:
    if not (error := ending.error):
        return "succeeded."
    where = f" in {error['phase'].removeprefix(f'{key}/')}" if error["phase"] else ""
    return f"failed{where}: {error['message']}"


def _result(ending: Ending) -> str:
    outputs = [f"{name}: {value}" for name, value in ending.outputs.items() if value not in (None, "")]
    if ending.printed is not None or ending.error:
        return (ending.printed or ending.message).strip()
    return ("\n".join(filter(None, (ending.message, *outputs))) or ending.last_text).strip()
