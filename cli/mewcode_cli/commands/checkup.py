"""The checks behind `mewcode doctor`."""

import asyncio
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from mewcode.base import paths
from mewcode.base.errors import InvalidFile, MewError
from mewcode.base.units import format_tokens
from mewcode.config.loader import config_files, load_config
from mewcode.config.settings import Settings
from mewcode.engine.launch import Launch
from mewcode.process.git import find_root, inside_repository
from mewcode.sandbox.bubblewrap import Unavailable, find_bubblewrap
from mewcode.scheduler.environment import as_at_night
from mewcode.scheduler.registry import Registry
from mewcode.scheduler.workflows import accepted_definition, launch_of
from mewcode.spec.loader import load_workflow
from mewcode.spec.lookup import available_workflows
from mewcode_cli.commands.other_agents import survey
from mewcode_cli.common.display.text import complain
from mewcode_cli.common.logs import log_file
from mewcode_cli.common.runner import with_store
from mewcode_steps.models.providers.catalog import open_model

OLDEST_GIT = (2, 36)
_REHEARSED: dict[str, Literal["ok", "warn", "fail"]] = {"passed": "ok", "failing": "warn", "broken": "fail"}


class CheckResult(NamedTuple):
    status: Literal["ok", "warn", "fail"]
    subject: str
    detail: str


def examine(directory: Path) -> Iterator[CheckResult]:
    yield CheckResult("ok", "python", f"{platform.python_version()} on {platform.system()}")
    yield _program("bash", "fail", "`run` phases and the Bash tool need it")
    yield _program("rg", "warn", "ripgrep makes searches faster")
    yield _git(directory)
    yield _journal()
    yield from _configuration(directory)
    for name, (_, path) in available_workflows(directory).items():
        try:
            load_workflow(path, has_budget=True)
        except InvalidFile:
            yield CheckResult("warn", f"workflow {name}", f"invalid. See: mewcode flow validate {name}")


def rehearse(directory: Path) -> Iterator[CheckResult]:
    """Each of this project's schedules; without any that has a check, `fix-tests` as a night."""
    from mewcode_cli.commands.rehearsal import Rehearsal

    with Registry() as registry:
        own = [each for each in registry.schedules() if each.project == str(paths.project_root(directory))]
    seen: set[object] = set()
    for each in [*own, None]:
        subject = f"checks of {each.name}" if each else "checks"
        try:
            if each:
                launch = launch_of(each, accepted_definition(each))
            elif not seen:
                definition = load_workflow(paths.builtin("workflows") / "fix-tests.yaml")
                launch = Launch(definition, directory, {"publish": inside_repository(directory)})
            else:
                return
            rehearsal = Rehearsal(launch, complain, partial(as_at_night, each.search_path if each else None))
            # Most jobs of a project have the same check, which need not run for each.
            if not (what := rehearsal.subject()) or what in seen:
                continue
            seen.add(what)
            if verdict := rehearsal.carry_out():
                yield CheckResult(_REHEARSED[verdict.status], subject, verdict.detail)
        except MewError as error:
            yield CheckResult("fail", subject, str(error))


def _program(name: str, if_missing: Literal["warn", "fail"], why: str) -> CheckResult:
    path = shutil.which(name)
    return (
        CheckResult("ok", name, path) if path else CheckResult(if_missing, name, f"not found on PATH; {why}")
    )


def _git(directory: Path) -> CheckResult:
    if not shutil.which("git"):
        return _program("git", "warn", "snapshots and reviews of a branch need it")
    version = subprocess.run(["git", "--version"], capture_output=True, text=True, check=False).stdout.strip()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        return CheckResult(
            "warn", "git", f"{version} cannot sync snapshots to disk. Upgrade to 2.36 or later."
        )
    try:
        root = asyncio.run(find_root(directory))
    except MewError as error:
        return CheckResult("fail", "git", str(error))
    if root is None:
        return CheckResult(
            "warn", "git", "this folder is not in a repository, so runs here take no snapshots"
        )
    return CheckResult("ok", "git", f"{version}; the repository is {root}")


def _journal() -> CheckResult:
    try:
        with_store(lambda store: store.entries(limit=1))
    except MewError as error:
        return CheckResult("fail", "journal", str(error))
    free = shutil.disk_usage(paths.home()).free / 1e9
    return CheckResult(
        "ok" if free > 0.5 else "warn", "journal", f"in {paths.home()}, {free:.1f} GB free; log: {log_file()}"
    )


def _configuration(directory: Path) -> Iterator[CheckResult]:
    try:
        config = load_config(directory)
    except InvalidFile as error:
        yield CheckResult("fail", "configuration", f"\n{error}")
        return
    yield CheckResult(
        "ok", "configuration", ", ".join(str(f) for f in config_files(directory) if f.exists()) or "no files"
    )
    settings = config.settings
    if config.notice:
        yield CheckResult("warn", "trust", config.notice)
    yield from (CheckResult("warn", "configuration", str(each)) for each in config.warnings)
    for is_used, place, detail in survey(directory, config):
        yield CheckResult("ok" if is_used else "warn", place, detail)
    yield _sandbox(settings, directory)
    names: list[str | None] = [provider.name for provider in settings.providers]
    for index, name in enumerate(names or [None]):
        yield _model(name, settings, directory, is_default=index == 0)


def _sandbox(settings: Settings, directory: Path) -> CheckResult:
    if settings.sandbox == "off":
        return CheckResult("warn", "sandbox", "turned off, so only permission rules limit commands")
    if isinstance(found := find_bubblewrap(directory), Unavailable):
        detail = f"unavailable, as {found.reason}. {found.remedy}"
        return CheckResult("fail" if settings.sandbox == "required" else "warn", "sandbox", detail)
    return CheckResult("ok", "sandbox", found.program)


def _model(name: str | None, settings: Settings, directory: Path, *, is_default: bool) -> CheckResult:
    subject = "default model" if is_default else f"model {name}"
    try:
        info = open_model(name, settings, directory).info
    except MewError as error:
        return CheckResult("fail" if is_default else "warn", subject, str(error))
    about = f"{info.name}, {format_tokens(info.context_window)} tokens of context"
    if info.price is None:
        return CheckResult(
            "warn", subject, f"{about}; its price is unknown, so set `price` to use usd budgets"
        )
    return CheckResult(
        "ok",
        subject,
        f"{about}, ${info.price.base.input:g} in and ${info.price.base.output:g} out per million",
    )
