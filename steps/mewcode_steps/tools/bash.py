"""Bash: one command in a fresh shell."""

import re
import tempfile
from pathlib import Path

from pydantic import Field

from mewcode.config.settings import Settings
from mewcode.process.commands import CannotStart
from mewcode.sandbox.hints import likely_cause
from mewcode.workspace.acts import Act
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.records import DECISION
from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.tools.environment import bash, project_environment
from mewcode_steps.tools.paths import SystemText

DEFAULT_TIMEOUT = 120
MAX_TIMEOUT = 3600
MAX_OUTPUT_BYTES = 1_000_000
MAX_ARGUMENT_CHARACTERS = 16_000
MAX_PROGRESS_CHARACTERS = 8192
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


class Bash(Tool[BashArguments]):
    name = "Bash"
    description = (
        "Run a bash command and get its stdout and stderr together. Each call is a new shell in the working "
        "directory: cd and variables do not carry over. There is no terminal and no input. Outside a "
        "sandbox, background processes end with the call. Put temporary files in "
        "$TMPDIR. To read, search or change files, prefer the file tools."
    )
    arguments = BashArguments

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        """Also to a read-only phase: permissions let its reading commands through."""
        return True

    def access(self, arguments: BashArguments, directory: Path) -> Access:
        return Access(command=arguments.command)

    async def act(self, arguments: BashArguments, context: ToolContext) -> Act | None:
        if not context.phase:
            return None
        workspace, decision = context.phase.workspace, context.phase.journal.get(DECISION, context.key)
        if (decision and decision.data["layer"] == "read-only") or (
            context.sandbox and context.sandbox.read_only
        ):
            return None
        # Tests take long enough for a person to save a file, and a `check` has shown what they write.
        for check, writes in (
            workspace.authorship.recall("checks", {}).items() if workspace.authorship else ()
        ):
            if _only_runs(arguments.command, check):
                return Act.on([*writes, *await workspace.changed("", workspace.base, workspace.latest)])
        return Act.command()

    async def run(self, arguments: BashArguments, context: ToolContext) -> ToolOutput:
        argv, stdin = _invocation(arguments.command)
        context.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        progress = _Progress(context)
        sandbox = context.sandbox
        try:
            done = await (sandbox or context.processes).run(
                argv,
                cwd=context.directory,
                env=_environment(context),
                stdin=stdin,
                timeout=arguments.timeout,
                max_output=MAX_OUTPUT_BYTES,
                merge_stderr=True,
                on_output=progress.add,
            )
        except CannotStart as error:
            raise ToolError(str(error)) from error
        progress.flush()
        if done.timed_out:
            ending = (
                f"[Stopped after {arguments.timeout:g} s. If it needs longer, raise timeout, up to "
                f"{MAX_TIMEOUT}. If it was waiting or watching, use a form that exits.]"
            )
        elif done.exit_code:
            ending = f"[Exit code {done.exit_code}]"
            if sandbox and (cause := likely_cause(done.stdout, network=sandbox.network)):
                ending = f"[{cause} Do without, or report it.]\n{ending}"
        else:
            return ToolOutput(done.stdout if done.stdout.strip() else "[No output. Exit code 0]")
        output = done.stdout.rstrip("\n")
        return ToolOutput(f"{output}\n{ending}" if output else ending, is_error=True)


def _only_runs(command: str, check: str) -> bool:
    """The check, perhaps with more arguments and among commands that write nothing."""
    if check not in command:
        return False
    rest = re.sub(r"2>&1|\d?> */dev/null", "", command.replace(check, "\0"))
    if re.search(r"[>`]|\$\(|\s--?[\w-]*(fix|write|update)|\s-u\b", rest):
        return False
    return all(_HARMLESS.fullmatch(each.strip()) for each in re.split(r"[;&|\n]+", rest))


def _environment(context: ToolContext) -> dict[str, str]:
    phase = context.phase
    env = (
        project_environment(phase.workspace, context.sandbox) if phase else context.secrets.environment()
    ) | UNATTENDED
    if context.sandbox:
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

    def __init__(self, context: ToolContext) -> None:
        self._context = context
        self._unfinished = ""

    def add(self, text: str) -> None:
        text = self._context.secrets.redact_text(self._unfinished + text)
        end = max(text.rfind("\n") + 1, text.rfind("\r") + 1, len(text) - MAX_PROGRESS_CHARACTERS)
        self._unfinished = text[end:]
        if end:
            # Nobody can follow a flood, so only the end of each piece is shown.
            self._context.progress(text[max(0, end - MAX_PROGRESS_CHARACTERS) : end])

    def flush(self) -> None:
        if self._unfinished:
            self._context.progress(self._unfinished)
