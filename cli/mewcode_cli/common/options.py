"""Options that several commands share."""

import glob
import re
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mewcode.base.errors import UsageError, suggest
from mewcode_cli.common.display.text import complain

if TYPE_CHECKING:
    from mewcode.config.loader import Config
    from mewcode.config.settings import Settings
    from mewcode.journal.budget import Budget

SLOTS_LISTED = 20
CHAT = "chat"
"""The name that makes a workflow a chat, and its runs sessions."""
UNATTENDED_CAPS = "usd=5,tokens=10M"
MODES = ("default", "acceptEdits", "plan", "bypass")
SANDBOX_MODES = {
    "auto": "Commands run in the sandbox if there is one, and you can let one out",
    "required": "Commands run only in the sandbox",
    "off": "Only permissions limit commands",
}
THINKING_LEVELS = ("on", "off", "low", "medium", "high", "xhigh", "max")


def _workflows(incomplete: str) -> list[str]:
    from mewcode.spec.lookup import available_workflows

    return [*available_workflows(here()), *glob.glob(f"{glob.escape(incomplete)}*.y*ml")]


WorkflowArgument = Annotated[
    str,
    typer.Argument(metavar="WORKFLOW", help="A file, or a name from `flow list`.", autocompletion=_workflows),
]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]
LatestRunArgument = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="A run's id. Default: this project's latest.")
]
InputOption = Annotated[
    list[str] | None, typer.Option("-i", "--input", metavar="NAME=VALUE", help="Set an input. Repeatable.")
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL",
        help="A provider's name, anthropic/ID, openai/ID, ollama/ID, script:FILE, fast or strong. "
        "Several, with commas, are tried in order.",
    ),
]
BudgetOption = Annotated[str | None, typer.Option(metavar="CAPS", help="Such as usd=2,tokens=500k,time=10m.")]
PermissionModeOption = Annotated[str | None, typer.Option(metavar="MODE", help=", ".join(MODES) + ".")]
SandboxOption = Annotated[str | None, typer.Option(metavar="MODE", help=", ".join(SANDBOX_MODES) + ".")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def here() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError("The current folder no longer exists. Change to one that does.") from None


def open_config() -> "Config":
    """This project's settings, saying what is amiss or ignored in them."""
    from mewcode.config.loader import load_config

    config = load_config(here())
    for warning in filter(None, (*config.warnings, config.notice, config.borrowed.notice)):
        complain(f"warning: {warning}")
    return config


def parse_inputs(pairs: Sequence[str] | None) -> dict[str, str]:
    inputs: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"'{pair}' does not set an input. Write -i NAME=VALUE.")
        if name in inputs:
            raise UsageError(f"The input '{name}' is given twice. For a list, write -i {name}=a,b.")
        inputs[name] = value
    return inputs


def parse_caps(text: str | None) -> "Budget | None":
    from mewcode.journal.budget import parse_budget

    return None if text is None else parse_budget(text)


def check_sandbox_choice(mode: str, settings: "Settings") -> None:
    if settings.sandbox == "required" and mode != "required":
        raise UsageError(
            f"The configuration says `sandbox: required`, so it cannot be {mode}. Change it there."
        )


def run_options(model: str | None, permission_mode: str | None, sandbox: str | None = None) -> dict[str, Any]:
    if sandbox is not None and sandbox not in SANDBOX_MODES:
        raise UsageError(f"There is no sandbox mode '{sandbox}'. {suggest(sandbox, SANDBOX_MODES)}")
    mode = "bypass" if permission_mode == "bypassPermissions" else permission_mode
    if mode is not None and mode not in MODES:
        raise UsageError(f"There is no permission mode '{mode}'. {suggest(mode, MODES)}")
    given = {"model": model, "permission_mode": mode, "sandbox": sandbox}
    return {name: value for name, value in given.items() if value}


def thinking_options(level: str | None) -> dict[str, Any]:
    if level is None:
        return {}
    if level not in THINKING_LEVELS:
        raise UsageError(f"--thinking cannot be '{level}'. {suggest(level, THINKING_LEVELS)}")
    return {"thinking": level != "off"} | ({} if level in ("on", "off") else {"effort": level})


def parse_since(text: str, *, name: str = "--since", in_seconds: bool = False) -> float:
    """An age, or a date that is local unless it has a zone. Only `in_seconds` takes a bare number."""
    from mewcode.base.units import parse_duration

    try:
        if re.match(r"\s*\d{4}-", text):
            moment = datetime.fromisoformat(text.strip()).timestamp()
        elif in_seconds or re.search("[a-zA-Z]", text):
            moment = time.time() - parse_duration(text)
        else:
            raise ValueError
    except (ValueError, OverflowError):
        raise UsageError(f"{name} cannot be '{text}'. Write it as 12h, 7d or 2026-03-01.") from None
    if moment > time.time():
        raise UsageError(f"{name} {text} lies in the future. Give an earlier time.")
    return max(0, moment)
