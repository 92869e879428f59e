"""What a schedule still needs before it can fire, judged as a daemon would find things."""

import asyncio
import os
import shlex
import shutil
import time
from contextlib import suppress
from pathlib import Path

from mewcode import paths
from mewcode.errors import MewError, UsageError
from mewcode.scheduler.caps import allowance_left, within
from mewcode.scheduler.environment import enter_environment, keys_file, with_remedy, without_the_shell
from mewcode.scheduler.programs import programs_of
from mewcode.scheduler.records import Registered
from mewcode.scheduler.workflows import accepted_definition, launch_of
from mewcode.secrets import CREDENTIAL_VARIABLES
from mewcode.spec.loader import Definition
from mewcode.workspace.git import Git, find_root
from mewcode.workspace.opening import check_workspace

SILENT_SECONDS = 900
REMOTE_SECONDS = 30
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
    problem = ""
    try:
        preflight.check(definition.top_phases)
    except UsageError as error:
        problem = str(error).removesuffix(preflight.config.notice).strip()
    if _publishes_changes(definition) and "git ls-remote" not in problem:
        needs += await _unreadable_remote(launch.directory, preflight.config.settings.github.remote)
    if problem:
        raise UsageError(problem)


def _publishes_changes(definition: Definition) -> bool:
    targets = (getattr(phase, "publish", None) for phase in definition.phases.values())
    return any(getattr(each, "kind", None) in ("pull_request", "branch") for each in targets) or any(
        map(_publishes_changes, definition.called.values())
    )


async def _unreadable_remote(directory: Path, configured: str | None) -> list[str]:
    """Publishing has the token, but a script that reads the branch has only git's own credentials."""
    if not (root := await find_root(directory)):
        return []
    git = Git(root, {"GIT_TERMINAL_PROMPT": "0"}, filterless=True)
    if not (names := (await git.text("remote")).splitlines()):
        return []
    remote = next((name for name in (configured, "origin") if name in names), names[0])
    try:
        async with asyncio.timeout(REMOTE_SECONDS):
            with without_the_shell():  # and so without the keys, which scripts do not get
                await git.run("ls-remote", "--", remote, "HEAD")
    except (MewError, TimeoutError):
        return [
            f"`git ls-remote {remote}` fails unattended, and a nightly job reads its branch that way, "
            "without GITHUB_TOKEN. Give git credentials that need no prompt or agent, as with: "
            "gh auth setup-git"
        ]
    return []


def sign_of_life() -> Path:
    return paths.home() / "schedules.seen"


def is_served() -> bool:
    """Whether a daemon or a `tick` has made a pass lately."""
    with suppress(OSError):
        return time.time() - sign_of_life().stat().st_mtime < SILENT_SECONDS
    return False
