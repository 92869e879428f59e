"""Tokens and dollars, as used by model calls."""

from dataclasses import dataclass, replace
from operator import add, sub
from typing import Any, NamedTuple

LONG_WRITE_FACTOR = 2


class Usage(NamedTuple):
    """`input_tokens` includes the cached ones; `output_tokens` includes reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    usd: float = 0.0
    unpriced_tokens: int = 0
    estimated_tokens: int = 0
    long_write_tokens: int = 0
    """Those of `cache_write_tokens` that are kept for an hour."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def plus(self, other: "Usage") -> "Usage":
        return Usage._make(map(add, self, other))

    def minus(self, other: "Usage") -> "Usage":
        return Usage._make(map(sub, self, other))

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value}

    def public(self) -> dict[str, Any]:
        """The form in results and JSON. An unknown cost is null, never zero."""
        known = round(self.usd, 8) if self.unpriced_tokens else 0
        sometimes = {"estimated_tokens": self.estimated_tokens, "known_usd": known}
        return {
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cache_read_tokens": self.cache_read_tokens,
            "cache_write_tokens": self.cache_write_tokens,
            "usd": None if self.unpriced_tokens else round(self.usd, 8),
        } | {name: value for name, value in sometimes.items() if value}


@dataclass(frozen=True)
class Rates:
    """Dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float


@dataclass(frozen=True)
class Price:
    """`tiers` ascend; a call whose input exceeds a threshold pays that tier for all its tokens."""

    base: Rates
    tiers: tuple[tuple[int, Rates], ...] = ()

    def rates(self, input_tokens: int) -> Rates:
        reached = [rates for threshold, rates in self.tiers if input_tokens > threshold]
        return reached[-1] if reached else self.base

    def cost(self, usage: Usage) -> float:
        rates = self.rates(usage.input_tokens)
        uncached = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        return (
            uncached * rates.input
            + usage.cache_read_tokens * rates.cache_read
            + usage.cache_write_tokens * rates.cache_write
            + usage.long_write_tokens * max(0, LONG_WRITE_FACTOR * rates.input - rates.cache_write)
            + usage.output_tokens * rates.output
        ) / 1e6

    def worst_cost(self, input_tokens: int, output_tokens: int) -> float:
        """Any input token may miss the cache and be written to it."""
        rates = self.rates(input_tokens)
        return (input_tokens * max(rates.input, rates.cache_write) + output_tokens * rates.output) / 1e6

    def cached_long(self) -> "Price":
        """For reserving a call whose writes may be kept for an hour."""

        def dearer(rates: Rates) -> Rates:
            return replace(rates, cache_write=max(rates.cache_write, LONG_WRITE_FACTOR * rates.input))

        return Price(dearer(self.base), tuple((start, dearer(rates)) for start, rates in self.tiers))


def priced(usage: Usage, price: Price | None) -> Usage:
    if price is None:
        return usage._replace(unpriced_tokens=usage.tokens)
    return usage._replace(usd=price.cost(usage))
