"""What a schedule still needs before it can fire, judged as a daemon would find things."""

import os
import shlex
import shutil
import time
from contextlib import suppress
from pathlib import Path

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.base.secrets import CREDENTIAL_VARIABLES
from mewcode.engine.placement import check_workspace
from mewcode.scheduler.caps import allowance_left, within
from mewcode.scheduler.environment import enter_environment, keys_file, with_remedy, without_the_shell
from mewcode.scheduler.programs import programs_of
from mewcode.scheduler.records import Registered
from mewcode.scheduler.workflows import accepted_definition, launch_of

SILENT_SECONDS = 900
_ENDPOINTS = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "OLLAMA_HOST", "GITHUB_API_URL", "HTTPS_PROXY")


async def still_needed(registered: Registered) -> list[str]:
    in_shell = [name for name in (*CREDENTIAL_VARIABLES, *_ENDPOINTS) if os.environ.get(name)]
    needs: list[str] = []
    with without_the_shell():
        try:
            enter_environment(registered.search_path)
        except UsageError as error:
            return [str(error)]
        try:
            await _check(registered, needs)
        except UsageError as error:
            needs += dict.fromkeys(with_remedy(str(error)).split("\n"))
        needs += [
            f"{name} is set in this shell only. If runs need it, put this line in {keys_file()}: {name}=..."
            for name in in_shell
            if name not in os.environ and not any(f"{name}=" in need for need in needs)
        ]
    if not keys_file().exists() and any(str(keys_file()) in need for need in needs):
        needs.append(f"Create that file as a private one: (umask 077; touch {shlex.quote(str(keys_file()))})")
    return needs


async def _check(registered: Registered, needs: list[str]) -> None:
    definition = accepted_definition(registered)
    launch = within(launch_of(registered, definition), allowance_left(registered, []))
    preflight = launch.preflight()
    needs += [
        f"A script names `{program}`, which is not on your PATH. If it is needed, install it or activate "
        "its environment, then add the schedule again."
        for program in programs_of(definition, preflight)
        if not shutil.which(program)
    ]
    needs += filter(None, [preflight.config.notice])
    try:
        await check_workspace(definition, launch.directory, preflight.inputs)
    except UsageError as error:
        needs.append(str(error))
    try:
        preflight.check(definition.top_phases)
    except UsageError as error:
        raise UsageError(str(error).removesuffix(preflight.config.notice).strip()) from None


def sign_of_life() -> Path:
    return paths.home() / "schedules.seen"


def is_served() -> bool:
    """Whether a daemon or a `tick` has made a pass lately."""
    with suppress(OSError):
        return time.time() - sign_of_life().stat().st_mtime < SILENT_SECONDS
    return False
