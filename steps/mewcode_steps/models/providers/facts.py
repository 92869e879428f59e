"""A model's price, context window and output limit."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from mewcode.base.on_demand import load_on_demand
from mewcode.base.usage import Price, Rates
from mewcode.config.settings import PriceSettings, ProviderSettings
from mewcode_steps.models.protocol import ModelInfo
from mewcode_steps.models.providers.endpoint import VENDORS, Endpoint, variable
from mewcode_steps.models.providers.known_models import traits_of, without_snapshot

if TYPE_CHECKING:
    from genai_prices import types as listing

DEFAULT_WINDOW = 128_000
OLLAMA_WINDOW = 4096
CACHE_WRITE_FACTOR = 1.25


def describe(endpoint: Endpoint, provider: ProviderSettings, served_window: int = 0) -> ModelInfo:
    """`served_window` is what the server has said, if it was asked."""
    price = _configured_price(provider.price, endpoint) if provider.price else None
    window = provider.context_window
    if endpoint.is_ollama:
        length = variable("OLLAMA_CONTEXT_LENGTH")
        window = window or served_window or (int(length) if length.isdecimal() else 0) or OLLAMA_WINDOW
        window = min(window, served_window or window)
    elif not (price and window):
        listed_price, listed_window = _look_up(endpoint)
        price, window = price or listed_price, window or listed_window
    window = window or DEFAULT_WINDOW

    traits = traits_of(endpoint.model)
    return ModelInfo(
        name=endpoint.model,
        identity=endpoint.identity,
        context_window=window,
        max_output_tokens=provider.max_output_tokens or max(1, min(traits.output, window // 4)),
        price=price,
        max_retries=provider.max_retries,
        output_ceiling=0 if provider.max_output_tokens else min(traits.most_output, window // 2),
    )


def _configured_price(price: PriceSettings, endpoint: Endpoint) -> Price:
    """A cache rate that is left out is taken at its dearest, so spend is never understated."""
    is_free = endpoint.api == "chat" and traits_of(endpoint.model).maker not in VENDORS
    write = price.input * (1 if is_free else CACHE_WRITE_FACTOR)
    return Price(
        Rates(
            input=price.input,
            output=price.output,
            cache_read=price.input if price.cache_read is None else price.cache_read,
            cache_write=write if price.cache_write is None else price.cache_write,
        )
    )


def _look_up(endpoint: Endpoint) -> tuple[Price | None, int | None]:
    traits = traits_of(endpoint.model)
    if traits.price:
        return traits.price, traits.window

    load_on_demand("genai_prices")
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    maker = traits.maker if traits.maker in VENDORS else None
    try:
        seller = snapshot.find_provider(None, None, endpoint.url.geturl())
        found = seller.find_model(endpoint.model, all_providers=snapshot.providers)
    except LookupError:
        # An unknown server is taken for a gateway only if the id is exactly a vendor's own:
        # the listing also matches by prefix, which would price a look-alike.
        found = snapshot.find_provider(None, maker, None).find_model(endpoint.model) if maker else None
        if found and without_snapshot(found.id) != without_snapshot(endpoint.model):
            found = None
    return (_listed_price(found), found.context_window) if found else (None, None)


def _listed_price(model: "listing.ModelInfo") -> Price | None:
    # Some sellers have off-peak hours, and a run may outlast them.
    now = datetime.now(UTC)
    through_the_day = (_tiered(model.get_prices(now + timedelta(hours=hour))) for hour in range(24))
    return max(filter(None, through_the_day), key=lambda price: price.base.output, default=None)


def _tiered(listed: "listing.ModelPrice") -> Price | None:
    if listed.input_mtok is None or listed.output_mtok is None:
        return None
    cache = (listed.cache_read_mtok, listed.cache_write_mtok)
    columns = [listed.input_mtok, listed.output_mtok, *(listed.input_mtok if c is None else c for c in cache)]

    def rate(column: Any, above: int) -> float:
        reached = [tier.price for tier in getattr(column, "tiers", ()) if tier.start <= above]
        return float(reached[-1] if reached else getattr(column, "base", column))

    def rates(above: int) -> Rates:
        return Rates(*(rate(column, above) for column in columns))

    starts = sorted({tier.start for column in columns for tier in getattr(column, "tiers", ())})
    return Price(rates(-1), tuple((start, rates(start)) for start in starts))
