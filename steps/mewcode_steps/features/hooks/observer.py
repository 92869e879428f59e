"""The events of runs and phases. Without hooks, nothing further is imported."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mewcode.engine.observers import Observer
from mewcode.engine.records import ATTEMPT
from mewcode.engine.run import Can
from mewcode.journal.keys import is_within, join
from mewcode.journal.records import END, PHASE, START, UNWOUND
from mewcode.journal.store import Kind
from mewcode_steps.agent.records import CONVERSATION
from mewcode_steps.features.hooks.keys import HOOK_STRETCH, ROOT
from mewcode_steps.features.hooks.settings import HookKeys

if TYPE_CHECKING:
    from mewcode.engine.context import Context
    from mewcode.engine.workflows import Ending
    from mewcode.spec.phase import Phase
    from mewcode_steps.features.hooks.runner import Hooks


def hooks_of(context: "Context") -> "Hooks | None":
    """None inside a hook's own sub-agent, and where the host fires none."""
    run = context.run
    is_muted = not run.host.can & (Can.GUARD | Can.HOOK)
    # Once made they stay: the last hook may be removed while one is still at work in the background.
    made = run.shared("hooks", list["Hooks"])
    if not (made or HookKeys.of(run.config.settings).hooks) or is_within(context.key, ROOT) or is_muted:
        return None
    if not made:
        from mewcode_steps.features.hooks.runner import Hooks

        made.append(Hooks(run))
    return made[0]


def number_of(context: "Context", *kinds: Kind[Any], key: str | None = None) -> int:
    """Of the newest record of `kinds` at `key`, which defaults to the context's. 0 if there is none."""
    records = (context.journal.get(kind, context.key if key is None else key) for kind in kinds)
    return max((record.seq for record in records if record), default=0)


class RunHooks(Observer):
    async def run_started(self, context: "Context", *, resumed: bool) -> None:
        if not (hooks := hooks_of(context)):
            return
        hooks.report_interrupted()
        # An ending that was cut short is the same ending when the run is resumed.
        end = context.journal.get(END, "")
        if end and end.data["status"] != "interrupted":
            HOOK_STRETCH.write(context.journal, ROOT, {"after": end.seq})
        await hooks.fire("run_start", context.run.id, context, message=context.definition.name)

    async def phase_started(self, phase: "Phase", context: "Context") -> None:
        if hooks := hooks_of(context):
            await hooks.fire("phase_start", number_of(context, START), context, message=phase.kind)

    async def phase_ended(self, phase: "Phase", context: "Context", result: Mapping[str, Any]) -> None:
        if not (hooks := hooks_of(context)):
            return
        status, error = result["status"], result["error"]
        facts = {"status": status, "error": error["message"] if error else ""}
        for key in [key for key in hooks.sessions if is_within(key, context.key)]:
            conversation, occasion = hooks.sessions.pop(key)
            if not conversation.data["name"]:
                await hooks.fire("session_end", join(occasion, status), context, **facts)
        # A phase that could not start has no record yet.
        attempt = number_of(context, START, ATTEMPT) or join(_outer_attempt(context), context.key)
        if status == "failed" and hooks.wants("error") and not _began_below(context, error["kind"]):
            await hooks.fire("error", attempt, context, **facts, message=facts["error"])
        await hooks.fire("phase_end", join(attempt, status), context, **facts, message=result.get("text", ""))

    async def run_ended(self, context: "Context", ending: "Ending") -> None:
        if not (hooks := hooks_of(context)):
            return
        stretch = context.journal.get(HOOK_STRETCH, ROOT)
        occasion = join(context.run.id, stretch.data["after"] if stretch else 0, ending.status)
        facts: dict[str, Any] = {"status": ending.status, "error": (ending.error or {}).get("message", "")}
        if ending.status not in ("waiting", "paused") and hooks.wants("session_end"):
            last = {each.data["name"]: each for each in context.journal.under("", CONVERSATION)}
            for record in (each for name, each in last.items() if name):
                await hooks.fire(
                    "session_end", join(occasion, record.seq), context, **facts, phase=record.key
                )
        await hooks.fire("run_end", occasion, context, **facts, message=ending.message or ending.last_text)
        await hooks.finish()


def _outer_attempt(context: "Context") -> int:
    steps = context.key.split("/")
    outer = (number_of(context, START, ATTEMPT, key=join(*steps[:n])) for n in range(1, len(steps)))
    return max(number_of(context, HOOK_STRETCH, key=ROOT), *outer, 0)


def _began_below(context: "Context", kind: str) -> bool:
    journal = context.journal
    fatal = [record for record in journal.under(context.key, PHASE) if "on_resume" in record.data]
    return any(
        record.key != context.key and (record.data["result"]["error"] or {}).get("kind") == kind
        for record in (*fatal, *journal.under(context.key, UNWOUND))
    )
