"""Turns what `model` says into the models to try, in order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mewcode.base.errors import UsageError
from mewcode.config.settings import Settings
from mewcode.config.variables import expand
from mewcode_steps.models.protocol import Model
from mewcode_steps.models.providers.catalog import ALIASES, SCHEME, default_name
from mewcode_steps.models.providers.known_models import usual_model
from mewcode_steps.models.providers.remote import RemoteModel
from mewcode_steps.models.routing.route import Candidate

Choice = str | Sequence[str] | None
"""A name, names with commas between them, or a list of either."""

MAX_MODELS = 16


def names_in(choice: Choice, settings: Settings) -> tuple[str, ...]:
    """A provider's name is never split, and neither is what follows a plugin's `SCHEME:`."""
    configured = {provider.name for provider in settings.providers}
    names = []
    for text in choice if isinstance(choice, list | tuple) else [] if choice is None else [choice]:
        if not isinstance(text, str):
            raise UsageError(f"`model` is {text!r}, which is not text. Give a name, or a list of names.")
        while text := text.strip():
            name, _, text = (
                (text, "", "") if text in configured or SCHEME.match(text) else text.partition(",")
            )
            names += [name.strip()] if name.strip() else []
            if len(names) > MAX_MODELS:
                raise UsageError(f"A fallback list may name {MAX_MODELS} models. Leave out the rest.")
    return tuple(names)


@dataclass(frozen=True)
class Lineups:
    settings: Settings
    open: Callable[[str], Model]
    warn: Callable[[str], None]
    default: tuple[str, ...] = ()
    """The run's own default, which comes before that of the settings."""

    def of(self, own: Choice, wish: Choice = None) -> tuple[Candidate, ...]:
        """`own` is the phase's choice. An alias in `wish` refers to each of its models in turn."""
        found: list[Candidate] = []
        for name in names_in(wish, self.settings):
            if name in ALIASES:
                found += [each for base in self._own(own) for each in self._aliased(name, base)]
            else:
                found.append(self._named(name))
        unique: dict[tuple[str, str], Candidate] = {}
        for each in found or self._own(own):
            key = (each.provider, each.model.info.identity if _is_remote(each) else each.name)
            first = unique.setdefault(key, each)
            unique[key] = replace(first, optional=first.optional and each.optional)
        return tuple(unique.values())

    def _own(self, choice: Choice) -> list[Candidate]:
        """An alias refers to the last model named before it, or else to the default one."""
        configured = {provider.name for provider in self.settings.providers}
        found: list[Candidate] = []
        base = None
        for name in names_in(choice, self.settings) or self.default or (default_name(self.settings),):
            if name in ALIASES and name not in configured:
                found += self._aliased(name, base or self._named(self._default_name()))
            else:
                found.append(base := self._named(name))
        return found

    def _default_name(self) -> str:
        return next((name for name in self.default if name not in ALIASES), "") or default_name(self.settings)

    def _named(self, name: str) -> Candidate:
        model = self.open(name)
        if not isinstance(model, RemoteModel):
            return Candidate(name, model, name, None)
        provider = model.endpoint.provider
        settings = next((each for each in reversed(self.settings.providers) if each.name == provider), None)
        return Candidate(name, model, provider, settings)

    def _aliased(self, alias: str, base: Candidate) -> list[Candidate]:
        try:
            chosen = self._configured(alias, base) or self._usual(alias, base)
        except UsageError as error:
            self.warn(f"'{base.name}' stands in for its `{alias}` model, which cannot be used: {error}")
            chosen = None
        return [replace(chosen, optional=True), base] if chosen else [base]

    def _configured(self, alias: str, base: Candidate) -> Candidate | None:
        written = getattr(base.settings, alias, None) or ""
        if not (name := expand(written, f"provider '{base.provider}'").strip()):
            return None
        is_provider = any(provider.name == name for provider in self.settings.providers)
        return self._named(name if is_provider else f"{base.provider}/{name}")

    def _usual(self, alias: str, base: Candidate) -> Candidate | None:
        if not (isinstance(base.model, RemoteModel) and base.model.endpoint.is_vendor):
            return None
        if not (model := usual_model(base.model.endpoint.api, alias)):
            return None
        usual = self._named(f"{base.provider}/{model}")
        if (own := base.model.info.price) and (other := usual.model.info.price):
            # The model at hand may already be the cheaper one, or the stronger.
            dearer = other.base.output - own.base.output
            if dearer > 0 if alias == "fast" else dearer < 0:
                return None
        return usual


def _is_remote(candidate: Candidate) -> bool:
    return isinstance(candidate.model, RemoteModel)
