"""/model."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from mewcode.budget.limits import Budget
from mewcode.config.settings import Settings
from mewcode.engine.preflight import Preflight
from mewcode.errors import UsageError
from mewcode.units import format_tokens
from mewcode_cli.chat.frontend import Dialog, Option
from mewcode_cli.chat.partner import partner_phase
from mewcode_cli.chat.providers import remember_provider
from mewcode_cli.chat.status import status_of
from mewcode_steps.agent.models.endpoint import VENDORS, variable
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.routing.choosing import check_models

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat

_ALIASES = [
    Option("fast", "fast", "The default provider's quick, cheap model"),
    Option("strong", "strong", "The default provider's most capable model"),
]


def _providers(settings: Settings) -> list[Option]:
    """The configured providers, and the vendors whose key is in the environment."""
    options = [Option(each.name, each.name, each.model) for each in settings.providers]
    for name, vendor in VENDORS.items():
        if variable(vendor.key_variable) and all(each.name != name for each in settings.providers):
            model = f"{name}/{vendor.default_model}"
            options.append(Option(model, model, f"With {vendor.key_variable}"))
    return options


def _offered(chat: "Chat") -> list[Option]:
    options = _providers(chat.run.config.settings)
    names = {each.value for each in options}
    return options + [each for each in _ALIASES if options and each.value not in names]


def complete_model(chat: "Chat", typed: str) -> Iterable[tuple[str, str]]:
    return [(each.value, each.detail) for each in _offered(chat)] if chat.is_open else ()


async def model(chat: "Chat", name: str) -> None:
    run, phase = chat.run, partner_phase(chat)
    # `--model` replaces every phase's model, and so does a change of it.
    option = "model" if run.options.get("model") else "default_model"
    if phase and phase.model and option != "model":
        raise UsageError(f"The workflow gives '{phase.id}' its own `model`. Change or remove it there.")
    if not (name := name or await _pick(chat)):
        chat.say(f"The model is {status_of(chat).model}. /model NAME changes it.", "info")
        return
    if not name.strip(", "):
        raise UsageError("Name a model, as in /model ollama/ID.")
    budgets = [account.budget for account in chat.context.accounts]
    budgets += [phase.budget] if phase and isinstance(phase.budget, Budget) else []
    preflight = Preflight(run.config, chat.directory, {"model": name}, {}, tuple(budgets))
    check_models(AgentOptions.model_construct(), preflight)
    run.change_options(**{option: name})
    if any(each.name == name for each in run.config.settings.providers):
        await remember_provider(chat.store, name)
    status = status_of(chat)
    window = f", with a window of {format_tokens(status.context_window)} tokens" * bool(status.model)
    chat.say(f"The model is now {status.model or name}{window}.", "info")
    if status.context_used > status.context_window > 0:
        chat.say("The conversation is longer than that, so the next message compacts it.", "warning")


async def _pick(chat: "Chat") -> str:
    forms, offered = "Such as anthropic/ID, openai/ID or ollama/ID", _offered(chat)
    title = f"Which model? It is now {status_of(chat).model}."
    if offered:
        dialog = Dialog("pick", title, [*offered, Option("", "Another", forms, takes_note=True)])
    else:
        dialog = Dialog("question", f"{title} Type a name. {forms}.")
    choice = await chat.decide(dialog)
    return (choice.value or choice.note).strip() if choice else ""
