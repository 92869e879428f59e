"""/plan and /do."""

from collections.abc import Iterator

from mewcode.base.errors import UsageError
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.registry import Command
from mewcode_cli.chat.features.plan_mode import chosen_plans
from mewcode_cli.chat.modes import current_mode, mode_after_plan, set_mode
from mewcode_cli.chat.plans import latest_plan


def commands(chat: Chat) -> Iterator[Command]:
    yield Command("plan", "Plan before anything is changed, or show the plan", _plan, "[TEXT]")
    yield Command("do", "Leave plan mode and carry out the latest plan", _do, "[TEXT]")


async def _plan(chat: Chat, text: str) -> str | None:
    if current_mode(chat) != "plan":
        set_mode(chat, "plan")
        chat.say("Plan mode: the agent only reads until you approve a plan or type /do.", "info")
    elif not text and (plan := latest_plan(chat.run)):
        chat.say(plan.text, "markdown")
        chat.say(f"You can edit it in {plan.file}. /do carries it out.", "info")
    elif not text:
        chat.say("Plan mode is on, and there is no plan yet. Say what to plan.", "info")
    return text or None


async def _do(chat: Chat, text: str) -> str:
    if (plan := latest_plan(chat.run)) is None:
        raise UsageError("There is no plan yet. Make one with /plan TEXT.")
    if current_mode(chat) == "plan":
        set_mode(chat, mode_after_plan(chat))
    chosen_plans(chat.run).append(plan.text)
    chat.say(f"Carrying out the plan in {current_mode(chat)} mode.", "info")
    return f"Carry out this plan.\n\n<plan>\n{plan.text}\n</plan>\n\n{text}".strip()
