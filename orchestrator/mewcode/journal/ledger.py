"""Reserve, then call: no model call starts unless every budget around it can pay for its worst case."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mewcode.base.errors import PhaseFailure
from mewcode.base.signals import BudgetSpent
from mewcode.base.usage import Price, Usage
from mewcode.journal.budget import Budget, Measure, format_amount
from mewcode.journal.journal import Journal
from mewcode.journal.keys import parent_of
from mewcode.journal.records import REFUSAL, RESERVE, SETTLE
from mewcode.journal.store import Record

# Below this, a reply is more likely cut off than useful.
MIN_USEFUL_OUTPUT = 1024
NOTHING = Usage()


class Account(NamedTuple):
    """A budget in force over everything at or below `owner`, since `opened` on the run's clock."""

    owner: str
    budget: Budget
    opened: float = 0


@dataclass(frozen=True)
class Quote:
    """The most that a call could use."""

    model: str
    input_tokens: int
    output_tokens: int
    price: Price | None

    def worst(self, output_tokens: int) -> Usage:
        tokens = self.input_tokens + output_tokens
        return Usage(
            self.input_tokens,
            output_tokens,
            usd=self.price.worst_cost(self.input_tokens, output_tokens) if self.price else 0,
            unpriced_tokens=0 if self.price else tokens,
            estimated_tokens=tokens,
        )


class Reservation(NamedTuple):
    seq: int
    key: str
    worst: Usage
    accounts: Sequence[Account]


@dataclass
class _Waiter:
    key: str
    phase: str
    accounts: Sequence[Account]
    quote: Quote
    granted: asyncio.Future[Reservation | BudgetSpent]


class Spending:
    """What was spent at or below each key, superseded work included."""

    def __init__(self, records: Iterable[Record]) -> None:
        """A reservation that was never settled counts in full: the provider may have billed it."""
        self._spent: dict[str, Usage] = {}
        charges: dict[int, Record] = {}
        for record in records:
            if record.kind in (RESERVE, SETTLE):
                charges[record.data.get("reserve", record.seq)] = record
        for record in charges.values():
            self._charge(record.key, Usage(**record.data["usage"]))

    def spent(self, key: str = "") -> Usage:
        return self._spent.get(key, NOTHING)

    def _charge(self, key: str, usage: Usage) -> None:
        while True:
            self._spent[key] = self.spent(key).plus(usage)
            if not key:
                return
            key = parent_of(key)


class Ledger(Spending):
    def __init__(self, journal: Journal, records: Iterable[Record], warn: Callable[[str], None]) -> None:
        super().__init__(records)
        self._journal = journal
        self._warn = warn
        self._held: dict[str, Usage] = defaultdict(Usage)
        self._holders: dict[str, int] = defaultdict(int)
        self._waiters: list[_Waiter] = []

    def used(self, account: Account, measure: Measure) -> float:
        if measure == "time":
            return self._journal.clock - account.opened
        return float(getattr(self.spent(account.owner), measure))

    def left(self, accounts: Sequence[Account], measure: Measure) -> float | None:
        """Under the tightest cap; None if there is none."""
        amounts = [amount for _, which, amount in self._remainders(accounts) if which == measure]
        return max(0, min(amounts)) if amounts else None

    def _remainders(self, accounts: Sequence[Account]) -> Iterator[tuple[Account, Measure, float]]:
        for account in accounts:
            for measure, cap in account.budget.caps.items():
                yield account, measure, cap - self.used(account, measure)

    async def reserve(self, key: str, phase: str, accounts: Sequence[Account], quote: Quote) -> Reservation:
        """Waits while only other calls' reservations are in the way. Raises `BudgetSpent`.

        The reservation's output limit may be lower than the quote's. It is recorded, not yet flushed.
        """
        if quote.price is None and (fault := unpriced_fault([each.budget for each in accounts], quote.model)):
            raise PhaseFailure("configuration", fault, keep_progress=True)
        waiter = _Waiter(key, phase, accounts, quote, asyncio.get_running_loop().create_future())
        self._waiters.append(waiter)
        self._admit()
        try:
            answer = await waiter.granted
        except asyncio.CancelledError:
            if not waiter.granted.cancelled() and isinstance(unused := waiter.granted.result(), Reservation):
                self.settle(unused, NOTHING)
            self._admit()
            raise
        if isinstance(answer, BudgetSpent):
            raise answer
        return answer

    def settle(self, reservation: Reservation, usage: Usage) -> None:
        SETTLE.write(self._journal, reservation.key, {"reserve": reservation.seq, "usage": usage.stored()})
        self._charge(reservation.key, usage)
        for owner, _, _ in reservation.accounts:
            self._held[owner] = self._held[owner].minus(reservation.worst)
            self._holders[owner] -= 1
        for account, measure, remainder in self._remainders(reservation.accounts):
            if measure != "time" and remainder < -1e-9 < remainder + getattr(usage, measure):
                self._warn(
                    f"{_whose(account)} budget was exceeded by {format_amount(measure, -remainder)}: "
                    "the provider reported more than the call's computed worst case."
                )
        self._admit()

    def _admit(self) -> None:
        """In order of arrival. A waiter holds up later ones only at the budgets that hold it up."""
        contested: set[str] = set()
        waiting = []
        for waiter in self._waiters:
            if waiter.granted.done():
                continue
            if contested.intersection(account.owner for account in waiter.accounts):
                waiting.append(waiter)
                continue
            try:
                worst = waiter.quote.worst(self._affordable_output(waiter))
            except BudgetSpent as refusal:
                REFUSAL.write(
                    self._journal,
                    waiter.key,
                    {"message": refusal.message, "owner": refusal.owner, "measure": refusal.measure},
                )
                waiter.granted.set_result(refusal)
                continue
            if in_the_way := self._in_the_way(waiter.accounts, worst):
                contested |= in_the_way
                waiting.append(waiter)
            else:
                waiter.granted.set_result(self._hold(waiter, worst))
        self._waiters = waiting

    def _affordable_output(self, waiter: _Waiter) -> int:
        quote = waiter.quote
        least = quote.worst(min(MIN_USEFUL_OUTPUT, quote.output_tokens))
        output = quote.output_tokens
        for account, measure, remainder in self._remainders(waiter.accounts):
            if measure == "time":
                if remainder <= 0:
                    raise time_spent(account, waiter.phase)
                continue
            base, needed = getattr(quote.worst(0), measure), getattr(least, measure)
            if needed > remainder:
                cap = format_amount(measure, account.budget.caps[measure])
                left = format_amount(measure, max(0, remainder))
                message = (
                    f"{_whose(account)} budget of {cap} has {left} left, "
                    f"and the next model call could take {format_amount(measure, needed)}."
                )
                raise BudgetSpent(message, waiter.phase, owner=account.owner, measure=measure)
            if needed > base:
                output = min(output, math.floor((remainder - base) / (needed - base) * least.output_tokens))
        return output

    def _in_the_way(self, accounts: Sequence[Account], worst: Usage) -> set[str]:
        return {
            account.owner
            for account, measure, remainder in self._remainders(accounts)
            if measure != "time"
            and self._holders[account.owner]
            and getattr(self._held[account.owner].plus(worst), measure) > remainder
        }

    def _hold(self, waiter: _Waiter, worst: Usage) -> Reservation:
        record = RESERVE.write(
            self._journal, waiter.key, {"model": waiter.quote.model, "usage": worst.stored()}
        )
        for owner, _, _ in waiter.accounts:
            self._held[owner] = self._held[owner].plus(worst)
            self._holders[owner] += 1
        return Reservation(record.seq, waiter.key, worst, waiter.accounts)


def unpriced_fault(budgets: Sequence[Budget], model: str) -> str | None:
    """Why a model with no known price cannot run under these budgets, if it cannot."""
    measures = {measure for budget in budgets for measure in budget.caps}
    if "usd" not in measures or "tokens" in measures:
        return None
    return (
        f"The price of {model} is unknown, so a usd budget cannot be kept. Give its provider a "
        "`price` in the configuration, or add a tokens cap, as in --budget tokens=2M."
    )


def time_spent(account: Account, phase: str) -> BudgetSpent:
    message = f"{_whose(account)} budget of {format_amount('time', account.budget.caps['time'])} is used up."
    return BudgetSpent(message, phase, owner=account.owner, measure="time")


def _whose(account: Account) -> str:
    return f"Phase {account.owner}'s" if account.owner else "The run's"
