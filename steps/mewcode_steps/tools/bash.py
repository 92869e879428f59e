"""Bash: one command in a fresh shell, which starts where the last one ended."""

import os
import re
import shlex
import tempfile
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from mewcode.config.settings import Settings
from mewcode.process.commands import CannotStart
from mewcode.process.pipes import Completed
from mewcode.process.terminal import without_noise
from mewcode.sandbox.bubblewrap import KILLED
from mewcode.sandbox.hints import likely_cause
from mewcode.sandbox.plan import TMPDIR
from mewcode.sandbox.sandbox import Sandbox
from mewcode.workspace.acts import Act
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.records import DECISION
from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.tools.background import BackgroundCommand, start_command
from mewcode_steps.tools.environment import bash, project_environment
from mewcode_steps.tools.paths import SystemText

DEFAULT_TIMEOUT = 120
MAX_TIMEOUT = 3600
MAX_OUTPUT_BYTES = 1_000_000
MAX_ARGUMENT_CHARACTERS = 16_000
MAX_PROGRESS_CHARACTERS = 8192
# Long enough for a server to say where it listens, or why it cannot.
STARTING_SECONDS = 1
_DIRECTORY = "shell directory"
_MOVES = re.compile(r"\b(cd|pushd|popd)\b")
_FIRST_MOVE = re.compile(r"""\s*cd +["']?([\w./-]+)""")
_HARMLESS = re.compile(r"((\w+=\S*|time|timeout \S+) +)*(\0|cd|echo|cat|head|tail|grep|wc|ls|true)( .*)?|")
UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GH_PAGER": "cat",
    "MANPAGER": "cat",
    "AWS_PAGER": "",
    "EDITOR": "false",
    "VISUAL": "false",
    # Accepts git's prepared message, so that a merge or `rebase --continue` goes through.
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
    "SSH_ASKPASS_REQUIRE": "never",
    "PIP_NO_INPUT": "1",
    "DEBIAN_FRONTEND": "noninteractive",
    "TERM": "dumb",
    "PYTHONUNBUFFERED": "1",
}


class BashArguments(ToolArguments):
    command: SystemText = Field(description="May have several lines.")
    timeout: float = Field(default=DEFAULT_TIMEOUT, gt=0, le=MAX_TIMEOUT, description="In seconds.")
    run_in_background: bool = Field(
        default=False, description="For a server or a watcher: returns an id for TaskGet and TaskStop."
    )
    unsandboxed: bool = Field(default=False, description="Ask the user to run it outside the sandbox.")


class Bash(Tool[BashArguments]):
    name = "Bash"
    description = (
        "Run a bash command and get its stdout and stderr together. Each call is a new shell: cd carries "
        "over, variables do not. There is no terminal and no input. Put temporary files in "
        "$TMPDIR. To read, search or change files, prefer the file tools."
    )
    arguments = BashArguments

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        """Also to a read-only phase: permissions let its reading commands through."""
        return True

    def mended(self, given: dict[str, Any]) -> dict[str, Any]:
        mended = super().mended(given)
        match mended.get("command"):
            case ["bash" | "sh", "-c" | "-lc", str(script)]:
                mended["command"] = script
            case list(words) if all(isinstance(each, str) for each in words):
                mended["command"] = shlex.join(words)
        # Below this, it may be too many seconds and not milliseconds.
        if isinstance(timeout := mended.get("timeout"), int | float) and timeout >= 10_000:
            mended["timeout"] = timeout / 1000
        return mended

    def directory(self, arguments: BashArguments, agent: Agent) -> Path:
        carried = Path(agent.conversation.state.get(_DIRECTORY) or agent.directory)
        if arguments.command.strip() in agent.checks or not _is_within(carried, agent.context.workspace.root):
            return agent.directory
        # Models often repeat `cd app && ...` although they are there already.
        first = _FIRST_MOVE.match(arguments.command)
        if (
            first
            and not os.path.isdir(carried / first[1])
            and _is_within(agent.directory / first[1], carried)
        ):
            return agent.directory
        return carried

    def access(self, arguments: BashArguments, directory: Path) -> Access:
        return Access(command=arguments.command, directory=directory, unsandboxed=arguments.unsandboxed)

    async def act(self, arguments: BashArguments, context: ToolContext) -> Act | None:
        if not context.phase:
            return None
        workspace, decision = context.phase.workspace, context.phase.journal.get(DECISION, context.key)
        only_reads = decision and decision.data["layer"] == "read-only"
        if only_reads or arguments.run_in_background or (context.sandbox and context.sandbox.read_only):
            return None
        # Tests take long enough for a person to save a file, and a `check` has shown what they write.
        for check, writes in (
            workspace.authorship.recall("checks", {}).items() if workspace.authorship else ()
        ):
            if _only_runs(arguments.command, check):
                return Act.on([*writes, *await workspace.changed("", workspace.base, workspace.latest)])
        return Act.command()

    async def run(self, arguments: BashArguments, context: ToolContext) -> ToolOutput:
        context.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        sandbox = None if arguments.unsandboxed else context.sandbox
        if arguments.run_in_background:
            return await _start(arguments, context, sandbox)
        progress, command = _Progress(context, context.progress), arguments.command
        trail = f".directory-{os.urandom(6).hex()}" if context.agent and _MOVES.search(command) else ""
        if trail:
            # On the command's first line, so that errors keep their line numbers.
            file = shlex.quote(str((TMPDIR if sandbox else context.scratch) / trail))
            command = f"trap {shlex.quote(f'pwd -P >{file} 2>&-')} EXIT; {command}"
        try:
            async with context.sandbox.left() if context.sandbox and not sandbox else nullcontext():
                options = _options(command, context, sandbox, progress)
                done = await (sandbox or context.processes).run(**options, timeout=arguments.timeout)
        except CannotStart as error:
            raise ToolError(str(error)) from error
        progress.flush()
        done = replace(done, stdout=without_noise(done.stdout))
        notes, state = list[str](), dict[str, Any]()
        if trail and (ended := _ended_in(context.scratch / trail, sandbox)):
            state, notes = _carried(ended, context)
        if done.timed_out:
            notes.append(
                f"[Stopped after {arguments.timeout:g} s. If it needs longer, raise timeout, up to "
                f"{MAX_TIMEOUT}. For a server or a watcher, use run_in_background.]"
            )
        elif done.exit_code:
            notes += [*_sandbox_hint(done.stdout, context, sandbox), f"[Exit code {done.exit_code}]"]
        elif not done.stdout.strip():
            return ToolOutput("\n".join(["[No output. Exit code 0]", *notes]), state=state)
        text = "\n".join(filter(None, [done.stdout.rstrip("\n"), *notes])) if notes else done.stdout
        return ToolOutput(text, is_error=done.timed_out or bool(done.exit_code), state=state)


def _options(
    command: str, context: ToolContext, sandbox: Sandbox | None, progress: "_Progress"
) -> dict[str, Any]:
    argv, stdin = _invocation(command)
    return {
        "argv": argv,
        "cwd": context.directory,
        "env": _environment(context, sandbox),
        "stdin": stdin,
        "max_output": MAX_OUTPUT_BYTES,
        "merge_stderr": True,
        "on_output": progress.add,
    }


async def _start(arguments: BashArguments, context: ToolContext, sandbox: Sandbox | None) -> ToolOutput:
    agent = context.caller
    workspace, decision = agent.context.workspace, agent.context.journal.get(DECISION, context.key)
    is_approved = not agent.confinement and bool(decision and decision.data["layer"] in ("person", "rule"))
    timeout = arguments.timeout if "timeout" in arguments.model_fields_set else None
    # In the checkout, what changes over such a long time is more likely a person's.
    act = Act.command() if workspace.worktree and not (sandbox and sandbox.read_only) else None

    async def carry_out(command: BackgroundCommand) -> Completed:
        progress = _Progress(context, command.hear)
        options = _options(arguments.command, context, sandbox, progress)
        try:
            async with workspace.own_act(act):
                if sandbox:
                    done = await sandbox.run_beside(**options, timeout=timeout, forwards=is_approved)
                    if done.exit_code == KILLED and not done.timed_out:
                        progress.add("\n[Killed, perhaps as the sandbox was built anew. Start it again.]\n")
                    return done
                return await context.processes.run(**options, timeout=timeout)
        finally:
            progress.flush()

    command = start_command(agent, arguments.command, carry_out)
    await command.wait(STARTING_SECONDS)
    report = command.report()
    if command.ending:
        is_error = command.ending != "exit code 0"
        hints = _sandbox_hint(report, context, sandbox) if is_error else []
        return ToolOutput("\n".join([report, *hints]), is_error=is_error)
    notes = [f"It goes on in the background. TaskGet reads it and TaskStop ends it, by the id {command.id}."]
    if context.sandbox and context.sandbox.network is not True and not agent.confinement:
        if not sandbox:
            notes.append("The user's browser can reach it, and so can only your `unsandboxed` commands.")
        elif not is_approved:
            notes.append("Only your commands can reach it. For the user's browser, start it `unsandboxed`.")
        else:
            notes.append("Your commands and the user's browser can reach it.")
    return ToolOutput(f"{report}\n[{' '.join(notes)}]")


def _sandbox_hint(output: str, context: ToolContext, sandbox: Sandbox | None) -> list[str]:
    if not (sandbox and (cause := likely_cause(output, network=sandbox.network))):
        return []
    if context.agent and not (context.agent.confinement or sandbox.read_only):
        return [f"[{cause} To ask the user to run it outside, call Bash again with `unsandboxed: true`.]"]
    return [f"[{cause} Do without, or report it.]"]


def _is_within(folder: Path, root: Path) -> bool:
    return os.path.isdir(folder) and folder.resolve().is_relative_to(root.resolve())


def _ended_in(trail: Path, sandbox: Sandbox | None) -> Path | None:
    """The command could have put anything in the file's place, such as a pipe."""
    with suppress(OSError), open(os.open(trail, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        trail.unlink()
        name = os.fsdecode(file.read(4096) or b"").removesuffix("\n")
        return Path(sandbox.as_outside(name) if sandbox else name) if os.path.isabs(name) else None
    return None


def _carried(ended: Path, context: ToolContext) -> tuple[dict[str, Any], list[str]]:
    """The conversation's new state, and what the model is told of it."""
    top = context.caller.directory
    if not _is_within(ended, context.root):
        return {_DIRECTORY: ""}, [f"[The next command starts in {top}, since cd holds only in the workspace]"]
    place = os.path.relpath(ended, top.resolve())
    stored = "" if place == "." else os.path.normpath(top / place)
    if stored == context.state.get(_DIRECTORY, ""):
        return {}, []
    return {_DIRECTORY: stored}, [f"[The next command starts in {place if stored else top}]"]


def _only_runs(command: str, check: str) -> bool:
    """The check, perhaps with more arguments and among commands that write nothing."""
    if check not in command:
        return False
    rest = re.sub(r"2>&1|\d?> */dev/null", "", command.replace(check, "\0"))
    if re.search(r"[>`]|\$\(|\s--?[\w-]*(fix|write|update)|\s-u\b", rest):
        return False
    return all(_HARMLESS.fullmatch(each.strip()) for each in re.split(r"[;&|\n]+", rest))


def _environment(context: ToolContext, sandbox: Sandbox | None) -> dict[str, str]:
    phase = context.phase
    env = (
        project_environment(phase.workspace, sandbox) if phase else context.secrets.environment()
    ) | UNATTENDED
    if sandbox:
        return env
    # Below the run's folder, pytest's temporary paths would be too long for a socket.
    return {"PYTEST_DEBUG_TEMPROOT": tempfile.gettempdir()} | env | {"TMPDIR": str(context.scratch)}


def _invocation(command: str) -> tuple[list[str], bytes]:
    """The argv and stdin that run `command`. An argument's size is limited, so a long one is piped in."""
    if len(command) <= MAX_ARGUMENT_CHARACTERS:
        return [bash(), "-c", "--", command], b""
    return [bash(), "-c", 'eval -- "$(cat)" </dev/null'], command.encode(errors="surrogateescape")


class _Progress:
    """Passes on whole lines, so that a secret which arrives in two pieces is still redacted."""

    def __init__(self, context: ToolContext, show: Callable[[str], None]) -> None:
        self._context = context
        self._show = show
        self._unfinished = ""

    def add(self, text: str) -> None:
        text = self._context.secrets.redact_text(self._unfinished + text)
        end = max(text.rfind("\n") + 1, text.rfind("\r") + 1, len(text) - MAX_PROGRESS_CHARACTERS)
        self._unfinished = text[end:]
        if end:
            # Nobody can follow a flood, so only the end of each piece is shown.
            self._show(text[max(0, end - MAX_PROGRESS_CHARACTERS) : end])

    def flush(self) -> None:
        if self._unfinished:
            self._show(self._unfinished)
