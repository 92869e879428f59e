"""What the tools that change something share: propose, have it approved, write it exactly once."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mewcode.base.errors import MewError
from mewcode.config.settings import Settings
from mewcode.engine.records import ANSWER
from mewcode.engine.run import Can
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.tool import ArgumentsT, Preview, Tool, ToolContext, ToolError, ToolOutput
from mewcode_steps.features.harness.change import APPLIED, PROPOSAL, Proposed
from mewcode_steps.features.harness.settings import HarnessKeys

if TYPE_CHECKING:
    from mewcode_steps.features.harness.change import SettingsChange

MAX_DIFF_CHARACTERS = 20_000
_RECALLED = "It holds from the next prompt on."


class ChangeOrigin(NamedTuple):
    """What must be the same when a change is worked out again, maybe days after it was proposed."""

    id: str
    run_id: str
    date: str


def directory_of(context: ToolContext) -> Path:
    """Where the run reads its settings, also from a worktree."""
    return Path(context.caller.context.run.header["directory"])


class HarnessTool(Tool[ArgumentsT]):
    deferred = True
    general_only = True
    needs_setting = "allow_self_modification"

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        return self.is_enabled(settings) and super().is_offered(options, settings)


class ChangingTool(HarnessTool[ArgumentsT]):
    previews = True

    @abstractmethod
    def plan(self, arguments: ArgumentsT, context: ToolContext, origin: ChangeOrigin) -> "SettingsChange":
        """From the files as they are now. Writes nothing, and raises `MewError`."""

    async def preview(self, arguments: ArgumentsT, context: ToolContext) -> Preview:
        journal = context.caller.context.journal
        # An answer that comes after a resume is about the diff that was shown then.
        record = journal.get(PROPOSAL, context.key) or PROPOSAL.write(
            journal, context.key, self._proposal(arguments, context)
        )
        found = record.data
        reason = found.get("needs_person") and f"{found['needs_person']}, so only a person can approve it."
        return Preview(found.get("summary", ""), found.get("diff", ""), reason or "")

    def _proposal(self, arguments: ArgumentsT, context: ToolContext) -> Proposed:
        from mewcode.config.writer import settings_lock
        from mewcode_steps.features.harness.change import NothingToChange, digest
        from mewcode_steps.features.harness.writer import new_id
        from mewcode_steps.features.memory.library import today

        origin = ChangeOrigin(new_id(), context.caller.context.run.id, today())
        try:
            with settings_lock():
                change = self._checked(arguments, context, origin)
        except (MewError, OSError) as error:
            is_error = not isinstance(error, NothingToChange)
            return {"reply": ("Error: " if is_error else "") + str(error), "is_error": is_error}
        shown: Proposed = {
            "summary": change.summary,
            "diff": change.diff,
            "needs_person": change.needs_person,
        }
        return shown | {"origin": origin, "hashes": [digest(change.before), digest(change.after)]}

    def _checked(self, arguments: ArgumentsT, context: ToolContext, origin: ChangeOrigin) -> "SettingsChange":
        from mewcode_steps.features.harness.log import Splice
        from mewcode_steps.features.memory.screen import holds_secret

        run = context.caller.context.run
        if not HarnessKeys.of(run.config.settings).allow_self_modification:
            raise MewError("allow_self_modification has been turned off.")
        if Can.LEARN not in run.host.can:
            raise MewError("A test or an evaluation changes no settings or memories.")
        change = self.plan(arguments, context, origin)
        if len(change.diff) > MAX_DIFF_CHARACTERS:
            raise MewError(f"The diff is over {MAX_DIFF_CHARACTERS:,} characters. Make a smaller change.")
        if holds_secret(Splice.between(change.before or "", change.after or "").old, context.secrets):
            raise MewError("What would go holds a credential, which the log cannot keep. Ask a person.")
        return change

    async def run(self, arguments: ArgumentsT, context: ToolContext) -> ToolOutput:
        from mewcode.config.writer import settings_lock
        from mewcode_steps.features.harness.change import NothingToChange
        from mewcode_steps.features.harness.live import take_effect
        from mewcode_steps.features.harness.log import Log
        from mewcode_steps.features.harness.writer import write

        phase, log = context.caller.context, Log()
        proposal = phase.journal.get(PROPOSAL, context.key)
        assert proposal, "the permission gate asks for the preview"
        if "reply" in proposal.data:
            return ToolOutput(proposal.data["reply"], proposal.data["is_error"])
        origin, when = ChangeOrigin(*proposal.data["origin"]), "It is in force."
        with settings_lock():
            log.settle()
            if (entry := log.get(origin.id)) is None:
                try:
                    change = self._checked(arguments, context, origin)
                except NothingToChange as already:
                    return ToolOutput(str(already))
                about = {"run_id": phase.run.id, "phase": phase.key, "tool": self.name}
                approver = _approver(change, proposal.data, context)
                entry = write(change, log, directory_of(context), id=origin.id, approver=approver, **about)
                when = take_effect(phase.run, change.configs) if change.configs else _RECALLED
        if entry.state == "unknown":
            raise ToolError(f"This call was cut short, and {entry.file} has been edited since. Read it.")
        told = f"{entry.summary}: done, in {entry.file}. {when} To undo it: mewcode harness undo {entry.id}"
        if not phase.journal.get(APPLIED, context.key):
            APPLIED.write(phase.journal, context.key, entry.public())
            phase.run.notify(phase.key, "info", told)
        return ToolOutput(f"{told}\n{entry.diff}")

    async def recover(
        self, arguments: ArgumentsT, context: ToolContext, intent: Mapping[str, Any]
    ) -> ToolOutput:
        """The log says whether the change was written."""
        return await self.run(arguments, context)


def _approver(change: "SettingsChange", proposal: Mapping[str, Any], context: ToolContext) -> str | None:
    """Raises `ToolError` unless what was let through covers the change as it is now."""
    from mewcode_steps.features.harness.change import digest

    answer = context.caller.context.journal.get(ANSWER, f"{context.key}/approval")
    if answer is None and not change.needs_person:
        return None
    is_as_shown = proposal["hashes"] == [digest(change.before), digest(change.after)]
    is_as_judged = bool(proposal["needs_person"]) or not change.needs_person
    if answer and answer.data["text"] != "no" and is_as_shown and is_as_judged:
        return str(answer.data["user"])
    raise ToolError(
        f"The settings changed after this was proposed, so nothing was written to {change.file}. "
        "Call the tool again if the change is still wanted."
    )
