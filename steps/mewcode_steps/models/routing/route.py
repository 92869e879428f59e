"""One agent's place in its list of models."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from mewcode.config.settings import ProviderSettings
from mewcode.engine.context import Context
from mewcode.journal.store import Kind
from mewcode_steps.models.protocol import Model, ModelInfo, OnDelta, Reply, Request, ServedModel
from mewcode_steps.models.routing.gate import Gate


class RoutePlace(TypedDict):
    models: list[str]
    next: int
    resting: dict[str, float]


ROUTE = Kind[RoutePlace]("route")


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    model: Model
    provider: str
    """Models of one provider share its circuit breaker and its cap on calls."""
    settings: ProviderSettings | None
    optional: bool = False
    """An alias chose it. The model that the alias refers to follows, so it can be passed over."""


class Route:
    """`info` and `stream` are those of the model that answers next. Moves are journaled, for resume."""

    def __init__(self, candidates: Sequence[Candidate], gates: Mapping[str, Gate], context: Context) -> None:
        self.candidates = candidates
        self.announces_retries = True
        self._gates = gates
        self._journal, self._key = context.journal, context.key
        self._names = [each.name for each in candidates]
        self._resting: dict[str, float] = {}
        self.current = next(filter(self.is_inviting, candidates), candidates[0])
        saved = self._journal.get(ROUTE, self._key)
        if saved and saved.data["models"] == self._names:
            self.current = candidates[saved.data["next"]]
            self._resting = dict(saved.data["resting"])

    @property
    def info(self) -> ModelInfo:
        return self.current.model.info

    @property
    def smallest_window(self) -> int:
        """For a prompt that any of the models must be able to take."""
        return min(each.model.info.context_window for each in self.candidates if not each.optional)

    @property
    def side_window(self) -> int:
        """For a side call's prompt, which must not depend on which of the models is up just now."""
        return min(self.candidates[0].model.info.context_window, self.smallest_window)

    async def measured(self, *, fallbacks_too: bool = False) -> "Route":
        """Asks servers for their windows. That loads a local model, which a fallback may never need."""
        for each in self.candidates if fallbacks_too else [self.current]:
            if isinstance(each.model, ServedModel):
                await each.model.measure()
        return self

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        return await self.current.model.stream(request, on_delta)

    @property
    def gate(self) -> Gate:
        return self._gates[self.current.provider]

    def is_inviting(self, candidate: Candidate) -> bool:
        rested = time.time() >= self._resting.get(candidate.name, 0)
        return rested and self._gates[candidate.provider].invites(candidate.name)

    def choose(self, usable: Sequence[Candidate]) -> None:
        """Stays where it is if all is well there. If nothing invites, it tries its luck all the same."""
        ranked = sorted(usable, key=lambda each: (not self.is_inviting(each), each is not self.current))
        self.move_to(ranked[0])

    def rest(self, at_least: float) -> None:
        """Keeps this agent from coming straight back to the model that has just failed it."""
        self._resting[self.current.name] = time.time() + max(at_least, self.gate.cooldown)

    def come_back(self, usable: Sequence[Candidate]) -> None:
        """Between calls, so that a conversation can still be compacted for the model that follows."""
        self._resting.pop(self.current.name, None)
        self.move_to(next(filter(self.is_inviting, usable), self.current))

    def move_to(self, candidate: Candidate) -> None:
        if candidate is not self.current:
            self.current = candidate
            place = self.candidates.index(candidate)
            ROUTE.write(
                self._journal, self._key, {"models": self._names, "next": place, "resting": self._resting}
            )
