import asyncio

import pytest

from mewcode.base.errors import UsageError
from mewcode.base.secrets import Secrets
from mewcode.base.signals import BudgetSpent
from mewcode.base.usage import Price, Rates, Usage
from mewcode.journal.budget import Budget, parse_budget
from mewcode.journal.journal import Journal
from mewcode.journal.ledger import Account, Ledger, Quote, Spending
from mewcode.journal.sqlite import SqliteStore
from mewcode.journal.store import RunEntry
from support.cli import configure

PRICE = Price(Rates(input=2, output=10, cache_read=0.1, cache_write=2.5))


@pytest.fixture
async def books(tmp_path):
    store, warnings = SqliteStore(tmp_path), []
    await store.acquire("run")
    journal = Journal(store, "run", [], Secrets())
    journal.record("run", "", {})
    journal.update_entry(RunEntry("run", "test", "", 0, 0))
    yield Ledger(journal, [], warnings.append), journal, store, warnings
    await journal.flush()
    await store.release("run")
    await store.close()


def reserve(ledger, key, accounts, input_tokens=1000, output_tokens=4000):
    return asyncio.create_task(
        ledger.reserve(key, key, accounts, Quote("m", input_tokens, output_tokens, PRICE))
    )


@pytest.mark.parametrize(
    ("caps", "output"), [("tokens=9k", 4000), ("tokens=3k", 2000), ("usd=0.02251", 2001)]
)
async def test_the_output_limit_shrinks_to_fit(books, caps, output):
    reservation = await reserve(books[0], "a", [Account("", parse_budget(caps))])
    assert reservation.worst.output_tokens in (output - 1, output)


async def test_the_tightest_budget_refuses_and_a_refusal_costs_nothing(books):
    accounts = [Account("", Budget(tokens=100_000)), Account("a", Budget(tokens=2000))]
    with pytest.raises(BudgetSpent) as refusal:
        await reserve(books[0], "a/turn", accounts)
    assert (refusal.value.owner, books[0].spent()) == ("a", Usage())


async def test_calls_wait_in_turn_for_reservations_but_not_for_other_budgets(books):
    ledger, run = books[0], Account("", Budget(tokens=100_000))
    tight = [run, Account("a", Budget(tokens=8000))]
    first = await reserve(ledger, "a/1", tight)
    second, small = reserve(ledger, "a/2", tight), reserve(ledger, "a/3", tight, 10, 10)
    await reserve(ledger, "b", [run])
    assert not second.done() and not small.done()
    ledger.settle(first, Usage(1000, 100))
    assert (await second).worst.output_tokens == 4000 and await small


async def test_an_unsettled_reservation_counts_as_spent_on_resume(books):
    ledger, journal, store, _ = books
    accounts = [Account("", Budget())]
    ledger.settle(await reserve(ledger, "a/1", accounts), Usage(10, 5))
    await reserve(ledger, "b/1", accounts)
    await journal.flush()
    restored = Spending(await store.read("run"))
    assert [restored.spent(key).tokens for key in ("a", "b", "")] == [15, 5000, 5015]


async def test_an_overshoot_is_reported(books):
    ledger, _, _, warnings = books
    ledger.settle(await reserve(ledger, "a", [Account("", Budget(tokens=5000))]), Usage(5000, 200))
    assert len(warnings) == 1 and "exceeded by 200 tokens" in warnings[0]


async def test_the_runs_budget_passes_through_retry_and_resume_raises_it(engine):
    outcome = await engine.run(
        """
        budget: {tokens: 100, usd: 1}
        phases:
          - {id: first, run: "echo first >> marker"}
          - {id: talk, agent: Hello, retry: 3, allow_failure: true}
        finally:
          - {id: last, run: 'echo $S >> marker', env: {S: "{{ run.status }}"}}
        outputs: {left: "{{ budget.left }}", spent: "{{ budget.spent.tokens }}"}
        """,
        model=engine.script(["Hi."]),
    )
    assert outcome.status == "out_of_budget"
    outcome = await engine.resume(budget="tokens=50k")
    assert engine.project.lines("marker") == ["first", "out_of_budget", "succeeded"]
    assert outcome.outputs["left"] == {"usd": 1, "tokens": 50_000 - outcome.usage.tokens, "time": None}
    assert outcome.outputs["spent"] == outcome.usage.tokens > 0


async def test_a_phases_own_budget_fails_only_that_phase(engine):
    outcome = await engine.run(
        """
        phases:
          - {id: poor, agent: Hello, budget: {tokens: 100}, allow_failure: true}
          - {id: slow, run: sleep 60, budget: {time: 0.1s}, allow_failure: true}
          - {id: rich, agent: Hello}
        outputs: {all: ["{{ phases.poor.error.kind }}", "{{ phases.slow.error.kind }}", "{{ phases.rich.text }}"]}
        """,
        model=engine.script(["Hi."]),
    )
    assert outcome.outputs == {"all": ["budget", "budget", "Hi."]}


@pytest.mark.exhaustive
async def test_time_is_carried_over_a_resume_and_finally_still_runs(engine):
    outcome = await engine.run("""
        budget: {time: 1s}
        phases: [{id: slow, run: "echo slow >> marker; sleep 60"}]
        finally: [{id: last, run: "echo last >> marker"}]
    """)
    assert outcome.status == (await engine.resume()).status == "out_of_budget"
    assert engine.project.lines("marker") == ["slow", "last", "last"]


async def test_a_usd_cap_on_an_unpriced_model_is_refused_before_the_run(engine):
    configure(
        providers=[{"name": "local", "protocol": "openai", "model": "x", "base_url": "http://127.0.0.1:1"}]
    )
    with pytest.raises(UsageError, match="price of x is unknown"):
        await engine.run("phases: [{id: a, run: touch ran}, {id: b, agent: Hi}]", budget="usd=1")
    assert not (engine.project.path / "ran").exists()
