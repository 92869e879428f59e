"""Opens the models that an agent asks for."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from mewcode.base.errors import PhaseFailure, UsageError
from mewcode.config.settings import BreakerSettings
from mewcode.engine.context import Context
from mewcode.engine.preflight import Preflight
from mewcode.engine.run import Run
from mewcode.journal.budget import Budget
from mewcode.journal.ledger import unpriced_fault
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.models.protocol import Model
from mewcode_steps.models.providers.catalog import ALIASES, open_model
from mewcode_steps.models.providers.remote import RemoteModel
from mewcode_steps.models.routing.gate import Gate
from mewcode_steps.models.routing.lineup import Choice, Lineups, names_in
from mewcode_steps.models.routing.route import Candidate, Route

OptionsT = TypeVar("OptionsT", bound=AgentOptions)


class _Chosen(list[str]):
    """Models that `--model` does not replace."""


def model_for(options: AgentOptions, context: Context, prefer: Choice = None) -> Route:
    """`prefer` is the wish of a side call, skill or sub-agent, and may be `fast` or `strong`."""
    run = context.run
    try:
        forced = None if isinstance(options.model, _Chosen) else context.option("model")
        own = names_in(forced or options.model, run.config.settings)
        wish = names_in(prefer, run.config.settings)
        default = names_in(run.options.get("default_model"), run.config.settings)
        lineup = run.shared(("lineup", own, wish, default), lambda: _lineups(run, default).of(own, wish))
    except UsageError as error:
        raise PhaseFailure("configuration", str(error), keep_progress=True) from None
    budgets = [account.budget for account in context.accounts]
    candidates = _accountable(lineup, budgets)
    for info in (each.model.info for each in candidates):
        if info.price is None and {"usd", "tokens"} <= {cap for budget in budgets for cap in budget.caps}:
            message = f"The price of {info.name} is unknown, so only the tokens cap limits its spend."
            run.notify("", "warning", message, once=True)
    return Route(candidates, {each.provider: _gate(run, each) for each in candidates}, context)


def usable_model(model: str | None, file: Path, context: Context) -> str | None:
    """A file that was written for another tool may name a model that is not set up here."""
    try:
        if model not in (None, "fast", "strong"):
            model_for(AgentOptions.model_construct(model=model), context, model)
    except PhaseFailure as failure:
        context.run.notify("", "warning", f"{file}: the model '{model}' is ignored. {failure}", once=True)
        return None
    return model


def preferring(options: OptionsT, context: Context, prefer: Choice) -> OptionsT:
    """For an agent with a model of its own, whose side calls and children must stay with that provider."""
    if not prefer:
        return options
    route = model_for(options, context, prefer)
    if all(name in ALIASES for name in names_in(prefer, context.run.config.settings)):
        return options
    names = _Chosen(each.name for each in route.candidates if not each.optional)
    return options.model_copy(update={"model": names})


def check_models(options: AgentOptions, preflight: Preflight, prefer: Choice = None) -> None:
    """Raises `UsageError` unless every model that `model_for` would give can be used."""
    settings, cache = preflight.config.settings, preflight.cache
    faults = []

    def opened(name: str) -> Model:
        if ("model", name) not in cache:
            cache["model", name] = open_model(name, settings, preflight.directory)
        model: Model = cache["model", name]
        return model

    default = names_in(preflight.options.get("default_model"), settings)
    lineups = Lineups(settings, opened, warn=lambda message: None, default=default)
    own = names_in(preflight.options.get("model") or preflight.render(options.model), settings) or default
    wish = names_in(prefer, settings)
    # One by one first, so that every name at fault is reported.
    for choices in [*((name,) for name in own if name not in ALIASES), *((own, name) for name in wish)]:
        try:
            lineups.of(*choices)
        except UsageError as error:
            faults.append(str(error))
    lineup = [] if faults else _accountable(lineups.of(own, wish), preflight.budgets)
    for info in (each.model.info for each in lineup):
        if info.price is None and (fault := unpriced_fault(preflight.budgets, info.name)):
            faults.append(fault)
    if faults:
        raise UsageError("\n".join(dict.fromkeys(faults)))


def _accountable(lineup: Sequence[Candidate], budgets: Sequence[Budget]) -> list[Candidate]:
    """Under a usd cap, an alias never brings in a model whose cost cannot be counted."""
    capped = any(budget.usd is not None for budget in budgets)
    return [each for each in lineup if not (capped and each.optional and each.model.info.price is None)]


def _lineups(run: Run, default: tuple[str, ...]) -> Lineups:
    def create(name: str) -> Model:
        model = open_model(name, run.config.settings, Path(run.header["directory"]))
        run.cleanup.push_async_callback(model.close)
        if isinstance(model, RemoteModel) and model.key:
            model.key.secrets = run.secrets
        return model

    return Lineups(
        run.config.settings,
        open=lambda name: run.shared(("model", name), lambda: create(name)),
        warn=lambda message: run.notify("", "warning", message, once=True),
        default=default,
    )


def _gate(run: Run, candidate: Candidate) -> Gate:
    def create() -> Gate:
        settings, model = candidate.settings, candidate.model
        # Ollama answers one call at a time, and those in its queue would look stalled.
        usual = 1 if isinstance(model, RemoteModel) and model.endpoint.is_ollama else None
        if settings:
            return Gate(settings.circuit_breaker, settings.max_concurrent_calls or usual)
        return Gate(BreakerSettings.model_construct(), usual)

    return run.shared(("gate", candidate.provider), create)
