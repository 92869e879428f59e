"""The tools with which a skill's writer looks into the failed runs."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from pydantic import Field

from mewcode.base.errors import suggest
from mewcode.config.rules import Rule
from mewcode.engine.authorship import OPENED
from mewcode.journal.history import History
from mewcode.journal.records import DEFINITION, PHASE, RESULT
from mewcode.process.git import GitError
from mewcode.spec.loader import restore_definition
from mewcode.spec.phase import walk_deep
from mewcode.workspace.snapshots import SnapshotStore
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.tool import Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.agent.transcript import TurnStep
from mewcode_steps.evolution.cycle import Cycle
from mewcode_steps.evolution.traces import shorten
from mewcode_steps.permissions.rules import configured_rules, named_rules
from mewcode_steps.permissions.unreadable import unreadable

PAGE = 20_000
MAX_ENTRY = 6000


class ReadRunArguments(ToolArguments):
    run: str
    offset: int = Field(default=0, ge=0, description="In characters.")


class ReadSnapshotArguments(ReadRunArguments):
    path: str = Field(default="", description="A file or folder, from the repository's root.")


ArgumentsT = TypeVar("ArgumentsT", bound=ReadRunArguments)


class _RunTool(Tool[ArgumentsT]):
    read_only = True

    def __init__(self, cycle: Cycle, runs: Sequence[str]) -> None:
        self._cycle, self._runs = cycle, runs

    async def run(self, arguments: ArgumentsT, context: ToolContext) -> ToolOutput:
        if arguments.run not in self._runs:
            raise ToolError(f"That is not a run of this pattern. {suggest(arguments.run, self._runs)}")
        history = await History.load(self._cycle.store, arguments.run.partition(":")[0])
        # Before it is cut, which could leave half a secret.
        text = context.secrets.redact_text(await self.read(history, arguments, context))
        end = arguments.offset + PAGE
        more = f"\n[{len(text) - end:,} more characters, from offset {end}]" if len(text) > end else ""
        return ToolOutput(text[arguments.offset : end] + more or "[Nothing]")

    async def read(self, history: History, arguments: ArgumentsT, context: ToolContext) -> str:
        raise NotImplementedError


class ReadRun(_RunTool[ReadRunArguments]):
    name = "ReadRun"
    description = (
        "Read a run's transcript: what its agents were told, their calls and results, and its checks."
    )
    arguments = ReadRunArguments

    async def read(self, history: History, arguments: ReadRunArguments, context: ToolContext) -> str:
        entries = _entries(history, arguments.run.partition(":")[2])
        return "\n\n".join(shorten(each, MAX_ENTRY) for each in entries)


def _entries(history: History, key: str) -> Iterator[str]:
    for record in history.under(key):
        if "~" in record.key:
            continue
        if step := TurnStep.read(record):
            calls = [f"{call.name} {call.arguments}" for call in step.tool_calls.values()]
            yield "\n".join([f"[{record.key}]", *step.texts, *calls])
        elif PHASE.holds(record) and record.data["kind"] in ("run", "check"):
            result = record.data["result"]
            printed = filter(None, map(result.get, ("text", "stderr")))
            yield "\n".join([f"[{record.key}: {result['status']}]", *printed])


class ReadSnapshot(_RunTool[ReadSnapshotArguments]):
    name = "ReadSnapshot"
    description = "Read a file, or list a folder, as it was when a run began."
    arguments = ReadSnapshotArguments

    async def read(self, history: History, arguments: ReadSnapshotArguments, context: ToolContext) -> str:
        opened, root = history.get(RESULT, OPENED), context.root.resolve()
        store: SnapshotStore | None = context.caller.context.workspace.store
        if not (store and opened and (base := opened.data["value"]["base"])):
            raise ToolError("This run has no snapshot.")
        path = "/".join(part for part in arguments.path.split("/") if part not in ("", "."))
        is_denied = unreadable(
            [*configured_rules(self._cycle.run.config, "deny"), *_own_deny_rules(history)], root
        )
        if is_denied and is_denied(str(root / path)):
            raise ToolError("A deny rule forbids reading that.")
        try:
            content = await store.git.run("show", f"{base[0]}:{path}")
        except GitError:
            raise ToolError(f"The snapshot has no '{path}'. List its folder to see what is there.") from None
        return "[Not text]" if b"\0" in content else content.decode(errors="replace")


def _own_deny_rules(history: History) -> Iterator[Rule]:
    """What the workflow kept from any of its agents is kept from the writer."""
    workflow = restore_definition(history.need(DEFINITION).data).workflow
    for phase in walk_deep([*workflow.phases, *workflow.finally_]):
        if isinstance(phase, AgentOptions):
            yield from named_rules(phase.permissions.deny, "the workflow")
