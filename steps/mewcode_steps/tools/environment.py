"""What the kinds that run Bash share: their options, their sandbox, and the project's set-up."""

import asyncio
import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ValidationInfo, WrapValidator

from mewcode.config.sandbox import Mode, Network
from mewcode.config.variables import VARIABLE, expand
from mewcode.engine.workspace import Workspace
from mewcode.engine.worktree_setup import (
    DEPENDENCY_FOLDERS,
    furnish,
    link,
    package_folders,
    remove_dependencies,
)
from mewcode.expressions.fields import Text, is_reading
from mewcode.files.model import FileModel
from mewcode.process.commands import Completed
from mewcode.process.terminal import as_shown
from mewcode.project.folders import read_file
from mewcode.project.reports import excerpt
from mewcode.project.toolchains import run_in
from mewcode.sandbox.sandbox import Sandbox, open_sandbox, warn_unconfined
from mewcode.spec.phase import Phase
from mewcode.workspace.worktree import Worktree, ignored_in

NAMED = ("test", "lint", "format")
MAX_OUTPUT = 16 * 1024 * 1024
SUMMARY_CHARACTERS = 1500
INSTALL_SECONDS = 1800
NOT_SET_UP = "The worktree could not be set up"
STRICT = ("--noprofile", "--norc", "-e", "-o", "pipefail")
_COMPILED = (".c", ".cc", ".cpp", ".h", ".hpp", ".pyx", ".pxd", ".rs")
_REBUILDS = {
    "uv": "{uv} pip install --quiet --offline --no-deps --reinstall --editable .",
    "poetry": "poetry install --quiet --only-root",
    "pip": "python -m pip install --quiet --no-deps --no-build-isolation --editable .",
}


class Check(Phase):
    """A phase whose command an agent can be allowed to run."""

    command: str


def command_of(written: str, project: Mapping[str, str | None]) -> str:
    """Empty if it names a command that the project lacks."""
    return (project[name] or "") if (name := written.strip() or "test") in NAMED else name


class Inherited(FileModel):
    """`${NAME}` as written in the file. A rendered value that looks the same stays text."""

    reference: str


def _env_value(value: Any, validate: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and is_reading(info) and VARIABLE.fullmatch(value):
        return Inherited(reference=value)
    return value if isinstance(value, Inherited) else validate("" if value is None else value)


def _env_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"'{name}' cannot name a shell variable. Use letters, digits and '_'.")
    return name


Environment = Annotated[
    dict[Annotated[str, AfterValidator(_env_name)], Annotated[Text, WrapValidator(_env_value)]],
    BeforeValidator(lambda value: value or {}),
]


def expanded(env: Mapping[str, str | Inherited], phase: str) -> dict[str, str]:
    return {
        name: expand(value.reference, f"the phase '{phase}'") if isinstance(value, Inherited) else value
        for name, value in env.items()
    }


def sandbox_for(workspace: Workspace, own: Mode | bool, network: Network | None) -> Sandbox | None:
    """For a workflow's own command, which the configuration's deny rules bind."""
    from mewcode_steps.permissions.rules import configured_rules
    from mewcode_steps.permissions.unreadable import unreadable

    if sandbox := open_sandbox(workspace, own, network):
        deny = configured_rules(workspace.run.config, "deny")
        sandbox.is_denied = unreadable(deny, workspace.root, workspace.directory)
    else:
        warn_unconfined(workspace.run, own, network)
    return sandbox


def project_environment(workspace: Workspace, sandbox: Sandbox | None) -> dict[str, str]:
    """The one environment of the agent's commands and of checks."""
    project = workspace.project
    env = workspace.environment(project.activated(workspace.run.secrets.environment()))
    if workspace.worktree:
        # Python tells old bytecode by the second and the size, and an agent is quicker than that.
        env["PYTHONDONTWRITEBYTECODE"] = "1"
    return (sandbox.environment(env) if sandbox else env) | project.variables()


def bash() -> str:
    """Found before the project's programs are put on PATH."""
    return shutil.which("bash") or "bash"


async def run_in_project(
    workspace: Workspace,
    sandbox: Sandbox | None,
    command: str,
    *,
    env: Mapping[str, str] = {},
    timeout: float = INSTALL_SECONDS,
    merge_stderr: bool = True,
    on_output: Callable[[str], None] | None = None,
) -> Completed:
    """Closes the sandbox afterwards. A variable of `env` that is empty is removed."""
    merged = project_environment(workspace, sandbox) | dict(env)
    try:
        return await (sandbox or workspace.run.processes).run(
            [bash(), *STRICT, "-c", "--", command, "bash"],
            cwd=workspace.directory,
            env={name: value for name, value in merged.items() if value or name not in env},
            timeout=timeout,
            max_output=MAX_OUTPUT,
            merge_stderr=merge_stderr,
            on_output=on_output,
        )
    finally:
        if sandbox:
            await sandbox.close()


async def install(workspace: Workspace, sandbox: Sandbox | None, command: str) -> str:
    """Runs an installer in a worktree, never into the user's own environment. Returns why it failed."""
    tree, project = workspace.worktree, workspace.project
    assert tree
    await remove_dependencies(tree, _linked_dependencies(tree))
    env, script = {"CONDA_PREFIX": "", "VIRTUAL_ENV": "", "UV_NO_SYNC": ""}, command
    env["POETRY_VIRTUALENVS_IN_PROJECT"] = "true"
    if python := next((each for each in project.toolchains if each.name in ("uv", "poetry", "pip")), None):
        # So that a plain `pip` or `poetry` is that of the worktree.
        own = python.file.with_name(".venv")
        env |= {"VIRTUAL_ENV": str(own), "UV_PROJECT_ENVIRONMENT": str(own)}
        create = "uv venv --quiet" if python.name == "uv" else "python3 -m venv"
        script = f'test -d "$VIRTUAL_ENV" || {create} "$VIRTUAL_ENV"\nPATH=$VIRTUAL_ENV/bin:$PATH\n{command}'
    if sandbox:
        sandbox.installs = True
    try:
        done = await run_in_project(workspace, sandbox, script, env=env)
    finally:
        await _ignore_installed(workspace, tree)
    if not (done.exit_code or done.timed_out):
        return ""
    how = "did not finish in time" if done.timed_out else f"exited with {done.exit_code}"
    return f"`{command}` {how}.\n{excerpt(as_shown(done.stdout), SUMMARY_CHARACTERS)}".strip()


async def _ignore_installed(workspace: Workspace, tree: Worktree) -> None:
    """What was installed is no part of the change, whatever the project ignores."""
    for folder in await package_folders(workspace, tree):
        patterns = ("node_modules", ".venv", "*.egg-info", "src/*.egg-info")
        for found in (each for pattern in patterns for each in (tree.path / folder).glob(pattern)):
            with suppress(OSError):
                if found.resolve() == found:
                    with (found / ".gitignore").open("x") as file:
                        file.write("*\n")


def _linked_dependencies(tree: Worktree) -> list[str]:
    return [name for name in tree.layout.links if os.path.basename(name) in DEPENDENCY_FOLDERS]


async def set_up(
    workspace: Workspace,
    own: Mode | bool,
    *,
    force: bool = False,
    can_retry: bool = False,
    command: str = "",
    network: Network = True,
) -> bool:
    """Runs the project's set-up once in a worktree that needs it. Returns whether it ran now.

    It sees the files as the run found them, so that nothing which an agent wrote gets the network.
    """
    tree, run = workspace.worktree, workspace.run
    if not tree or workspace.settings.setup:
        return False
    async with run.shared(("setup", tree.path), asyncio.Lock):
        judged = run.shared(("setup judged", tree.path), list[bool])
        if tree.layout.setup is not None or (judged and not force):
            return False
        judged.append(True)
        if not (command or workspace.project.command("setup")):
            return False
        if not (force or await _needs_set_up(workspace, tree, can_retry)):
            return False
        await workspace.snapshot()
        await run.journal.flush()
        async with workspace.turn, tree.holding(workspace.base[0]):
            await furnish(workspace)
            found = workspace.project.command("setup")
            if command := command or (found.text if found else ""):
                run.notify("", "info", f"Setting the worktree up: {command}")
                tree.layout.setup = await _install_or_undo(
                    workspace, tree, sandbox_for(workspace, own, network), command
                )
    return True


async def _install_or_undo(
    workspace: Workspace, tree: Worktree, sandbox: Sandbox | None, command: str
) -> str:
    links = _linked_dependencies(tree)
    if failure := await install(workspace, sandbox, command):
        # Half an environment would hide one that works.
        installed = filter(None, (each.installs_into for each in workspace.project.toolchains))
        halves = [str(each.relative_to(tree.path)) for each in installed if each.is_relative_to(tree.path)]
        await remove_dependencies(tree, [*links, *halves])
        await link(tree, links)
        workspace.run.notify("", "warning", f"{NOT_SET_UP}, as {failure}")
    return failure


async def _needs_set_up(workspace: Workspace, tree: Worktree, can_retry: bool) -> bool:
    project = workspace.project
    toolchain = project.toolchain_for("setup")
    if project.config.settings.project.setup or not toolchain:
        return True
    if not toolchain.installs_into:
        return not can_retry  # only trying shows whether a cache has all that is needed
    if not toolchain.installs_into.exists():
        return not (toolchain.name == "pip" and shutil.which("pytest"))
    theirs = project.folders.in_checkout(toolchain.file)
    if toolchain.name != "pip" and read_file(toolchain.file) != read_file(theirs):
        return True
    # Compiled from the checkout's code, so the worktree has to build its own.
    return await _has_extensions(tree.origin)


async def _has_extensions(root: Path) -> bool:
    return any(Path(name).suffix in (".so", ".pyd") for name in await ignored_in(root))


async def rebuilding(workspace: Workspace) -> str:
    """What must precede a check once the run has edited the source of a compiled Python extension."""
    tree, toolchain = workspace.worktree, workspace.project.toolchain_for("setup")
    if not (tree and tree.layout.setup == "" and toolchain and toolchain.name in _REBUILDS):
        return ""
    # An edit that was taken back is still in the last build.
    edited = workspace.run.shared(("compiled sources", tree.path), set[str])
    edited.update(name for name in await workspace.changed_in_run() if name.endswith(_COMPILED))
    if not (edited and await _has_extensions(tree.path)):
        return ""
    # Not a uv in the project's environment, which may be too old to read the set-up's cache.
    command = _REBUILDS[toolchain.name].format(uv=shlex.quote(shutil.which("uv") or "uv"))
    return f"({run_in(toolchain.file.parent, workspace.project.folders, command)})\n"
