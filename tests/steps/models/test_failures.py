"""A call that gives no reply says why, whether to try again, and whether it may have cost money."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.config.settings import ProviderSettings
from mewcode_steps.models.messages import Reasoning
from mewcode_steps.models.protocol import ModelError, Request
from mewcode_steps.models.providers.endpoint import resolve
from mewcode_steps.models.providers.failures import reported, retry_after
from support.model_server import PROTOCOLS, Call, Cut, HttpError, Pings, Raw, Say, Stall, StreamError
from support.model_server_client import PREFIX, talking_to, user

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
READ = Say(calls=[Call("ReadFile", {"file_path": "a.py"})])


async def failure_of(call):
    with pytest.raises(ModelError) as caught:
        await call
    return caught.value


def classified(status, body):
    provider = ProviderSettings(name="p", protocol="openai", model="m", base_url="http://127.0.0.1/v1")
    return reported(resolve(provider), status, body, {})


@every_protocol
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (Cut(), "before the reply ended"),
        (Cut(Say("Half a sentence")), "before the reply ended"),
        (Cut(clean=False), "broke off"),
        (StreamError(), "Overloaded"),
        (Stall(), "idle_timeout"),
        (Stall(before_headers=True), "idle_timeout"),
        (Pings(), "idle_timeout"),
        (Raw([b"data: {not json\n\n"]), "could not be read"),
        (Raw([b"data: [1]\n\n"]), "could not be read"),
        (Raw([b"data: [DONE]\n\n"]), "before the reply ended"),
    ],
)
async def test_an_unfinished_stream_is_never_a_reply(protocol, fault, words):
    idle = {"idle_timeout": 0.3} if words == "idle_timeout" else {}
    async with talking_to(protocol, fault, provider=idle) as talk:
        error = await failure_of(talk.send("Go"))
    assert (error.kind, error.billed, error.usage) == ("transient", True, None)
    assert words in str(error)
    assert "Provider 'mock'" in str(error)


@pytest.mark.exhaustive
async def test_real_events_put_off_the_idle_deadline():
    words = [{"choices": [{"delta": {"content": "a"}}]}] * 30
    slow = Raw([*words, {"choices": [{"finish_reason": "stop"}]}], gap=0.05)
    async with talking_to("chat", slow, provider={"idle_timeout": 1}) as talk:
        await talk.send("Go")
        assert talk.last.text == "a" * 30


@pytest.mark.exhaustive
@every_protocol
async def test_cancelling_a_call_leaves_the_model_usable(protocol):
    async with talking_to(protocol, Stall(Say("Half a sentence")), Say("Again")) as talk:
        # The first is cancelled while the SDK loads, the second in mid-stream.
        for is_under_way in (lambda: True, lambda: talk.deltas):
            call = asyncio.create_task(talk.send("Go"))
            await asyncio.sleep(0)
            while not is_under_way():
                await asyncio.sleep(0.01)
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call
        await talk.send()
        assert talk.last.text == "Again"


async def test_an_error_in_the_callers_callback_is_not_blamed_on_the_server():
    def draw(kind, text):
        raise KeyError(kind)

    async with talking_to("anthropic", Say("Hi")) as talk:
        with pytest.raises(KeyError):
            await talk.model.stream(Request(PREFIX, [user("Go")], 100), draw)


@every_protocol
@pytest.mark.parametrize(
    ("fault", "kind", "wait"),
    [
        (HttpError(429, headers={"retry-after": "7"}), "transient", 7),
        (HttpError(529, headers={"retry-after": "1", "retry-after-ms": "250"}), "transient", 0.25),
        (HttpError(429, code="enforced_spend_limit_reached"), "quota", None),
        (HttpError(400), "rejected", None),
        (HttpError(307, headers={"location": "/elsewhere"}), "rejected", None),
    ],
)
async def test_a_refused_request_is_sent_once_and_costs_nothing(protocol, fault, kind, wait):
    async with talking_to(protocol, fault) as talk:
        error = await failure_of(talk.send("Go"))
        assert (error.kind, error.retry_after, error.billed) == (kind, wait, False)
        assert (len(talk.server.requests), talk.server.rejections) == (1, [])


@every_protocol
async def test_overflow_is_recognised(protocol):
    async with talking_to(protocol, Say("ok"), context_window=500) as talk:
        error = await failure_of(talk.send("word " * 500))
    assert (error.kind, error.billed) == ("overflow", False)


@every_protocol
async def test_a_wrong_key_is_named_but_never_shown(protocol, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-wrong-0123456789")
    async with talking_to(protocol, Say("ok"), provider={"api_key": "${MY_KEY}"}) as talk:
        error = await failure_of(talk.send("Go"))
        assert "sk-wrong" in talk.server.rejections[0]
    assert error.kind == "auth"
    assert "Check MY_KEY" in str(error)
    assert "sk-wrong" not in str(error) + repr(talk.model.endpoint)
    assert error.__cause__ is None


@every_protocol
async def test_a_server_that_is_down_costs_nothing(protocol):
    async with talking_to(protocol, Say("ok")) as talk:
        pass
    error = await failure_of(talk.send("Go"))
    await talk.model.close()
    assert (error.kind, error.billed) == ("transient", False)
    assert "could not be reached" in str(error)


@every_protocol
@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (Raw([b"<h1>Sign in</h1>"], "text/html"), "rejected", "Check the base_url"),
        (Raw([b"<h1>Bad\x1b[2J gateway</h1>" * 900], "text/html", 502), "transient", "HTTP 502"),
        (Raw([b'{"error": {"code": 402, "message": "Pay up"}}'], "application/json"), "quota", "Pay up"),
    ],
)
async def test_answers_that_are_not_streams(protocol, answer, kind, words):
    async with talking_to(protocol, answer) as talk:
        error = await failure_of(talk.send("Go"))
    assert (error.kind, error.billed) == (kind, False)
    assert words in str(error)
    assert str(error).isprintable()
    assert len(str(error)) < 700


async def test_reasoning_bound_to_another_prefix_is_withheld_from_the_retry():
    async with talking_to("anthropic", READ) as talk:
        await talk.send("Go")
        talk.prefix = replace(PREFIX, system="Changed.")
        error = await failure_of(talk.answer_calls())
        assert (error.kind, error.retry_after, error.billed) == ("transient", 0, False)
        await talk.send()
        await talk.answer_calls()
        assert [request.reasoning for request in talk.server.requests] == [0, 0, 1]
        assert len(talk.server.rejections) == 1


async def test_sealed_reasoning_from_another_account_is_withheld_from_the_retry():
    async with talking_to("responses", replace(READ, text="Reading.")) as talk:
        await talk.send("Go")
        thought, *rest = talk.last.blocks
        foreign = Reasoning(thought.payload | {"encrypted_content": "other"})
        talk.messages[-1] = replace(talk.last, blocks=(foreign, *rest))
        assert (await failure_of(talk.answer_calls())).retry_after == 0
        await talk.send()
        assert talk.sent.reasoning == 0


async def test_withholding_reasoning_is_tried_once():
    async with talking_to("anthropic", READ, HttpError(400, "bound to a different conversation")) as talk:
        await talk.send("Go")
        assert (await failure_of(talk.answer_calls())).kind == "transient"
        assert (await failure_of(talk.send())).kind == "rejected"


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        *((status, {"message": "Later"}, "transient") for status in (408, 409, 429, 500, 503, 529)),
        *((status, {"message": "No"}, "rejected") for status in (400, 404, 422, 501)),
        (429, {"code": "slow_down"}, "transient"),
        (429, {"code": "rate_limit_exceeded", "message": "Mind the maximum prompt length"}, "transient"),
        (429, {"type": "insufficient_quota"}, "quota"),
        (429, {"code": "credit_balance_exhausted"}, "quota"),
        (429, {"code": "project_spend_limit_exceeded"}, "quota"),
        (429, {"code": "organization_usage_limit_exceeded"}, "quota"),
        (429, {"details": {"error_code": "contract_spend_limit_reached"}}, "quota"),
        (400, {"message": "Your credit balance is too low to access the API."}, "quota"),
        (403, {"message": "No"}, "auth"),
        (413, "Too big", "overflow"),
        (400, {"code": "context_length_exceeded"}, "overflow"),
        (500, {"message": "the request exceeds the available context size"}, "overflow"),
        (500, {"message": "tools param requires --jinja flag"}, "rejected"),
        (None, {"type": "overloaded_error"}, "transient"),
        (None, {"type": "invalid_request_error"}, "rejected"),
        (None, {"code": "bio_policy"}, "rejected"),
        (None, {"code": 502, "message": "Upstream"}, "transient"),
        (None, {"code": 400, "message": "This endpoint's maximum context length is 8192"}, "overflow"),
    ],
)
def test_kinds(status, error, kind):
    for body in (error, {"error": error}, [{"error": error}]):
        assert classified(status, body).kind == kind


def test_a_gateway_timeout_may_have_been_billed():
    assert classified(504, "").billed


def test_retry_after_may_be_a_date():
    later = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert retry_after({"retry-after": later}) == pytest.approx(3600, abs=60)
    assert retry_after({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}) == 0
    assert [retry_after({"retry-after": text}) for text in ("soon", "inf", "nan", "")] == [None] * 4


KEYS = st.sampled_from(["error", "message", "type", "code", "details", "error_code"])
BODIES = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
    max_leaves=6,
)


@pytest.mark.exhaustive
@given(st.none() | st.integers(300, 599), BODIES)
def test_any_error_body_gives_one_printable_line(status, body):
    assert str(classified(status, body)).isprintable()
