"""What the providers' own documentation and error messages say, beyond the usual replies."""

import base64
import itertools
import json
import os
import re
import socket
import threading
import time
from importlib import import_module
from types import SimpleNamespace

import httpx2
import psutil
import pytest
from pydantic import TypeAdapter

from mewcode.base import paths
from mewcode.base.http import http_client, proxy_for
from mewcode.config.database import for_driver
from mewcode.process.descendants import start_time
from mewcode_steps.models.messages import Image
from mewcode_steps.models.protocol import ModelError, Prefix, ToolDefinition
from mewcode_steps.models.providers.known_models import SHORT_NAMES, traits_of
from support.cli import configure
from support.model_server import Call, HttpError, ModelServer, Raw, Say, in_order
from support.model_server.chat_format import ChatFormat
from support.model_server_client import reply_to, talking_to
from support.terminal import Terminal

ONE = "{budget: {usd: 50}, phases: [{id: a, agent: Go}]}"


@pytest.mark.parametrize(
    ("url", "no", "is_direct"),
    [
        *((each, "", True) for each in ("localhost", "127.0.0.2", "[::1]", "app.localhost")),
        ("a.example.com", "x, .example.com", True),
        ("example.com", "*.example.com", True),
        ("notexample.com", "example.com", False),
        ("example.com", "example.com:8080", False),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("[2001:db8::1]", "192.0.2.0/24,2001:db8::/32", True),
        ("example.com", "2001:db8::/32", False),
        ("192.0.2.7", "*", True),
    ],
)
def test_which_hosts_go_by_the_proxy(url, no, is_direct):
    chosen = proxy_for(httpx2.URL(f"https://{url}/"), {"all": "socks://proxy:1080", "no": no})
    assert chosen == (None if is_direct else "socks5://proxy:1080")


async def test_no_proxy_variable_breaks_a_local_server(monkeypatch):
    for name, value in {
        "ALL_PROXY": "socks4://127.0.0.1:1",
        "HTTP_PROXY": "127.0.0.1:1",
        "NO_PROXY": "fd00::/8",
    }.items():
        monkeypatch.setenv(name, value)
    async with talking_to("chat", Say("Here.")) as talk:
        assert (await talk.send("Go")).stop == "end"


@pytest.mark.parametrize(("scheme", "greeting"), [("http", b"GET http://far.invalid/"), ("socks", b"\x05")])
async def test_other_hosts_are_asked_of_the_proxy(monkeypatch, scheme, greeting):
    heard = []

    def listen():
        with proxy.accept()[0] as connection:
            heard.append(connection.recv(1000))
            connection.sendall(b"\x05\xff")

    with socket.create_server(("127.0.0.1", 0)) as proxy:
        (thread := threading.Thread(target=listen, daemon=True)).start()
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy.getsockname()[1]}")
        async with http_client() as client:
            with pytest.raises(httpx2.TransportError):
                await client.get("http://far.invalid/")
        thread.join()
    assert heard[0].startswith(greeting)


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (400, {"message": "Prompt exceeds max length"}, "overflow"),
        (400, {"message": "Your request exceeded model token limit: 262144"}, "overflow"),
        (400, {"message": "Range of input length should be [1, 30720]"}, "overflow"),
        (400, {"message": "The tokens to keep are greater than the context length"}, "overflow"),
        (400, {"message": "Input is too long for requested model."}, "overflow"),
        (400, {"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}}, "overflow"),
        (400, {"message": "Failed", "metadata": {"error_type": "context_length_exceeded"}}, "overflow"),
        (429, {"code": "1113", "message": "Please recharge."}, "quota"),
        (429, {"code": "insufficient_quota", "message": "Allocated quota exceeded"}, "transient"),
    ],
)
async def test_errors_as_services_word_them(status, error, kind):
    async with talking_to(
        "chat", Raw([json.dumps({"error": error}).encode()], "application/json", status)
    ) as talk:
        with pytest.raises(ModelError) as raised:
            await talk.send("Go")
    assert raised.value.kind == kind


async def test_an_unknown_finish_reason_is_no_answer():
    def ending(reason):
        return reply_to("chat", {"choices": [{"delta": {"content": "Half"}, "finish_reason": reason}]})

    assert (await ending("sensitive")).stop == "refusal"
    half, full = {"delta": {"content": "Half"}}, {"finish_reason": "model_context_window_exceeded"}
    with pytest.raises(ModelError) as raised:
        await reply_to("chat", {"choices": [half]}, {"choices": [full]})
    assert (raised.value.kind, raised.value.billed) == ("overflow", True)
    for reason in ("network_error", "something_new"):
        with pytest.raises(ModelError, match=reason):
            await ending(reason)


@pytest.mark.parametrize("model", ["openai/gpt-6.2-sol", "openai/gpt-6.3-astra"])
async def test_a_gateway_gets_no_effort_that_the_model_rejects(model):
    async with talking_to("chat", Say("Yes."), provider={"model": model}) as talk:
        await talk.send("Go")
        assert "reasoning_effort" not in talk.sent.body and talk.sent.body["prompt_cache_key"]
        await talk.send("Go", thinking=False)
        assert talk.sent.body["reasoning_effort"] == "low"


@pytest.mark.parametrize(
    ("complaint", "effort"),
    [
        ("Unsupported value: 'reasoning_effort' does not support 'none' with this model.", "low"),
        ("Unrecognized request argument supplied: reasoning_effort", None),
        ('"small" does not support thinking', None),
        ("Invalid value: 'none'. Supported values are: 'low' and 'high'.", "low"),
        ("Reasoning is mandatory for this endpoint and cannot be disabled.", "low"),
        ("`reasoning_effort` must be one of `low` or `default`", None),
    ],
)
async def test_a_refused_option_is_lowered_or_dropped_for_good(complaint, effort):
    async with talking_to(
        "chat", HttpError(400, complaint), Say("Yes."), provider={"model": "small"}
    ) as talk:
        with pytest.raises(ModelError) as raised:
            await talk.send("Go", thinking=False)
        await talk.send(thinking=False)
        await talk.send("More", thinking=False)
        assert raised.value.mended and talk.sent.body.get("reasoning_effort") == effort


@pytest.mark.parametrize(
    "complaint",
    [
        "max_tokens is too large: 8192. This model supports at most 4096 completion tokens.",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 4096]",
        "max_tokens: 8192 > 4096, which is the maximum allowed number of output tokens",
        "`max_completion_tokens` must be less than or equal to `4096`",
    ],
)
async def test_a_refused_output_limit_is_lowered_for_good(engine, complaint):
    with ModelServer(
        "chat", in_order(HttpError(400, complaint), Say("Half", stop="length"), Say("Yes."))
    ) as server:
        configure(providers=[server.provider(model="glm-5", price={"input": 1, "output": 1})])
        assert (await engine.run(ONE)).status == "succeeded"
    assert [each.output_limit for each in server.requests] == [8192, 4096, 4096]


async def test_a_refusal_names_its_category():
    delta = {"stop_reason": "refusal", "stop_details": {"type": "refusal", "category": "cyber"}}
    events = {"type": "message_delta", "delta": delta}, {"type": "message_stop"}
    assert (await reply_to("anthropic", *events)).category == "cyber"


async def test_what_particular_models_need():
    schema = {"type": "object", "properties": {"const": {"const": "a"}, "n": {"exclusiveMinimum": 0}}}
    async with talking_to("chat", Say("Yes."), provider={"model": "google/gemini-3-pro"}) as talk:
        talk.prefix = Prefix("", "", (ToolDefinition("T", "A tool.", schema),))
        await talk.send("Go")
        assert talk.sent.body["tools"][0]["function"]["parameters"]["properties"] == {
            "const": {"enum": ["a"]},
            "n": {"minimum": 0},
        }
    async with talking_to("chat", Say("Yes."), provider={"model": "deepseek-v4-pro"}) as talk:
        await talk.send("Go", thinking=False)
        assert (
            talk.sent.body["thinking"] == {"type": "disabled"} and talk.model.info.max_output_tokens == 32_000
        )
    assert [traits_of(each).most_output for each in ("kimi-k2.5", "glm-5", "gemini-3-pro")] == [
        32_000,
        64_000,
        64_000,
    ]
    async with talking_to("anthropic", Say("Yes.")) as talk:
        await talk.send("Go")
        assert talk.sent.body["tools"][0]["eager_input_streaming"] is True


@pytest.mark.parametrize(
    "error",
    [
        {"message": "At least one of the image dimensions exceed max allowed size for many-image requests"},
        {"message": "Too large.", "details": {"error_code": "image_dimensions_too_large"}},
        {"message": "It failed.", "details": {"error_code": "media_processing_failed"}},
    ],
)
async def test_a_conversation_goes_on_past_too_many_large_images(error):
    too_many = Raw([json.dumps({"error": error}).encode()], "application/json", 400)
    image = Image("image/png", base64.b64encode(b"\x89PNG\r\n\x1a\n").decode())
    async with talking_to(
        "anthropic", respond=lambda r: too_many if r.images > 20 else Say("Seen."), reasoning=False
    ) as talk:
        for _ in range(20):
            await talk.send(image)
        with pytest.raises(ModelError) as raised:
            await talk.send(image)
        assert raised.value.mended and (await talk.send()).stop == "end" and talk.sent.images == 10


async def test_a_refusal_goes_to_the_next_model_without_the_refused_turn(engine):
    with (
        ModelServer("anthropic", lambda r: Say("I won't", stop="refusal")) as first,
        ModelServer("chat", lambda r: Say("Done.")) as second,
    ):
        configure(providers=[first.provider(name="a"), second.provider(name="b")])
        outcome = await engine.run(ONE, model="a,b")
        assert outcome.last_text == "Done." and "won't" not in json.dumps(second.requests[0].body)
        assert (await engine.run(ONE, model="a")).error["kind"] == "refusal"


@pytest.mark.parametrize(("own", "limits"), [(None, [32_000, 64_000]), (5000, [5000, 5000])])
async def test_a_cut_reply_gets_a_larger_limit_unless_one_is_configured(engine, own, limits):
    with ModelServer("anthropic", in_order(Say("Half", stop="length"), Say("Whole."))) as server:
        configure(providers=[server.provider(max_output_tokens=own)])
        await engine.run(ONE)
    assert [each.output_limit for each in server.requests] == limits


@pytest.mark.exhaustive
def test_headers_a_body_and_a_key_that_expires(project, monkeypatch):
    monkeypatch.setenv("TEAM_TOKEN", "team-0123456789abcdef")
    with ModelServer("chat", lambda request: Say("Done.")) as server:
        used = project.path / "used"
        command = f"test -e {used} && echo {server.api_key} || {{ touch {used}; echo expired-key; }}"
        ways = {"headers": {"X-Team": "${TEAM_TOKEN}"}, "extra_body": {"seed": 7}, "api_key_command": command}
        configure(providers=[server.provider(api_key=None, **ways)])
        assert project.run("-p", "go").stdout == "Done.\n"
        request = server.requests[-1]
        assert request.body["seed"] == 7 and "team-0123456789abcdef" in request.headers.values()
        configure(providers=[server.provider(api_key=None, api_key_command="echo wrong-key")])
        assert "Check the api_key_command" in project.run("-p", "go", expect=1).stderr
        configure(providers=[server.provider(extra_body={"max_tokens": 9})])
        assert "is set by MewCode" in project.run("config", expect=2).stderr


def test_a_projects_key_command_needs_trust_which_shows_no_secret_header(project):
    project.write(
        ".mewcode/config.yaml",
        f"""
        providers:
          - name: gateway
            protocol: openai
            model: small
            api_key_command: touch {project.path}/ran
            headers: {{X-Api-Token: literal-0123456789, X-Team: blue}}
        """,
    )
    project.run("doctor", "--live", expect=1)
    assert not (project.path / "ran").exists()
    shown = project.run("trust", "--yes").stdout
    assert '"X-Api-Token": "(hidden)", "X-Team": "blue"' in shown and "api_key_command" in shown


@pytest.mark.exhaustive
def test_doctor_tries_each_model(project):
    with (
        ModelServer("responses", lambda r: Say(calls=[Call("Ping")])) as good,
        ModelServer("chat", lambda r: Say("Pong")) as mute,
    ):
        configure(
            providers=[
                good.provider(name="good"),
                mute.provider(name="mute"),
                good.provider(name="key", api_key="wrong"),
            ]
        )
        project.run("doctor", expect=None)
        assert not good.requests
        found = {each["subject"]: each for each in project.run("doctor", "--live", "--json", expect=1).json}
    assert [found[f"live {name}"]["status"] for name in ("good", "mute", "key")] == ["ok", "fail", "fail"]
    assert "calls no tool" in found["live mute"]["detail"] and "api_key" in found["live key"]["detail"]


def test_libpqs_own_parameters_do_not_reach_the_server():
    url = "postgresql://db/name?sslmode=require&channel_binding=require&connect_timeout=10&search_path=a"
    assert for_driver(url) == "postgresql://db/name?sslmode=require&search_path=a"


@pytest.mark.parametrize("name", SHORT_NAMES.values())
def test_a_model_is_known_with_or_without_its_vendor(name):
    bare = name.partition("/")[2]
    assert traits_of(bare) == traits_of(name) == traits_of(re.sub(r"(\d)-(\d)", r"\1.\2", name))
    assert traits_of(bare).output == 32_000 and traits_of("openai/gpt-oss-120b") == traits_of("unheard-of")


def undeclared(sent, known):
    """Validation drops the keys that a type lacks, and checks an iterable only as it is read."""
    if isinstance(sent, dict):
        return [
            name for key in sent for name in (undeclared(sent[key], known[key]) if key in known else [key])
        ]
    if isinstance(sent, list):
        return [name for pair in zip(sent, list(known), strict=True) for name in undeclared(*pair)]
    return []


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("protocol", "module", "kind", "models"),
    [
        ("anthropic", "anthropic.types.message_create_params", "Message", "opus sonnet haiku"),
        ("responses", "openai.types.responses.response_create_params", "Response", "astra sol terra luna"),
        ("chat", "openai.types.chat.completion_create_params", "Completion", "terra luna"),
    ],
)
async def test_bodies_are_what_the_sdks_types_describe(protocol, module, kind, models):
    adapter = TypeAdapter(getattr(import_module(module), f"{kind}CreateParamsStreaming"))
    image = Image("image/png", base64.b64encode(b"\x89PNG\r\n\x1a\n").decode())
    wishes = [{}, {"thinking": False}] + ([] if protocol == "chat" else [{"thinking": True, "effort": "max"}])
    for short, wish in itertools.product(models.split(), wishes):
        reads = Say("Let me see.", [Call("ReadFile", {"file_path": "a"})])
        provider = {"model": SHORT_NAMES[short].partition("/")[2]}
        async with talking_to(
            protocol, reads, Say("Done."), provider=provider, reasoning=protocol != "chat"
        ) as talk:
            await talk.send("Go", image, **wish)
            await talk.answer_calls(**wish)
            body = talk.sent.body
        assert undeclared(body, adapter.validate_python(body)) == []
        assert undeclared(body | {"made_up": 1}, adapter.validate_python(body | {"made_up": 1})) == [
            "made_up"
        ]


async def test_a_gateway_that_wants_responses_gets_it():
    refusal = HttpError(
        400, "Function tools with reasoning_effort are not supported. Use /v1/responses instead."
    )
    async with talking_to("responses", Say("Yes."), provider={"model": "gpt-6.2-sol", "api": None}) as talk:
        responses, talk.server.format = talk.server.format, ChatFormat("openai")
        with pytest.raises(ModelError, match=refusal.message) as raised:
            await talk.send("Go")
        talk.server.format = responses
        assert raised.value.mended and (await talk.send()).stop == "end"
        assert talk.last.model == "responses/gpt-6.2-sol"


async def test_claude_is_cached_behind_a_gateway():
    provider = {"model": "anthropic/claude-sonnet-5.6"}
    async with talking_to("chat", Say("Yes."), flavor="openrouter", provider=provider) as talk:
        first = await talk.send("word " * 2000)
        assert (await talk.send("More")).usage.cache_read_tokens == first.usage.input_tokens


@pytest.mark.parametrize(("configured", "window"), [(None, 32_768), (100_000, 32_768), (16_000, 16_000)])
async def test_ollama_is_asked_for_its_window(engine, configured, window):
    with ModelServer("chat", lambda r: Say("Yes."), flavor="ollama", context_window=32_768) as server:
        configure(providers=[server.provider(name="ollama", context_window=configured)])
        outcome = await engine.run(ONE.replace("Go", "word " * 5000))
    assert outcome.last_text == "Yes." and server.requests[0].output_limit == window // 4


async def test_a_commands_key_is_kept_from_the_model(engine, project):
    reads = Say(calls=[Call("ReadFile", {"file_path": "token"})])
    with ModelServer("chat", in_order(reads, Say("Done."))) as server:
        token = project.write("token", server.api_key)
        configure(providers=[server.provider(api_key=None, api_key_command=f"cat {token}")])
        await engine.run(ONE)
    assert "[REDACTED:mock.api_key]" in server.requests[1].tool_results[0]


@pytest.mark.exhaustive
def test_the_first_run_on_a_terminal_sets_a_provider_up(project):
    project.write("job.yaml", "{budget: {tokens: 1M}, phases: [{id: a, agent: Go}]}")
    assert "No model is set up" in project.run("flow", "run", "job.yaml", expect=2).stderr
    with (
        ModelServer(
            "chat", lambda r: Say(calls=[Call("Ping")]) if "Ping" in r.tools else Say("Hello.")
        ) as server,
        Terminal(project, "flow", "run", "job.yaml") as terminal,
    ):
        for key in ("wrong", server.api_key):
            terminal.answer("Number", "5")
            terminal.answer("Its address", server.base_url)
            terminal.answer("Model", "small")
            terminal.answer(r"not shown\): $", key)
            if key == "wrong":
                terminal.answer("fail: .*all the same", "n")
        terminal.expect("Saved in .*Hello")
        assert terminal.wait() == 0
        assert project.run("-p", "Go").stdout == "Hello.\n"
    assert (paths.home() / "config.yaml").stat().st_mode & 0o077 == 0


def test_a_start_time_on_macos_ignores_a_change_of_the_clock(monkeypatch):
    monkeypatch.setattr("mewcode.process.descendants.sys", SimpleNamespace(platform="darwin"))
    before = start_time(os.getpid())
    monkeypatch.setattr(psutil.Process, "create_time", lambda self: 3600.0)
    assert before and start_time(os.getpid()) == before


async def test_ollama_gets_one_call_at_a_time(engine):
    in_flight, most = [], []

    def respond(request):
        in_flight.append(request)
        time.sleep(0.05)
        most.append(len(in_flight))
        in_flight.pop()
        return Say("Yes.")

    with ModelServer("chat", respond, flavor="ollama") as server:
        configure(providers=[server.provider(name="ollama")])
        await engine.run(
            "{budget: {usd: 50}, phases: [{id: p, parallel: [{id: a, agent: A}, {id: b, agent: B}]}]}"
        )
    assert most == [1, 1]
