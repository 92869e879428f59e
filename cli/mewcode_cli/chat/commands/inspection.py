"""`/trace` and `/hooks`."""

from typing import TYPE_CHECKING

from mewcode.base.errors import UsageError, suggest
from mewcode.base.text import text_or_json
from mewcode.journal.keys import join
from mewcode.journal.records import RESULT
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.actions import Words
from mewcode_cli.chat.commands.output import short, show_table
from mewcode_cli.chat.commands.registry import Command, always
from mewcode_steps.features.hooks.settings import HookKeys

if TYPE_CHECKING:
    from mewcode_steps.features.hooks.settings import Hook

TRACE_FORMS = (("list", "Show each reply, check and command"), ("NUMBER", "Open a call, such as 3.2"))


def commands(chat: Chat) -> list[Command]:
    return [
        Command(
            "trace",
            "Show model and tool calls, with time and cost",
            _trace,
            "[list|NUMBER]",
            only_reads=always,
            complete=lambda chat, typed: TRACE_FORMS[:1],
            details=TRACE_FORMS,
        ),
        Command("hooks", "Show the hooks in force", _hooks, "[ID]", only_reads=always, complete=_hook_ids),
    ]


async def _trace(chat: Chat, arguments: str) -> None:
    from mewcode_cli.chat.commands.trace import show_trace

    show_trace(chat, arguments.lower())


async def _hooks(chat: Chat, name: str) -> None:
    config = chat.run.config
    hooks = HookKeys.of(config.settings).hooks
    ids = [hook.id for hook in hooks]
    if name in ids:
        hook = hooks[ids.index(name)]
        rows = [(key, text_or_json(value)) for key, value in hook.model_dump().items() if key != "id"]
        rows += [("from", config.source(("hooks", ids.index(name), "id"))), ("fired", _fired(chat, hook))]
        show_table(chat, ("Hook", name), rows)
    elif name not in ("", "list"):
        raise UsageError(f"There is no hook '{name}'. {suggest(name, ids)}".strip())
    elif hooks:
        listed = [(each.id, _occasion(each), _deed(chat, each), _fired(chat, each)) for each in hooks]
        show_table(chat, ("Hook", "When", "Does", "Fired"), listed)
    else:
        chat.say("No hooks are in force. Add them to `hooks` in the configuration.", "info")
    if config.notice:
        chat.say(config.notice, "warning")


def _occasion(hook: "Hook") -> str:
    return " ".join(
        filter(None, (hook.event, ", ".join(hook.tool_name), "(if ...)" if hook.condition else ""))
    )


def _deed(chat: Chat, hook: "Hook") -> str:
    return short(chat, f"{hook.action_type}: {hook.command or hook.url or hook.prompt}", 60)


def _fired(chat: Chat, hook: "Hook") -> str:
    from mewcode_steps.features.hooks.keys import ROOT

    values = (record.data["value"] for record in chat.run.journal.under(join(ROOT, hook.id), RESULT))
    outcomes = [each["ok"] for each in values if isinstance(each, dict) and each.keys() == {"ok", "text"}]
    failed = outcomes.count(False)
    return f"{len(outcomes)}" + (f", {failed} failed" if failed else "")


def _hook_ids(chat: Chat, typed: str) -> Words:
    return (
        [(each.id, each.event) for each in HookKeys.of(chat.run.config.settings).hooks]
        if chat.is_open
        else []
    )
