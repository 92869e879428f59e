"""What the agent loop asks of a tool, and what it gives one."""

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from mewcode.base.secrets import Secrets
from mewcode.config.settings import Settings
from mewcode.engine.context import Context
from mewcode.process.commands import Processes
from mewcode.sandbox.sandbox import Sandbox
from mewcode.workspace.acts import Act
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.models.messages import Image
from mewcode_steps.models.protocol import ToolDefinition

if TYPE_CHECKING:
    from mewcode_steps.agent.agent import Agent


class ToolError(Exception):
    """A failure that the model reads as the call's result. Say what to do instead."""


class ToolArguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


@dataclass(frozen=True)
class ToolOutput:
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    state: Mapping[str, Any] = field(default_factory=dict)
    """JSON values to merge into the conversation's state. Journaled with the result."""


@dataclass(frozen=True)
class Access:
    """What a call would touch, for permissions to judge. Paths are absolute."""

    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    command: str | None = None
    outlasts_run: bool = False
    """It sets up or removes later work, which no mode approves by itself."""
    subject: str = ""
    """What a rule such as `Workflow(review)` is matched against."""
    like_an_edit: bool = False
    """It names no path, but does no more than editing the workspace could, so acceptEdits allows it."""
    directory: Path | None = None
    """Where `command` starts, if not in the agent's directory."""
    unsandboxed: bool = False
    """`command` is to run outside the sandbox."""
    server: tuple[str, int] | None = None
    """The host and port that it sends a request to."""


@dataclass(frozen=True)
class Preview:
    """What a call would change, for a tool whose arguments do not show that."""

    summary: str = ""
    diff: str = ""
    """Empty if the call will change nothing."""
    needs_person: str = ""
    """Why no mode, rule or earlier answer can approve it."""


@dataclass(frozen=True)
class ToolContext:
    directory: Path
    """Where relative paths start and commands run."""
    root: Path
    """The top of the workspace: `directory` or a folder above it."""
    scratch: Path
    """The run's temporary folder."""
    state: Mapping[str, Any]
    secrets: Secrets
    processes: Processes
    intend: Callable[[dict[str, Any]], Awaitable[None]]
    """Puts on disk what is about to change; `Tool.recover` receives it after a crash."""
    note_edit: Callable[[Path, bytes | None], None]
    """Call before changing a file, with its present content, or None if it does not exist."""
    may_read: Callable[[Path], bool]
    """For tools that walk folders: false for a file that the agent must not see."""
    progress: Callable[[str], None]
    """Live output for whoever is watching."""
    sandbox: Sandbox | None = None
    """A tool that reports an `Access.command` must run it here, since permissions count on that."""
    phase: Context | None = None
    key: str = ""
    """The call's place in the journal, for built-in tools that act on the run itself."""
    agent: "Agent | None" = None

    @property
    def caller(self) -> "Agent":
        """The agent that made the call, for tools that belong to one of its features."""
        if self.agent is None:
            raise ToolError("This tool works only inside an agent.")
        return self.agent


# What models bring from other agents' tools.
REMARKS = ("description", "explanation", "reason", "justification")
_OTHER_NAMES = {
    other: names
    for names, others in {
        (
            "file_path",
            "path",
        ): "path file_path filePath file filename target_file absolute_path directory dir_path",
        ("content",): "contents file_text",
        ("old_string",): "old_str oldString old_text oldText",
        ("new_string",): "new_str newString new_text newText",
        ("replace_all",): "replaceAll",
        ("command",): "cmd",
        ("pattern",): "regex glob_pattern query",
        ("glob",): "include",
        ("offset",): "start_line",
    }.items()
    for other in others.split()
}
ArgumentsT = TypeVar("ArgumentsT", bound=ToolArguments)


class Tool(ABC, Generic[ArgumentsT]):
    name: str
    description: str
    arguments: type[ArgumentsT]
    read_only: bool = False
    """Read-only calls run concurrently, pass in plan mode, and run again after a crash."""
    general_only: ClassVar[bool] = False
    """Offered to `agent` phases, and to those that work on code only if their `tools` names it."""
    deferred: ClassVar[bool] = False
    """Left out of requests unless the phase's `tools` names it. The model finds it with ToolSearch."""
    needs_setting: ClassVar[str] = ""
    """A setting without which the tool is unavailable, even to a phase that names it."""
    changes_files: ClassVar[bool] = True
    """False for one that is not `read_only`, but only waits, or starts work that declares its own acts."""
    delivers_output: ClassVar[bool] = False
    """It takes the phase's `output`, in place of the final reply."""
    previews: ClassVar[bool] = False
    """The permission gate asks `preview` about each call that it does not deny outright."""

    def is_enabled(self, settings: Settings) -> bool:
        return not self.needs_setting or bool(getattr(settings, self.needs_setting, False))

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        """Whether a phase that does not list its `tools` gets this one."""
        if self.general_only and (options.read_only or options.must_write):
            return False
        return self.read_only or not options.read_only

    def definition(self) -> ToolDefinition:
        schema = self.arguments.model_json_schema()
        schema.pop("title", None)
        for parameter in schema["properties"].values():
            parameter.pop("title", None)
        return ToolDefinition(self.name, self.description, schema)

    def manual(self) -> str:
        """The definition as text, for a model whose requests do not declare the tool."""
        definition = self.definition()
        schema = json.dumps(definition.parameters, ensure_ascii=False, separators=(",", ":"))
        return f"## {self.name}\n{definition.description}\nArguments: {schema}"

    def parse(self, text: str) -> ArgumentsT:
        """Raises `ToolError` for arguments that the tool does not accept."""
        try:
            return self.arguments.model_validate_json(text.strip() or "{}")
        except ValidationError as error:
            faults = error.errors()
        with suppress(ValueError, RecursionError):
            if isinstance(given := json.loads(text), dict):
                try:
                    return self.arguments.model_validate_json(json.dumps(self.mended(given)))
                except ValidationError as error:
                    faults = error.errors()
        raise self.wrong_arguments([(each["loc"], each["msg"]) for each in faults])

    def mended(self, given: dict[str, Any]) -> dict[str, Any]:
        """Arguments that were refused, read as they were plainly meant."""
        fields, mended = self.arguments.model_fields, {}
        for key, value in given.items():
            meant = (name for name in _OTHER_NAMES.get(key, ()) if name in fields and name not in given)
            name = key if key in fields else next(meant, key)
            is_idle = not fields[name].is_required() if name in fields else True
            if not ((value is None and is_idle) or (name in REMARKS and name not in fields)):
                mended[name if name not in mended else key] = value
        return mended

    def wrong_arguments(self, faults: Sequence[tuple[Sequence[object], str]]) -> ToolError:
        listed = "; ".join(f"{'.'.join(map(str, at)) or 'arguments'}: {why}" for at, why in faults[:10])
        # The model may have guessed, without having looked the tool up.
        manual = f"\n\n{self.manual()}" if self.deferred else ""
        return ToolError(f"{self.name} was not run. Correct its arguments: {listed}{manual}")

    def directory(self, arguments: ArgumentsT, agent: "Agent") -> Path:
        """Where the call's relative paths start."""
        return agent.directory

    def access(self, arguments: ArgumentsT, directory: Path) -> Access:
        return Access()

    async def act(self, arguments: ArgumentsT, context: ToolContext) -> Act | None:
        """What the call can change in the workspace. A change beyond it is taken for a person's."""
        return Act() if self.changes_files and not self.read_only else None

    def describe(self, arguments: ArgumentsT) -> str:
        """The call's subject, for progress lines: a path, a pattern, a command."""
        return next((value for _, value in arguments if isinstance(value, str)), "")

    async def diff(self, arguments: ArgumentsT, context: ToolContext) -> str:
        """Of the file that the call would change, for whoever approves it. May raise `ToolError`."""
        return ""

    async def preview(self, arguments: ArgumentsT, context: ToolContext) -> Preview:
        """Comes again on resume, and must then say the same. A `ToolError` ends the call unasked."""
        raise NotImplementedError

    @abstractmethod
    async def run(self, arguments: ArgumentsT, context: ToolContext) -> ToolOutput: ...

    async def recover(
        self, arguments: ArgumentsT, context: ToolContext, intent: Mapping[str, Any]
    ) -> ToolOutput:
        """Answers a call that was cut off. `intent` is the last one given to `intend`, else empty."""
        return ToolOutput(INTERRUPTED, is_error=True)


INTERRUPTED = (
    "This call was interrupted and its effects are unknown: it may have done all, part or none of "
    "its work. It was not repeated. Check the current state before you run it again."
)
