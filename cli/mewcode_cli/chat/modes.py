"""The chat's permission mode. It is an option of the run, so it holds at once and across resume."""

from mewcode.base.errors import UsageError
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.partner import partner_phase
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.permissions import Mode

MODES: dict[Mode, str] = {
    "default": "Asks before edits, and before commands that could change something",
    "acceptEdits": "Edits the workspace without asking",
    "plan": "Only reads",
    "bypass": "Runs what no deny rule or guard forbids, without asking",
}


def current_mode(chat: Chat) -> Mode:
    phase, run = partner_phase(chat) or AgentOptions.model_construct(), chat.run
    return phase.permission_mode(phase.permissions.mode, run.options, run.config.settings)


def is_fixed_to_plan(options: AgentOptions) -> bool:
    return options.read_only or options.permissions.mode == "plan"


def began_with_bypass(chat: Chat) -> bool:
    return bool(chat.run.options.get("first_mode", current_mode(chat)) == "bypass")


def mode_after_plan(chat: Chat) -> Mode:
    mode: Mode = chat.run.options.get("mode_after_plan", "default")
    return mode


def set_mode(chat: Chat, mode: Mode, *, after_plan: Mode | None = None) -> None:
    """Plan mode later returns to the mode that it was entered from, unless `after_plan` names another."""
    now, phase = current_mode(chat), partner_phase(chat)
    if mode == now:
        return
    if phase and is_fixed_to_plan(phase):
        raise UsageError(f"The workflow lets '{phase.id}' only read. Change that phase to use another mode.")
    chat.run.change_options(
        permission_mode=mode,
        first_mode=chat.run.options.get("first_mode", now),
        mode_after_plan=(after_plan or now) if mode == "plan" else "default",
    )


def warn_of_bypass(chat: Chat) -> None:
    if chat.run.options.get("permission_mode") == "bypass":
        remedy = "/permission default" if chat.frontend.is_attended else "--permission-mode default"
        chat.say(f"This chat still bypasses permissions. To end that: {remedy}", "warning")


def warn_of_no_sandbox(chat: Chat) -> None:
    if chat.run.options.get("sandbox") == "off":
        chat.say("This chat's sandbox is still off. To end that: /sandbox auto, or --sandbox auto", "warning")


def cycle_mode(chat: Chat) -> None:
    if not chat.is_open:
        return
    order = list(MODES)
    following = order[(order.index(current_mode(chat)) + 1) % len(order)]
    if following == "bypass" and not began_with_bypass(chat):
        following = "default"
    try:
        # The way to plan mode leads through acceptEdits, which the person has not thereby chosen.
        set_mode(chat, following, after_plan="default")
    except UsageError as error:
        chat.warn_once(str(error))
