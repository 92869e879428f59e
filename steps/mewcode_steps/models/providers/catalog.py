"""Turns the name of a model into a `Model`, without importing an SDK or calling a server."""

import re
from pathlib import Path

from mewcode.base import plugins
from mewcode.base.errors import UsageError, suggest
from mewcode.config.settings import ProviderSettings, Settings
from mewcode_steps.models.protocol import Model
from mewcode_steps.models.providers.endpoint import VENDORS, ollama_url, variable
from mewcode_steps.models.providers.known_models import SHORT_NAMES
from mewcode_steps.models.providers.remote import RemoteModel

PLUGIN_GROUP = "mewcode.providers"
NO_MODEL = "No model is set up."
ALIASES = ("fast", "strong")
# A slash before the colon makes it part of a model id, as in ollama/qwen3:8b.
SCHEME = re.compile(r"([\w.-]+):(.*)", re.DOTALL)


def open_model(name: str | None, settings: Settings, directory: Path) -> Model:
    """`None` is the default model. `directory` is where a plugin looks for relative paths."""
    name = default_name(settings) if name is None else name.strip()
    configured = {provider.name: provider for provider in settings.providers}
    if provider := configured.get(name) or _by_model_id(_in_full(name, settings), configured):
        return RemoteModel(provider)
    scheme = SCHEME.fullmatch(name)
    if scheme and scheme[1] in plugins.names(PLUGIN_GROUP):
        model: Model = plugins.load(PLUGIN_GROUP, scheme[1])(scheme[2], directory)
        return model
    raise UsageError(f"There is no model '{name}'. {_advice(name, configured)}")


def default_name(settings: Settings) -> str:
    if settings.providers:
        return settings.providers[0].name
    for name, vendor in VENDORS.items():
        if variable(vendor.key_variable):
            return f"{name}/{vendor.default_model}"
    raise UsageError(
        f"{NO_MODEL} Run `export ANTHROPIC_API_KEY=...` or `export OPENAI_API_KEY=...`, "
        "pass `--model ollama/ID` for a local one, or list `providers:` in .mewcode/config.yaml."
    )


def _in_full(name: str, settings: Settings) -> str:
    """A short name goes by a provider that is configured for its vendor, whose key it needs."""
    if name not in SHORT_NAMES:
        return name
    vendor, _, model = SHORT_NAMES[name].partition("/")
    own = (each.name for each in settings.providers if each.protocol == vendor and not each.base_url)
    return f"{next(own, vendor)}/{model}"


def _by_model_id(name: str, configured: dict[str, ProviderSettings]) -> ProviderSettings | None:
    owner, _, model = name.partition("/")
    if not model:
        return None
    if provider := configured.get(owner):
        if provider.model == model:
            return provider
        # The server and the key carry over; what describes the provider's own model does not.
        unknown = dict.fromkeys(("price", "context_window", "max_output_tokens"))
        return provider.model_copy(update={"model": model, **unknown})
    named = {"name": owner, "model": model}
    if owner in VENDORS:
        return ProviderSettings.model_validate(named | {"protocol": owner})
    if owner == "ollama":
        return ProviderSettings.model_validate(named | {"protocol": "openai", "base_url": ollama_url()})
    return None


def _advice(name: str, configured: dict[str, ProviderSettings]) -> str:
    for provider in configured.values():
        if provider.model == name:
            return f"Did you mean '{provider.name}', the provider that serves it?"
    for pattern, vendor in ((r"claude-", "anthropic"), (r"gpt-\d|o\d", "openai")):
        if re.match(pattern, name):
            return f"Did you mean '{vendor}/{name}'?"

    forms = {f"{owner}/": "ID" for owner in (*VENDORS, "ollama")}
    forms |= {f"{scheme}:": "..." for scheme in plugins.names(PLUGIN_GROUP)}
    head, *tail = re.split(r"[/:]", name, maxsplit=1)
    by_head = {form[:-1]: form + ("".join(tail) or rest) for form, rest in forms.items()}
    by_head |= {provider: provider for provider in (*configured, *ALIASES, *SHORT_NAMES)}
    close = suggest(head, by_head)
    for candidate, whole in by_head.items():
        if f"'{candidate}'" in close:
            return f"Did you mean '{whole}'?"
    return f"Choose from: {', '.join([*configured, *(form + rest for form, rest in forms.items())])}."
