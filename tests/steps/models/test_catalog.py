"""Which server, key, price and limits a model's name stands for."""

import subprocess
import sys
from pathlib import Path

import pytest
from freezegun import freeze_time
from genai_prices import Usage as ListedUsage
from genai_prices import calc_price

from mewcode.base import plugins
from mewcode.base.errors import UsageError
from mewcode.base.usage import Rates, Usage
from mewcode.config.settings import Settings
from mewcode_steps.models.providers.catalog import open_model
from support.model_server import PROTOCOLS, ModelServer, Say
from support.model_server_client import Conversation, talking_to

LOCAL = {"name": "local", "protocol": "openai", "model": "qwen3", "base_url": "http://127.0.0.1:8000/v1"}


def opened(name=None, *providers):
    return open_model(name, Settings(providers=list(providers)), Path("/project"))


def info(**overrides):
    return opened(None, LOCAL | overrides).info


def test_the_default_is_the_first_provider_then_anthropic_then_openai(monkeypatch):
    with pytest.raises(UsageError, match=r"export ANTHROPIC_API_KEY=.*export OPENAI_API_KEY="):
        opened()
    monkeypatch.setenv("OPENAI_API_KEY", "fake")
    assert opened().info.identity == "responses/gpt-6.2-sol"
    assert opened().info.price is not None
    monkeypatch.setenv("ANTHROPIC_API_KEY", "fake")
    assert opened().info.identity == "anthropic/claude-sonnet-5-6"
    assert (
        opened(None, LOCAL, LOCAL | {"name": "second", "api_key": "${UNSET}"}).info.identity == "chat/qwen3"
    )


def test_a_providers_server_can_serve_another_model():
    priced = LOCAL | {"api_key": "key", "price": {"input": 1, "output": 2}, "context_window": 9000}
    model = opened("local/org/other:8b", priced)
    assert (model.info.name, model.endpoint.key, model.endpoint.url.port) == ("org/other:8b", "key", 8000)
    assert (model.info.price, model.info.context_window) == (None, 128_000)


def test_a_scheme_is_opened_by_its_plugin(monkeypatch):
    monkeypatch.setattr(plugins, "names", lambda group: {"mewcode.providers": ["mine"]}[group])
    monkeypatch.setattr(plugins, "load", lambda group, name: lambda *arguments: (name, *arguments))
    assert opened("mine:a/b:c.yaml") == ("mine", "a/b:c.yaml", Path("/project"))


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://localhost:11434/v1"),
        ("0.0.0.0", "http://localhost:11434/v1"),
        (":8080", "http://localhost:8080/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("gpu-box:9000", "http://gpu-box:9000/v1"),
        ("https://example.com/ollama/", "https://example.com/ollama/v1"),
    ],
)
def test_ollama_host(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "32768")
    monkeypatch.setenv("OPENAI_API_KEY", "fake")
    model = opened("ollama/qwen3:8b")
    assert (model.endpoint.url.geturl(), model.endpoint.key) == (url, None)
    assert (model.info.name, model.info.context_window, model.info.price) == ("qwen3:8b", 32768, None)


@pytest.mark.parametrize(
    ("name", "overrides", "words"),
    [
        ("anthropic/claude-opus-5-6", {}, "Run: export ANTHROPIC_API_KEY=..."),
        ("local", {"base_url": None}, "Run: export OPENAI_API_KEY=..."),
        ("local", {"api_key": "${MY_KEY}"}, "MY_KEY is not set, and provider 'local' needs it"),
        ("local", {"api_key": "sk-a\nb"}, "line break"),
        ("local", {"base_url": "localhost:8000"}, "not a valid URL"),
        ("local", {"base_url": "http://localhost:port"}, "not a valid URL"),
        ("local", {"protocol": "anthropic", "api": "chat"}, "only `protocol: openai`"),
        ("locl", {}, "Did you mean 'local'?"),
        ("qwen3", {}, "Did you mean 'local'"),
        ("claude-opus-5-6", {}, "Did you mean 'anthropic/claude-opus-5-6'?"),
        ("antropic/claude-opus-5-6", {}, "Did you mean 'anthropic/claude-opus-5-6'?"),
        ("ollama:qwen3:8b", {}, "Did you mean 'ollama/qwen3:8b'?"),
        ("scrip:a.yaml", {}, "Did you mean 'script:a.yaml'?"),
        ("openai/", {}, "Did you mean 'openai/ID'?"),
        ("zzz", {}, "Choose from: local, anthropic/ID, openai/ID, ollama/ID, script:"),
        ("", {}, "Choose from"),
    ],
)
def test_mistakes_say_what_to_do(name, overrides, words):
    with pytest.raises(UsageError) as caught:
        opened(name, LOCAL | overrides)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("base_url", "key"),
    [
        ("https://api.openai.com/v1", "from-environment"),
        ("https://eu.api.openai.com/v1", "from-environment"),
        ("http://api.openai.com/v1", None),
        ("https://api.openai.com.example.com/v1", None),
        ("https://api.openai.com@example.com/v1", None),
    ],
)
def test_the_vendors_key_is_chosen_only_for_the_vendor(monkeypatch, base_url, key):
    monkeypatch.setenv("OPENAI_API_KEY", "from-environment\r\n")
    assert opened(None, LOCAL | {"base_url": base_url}).endpoint.key == key


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("api_key", [None, "configured"])
async def test_no_ambient_credential_reaches_a_configured_server(protocol, api_key, monkeypatch):
    for vendor in ("ANTHROPIC", "OPENAI"):
        for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "PROFILE", "BASE_URL"):
            monkeypatch.setenv(f"{vendor}_{name}", "ambient")
        monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", "authorization: ambient\nX-Token: ambient")
    async with talking_to(protocol, Say("ok"), api_key=api_key) as talk:
        await talk.send("Go")
        assert "ambient" not in str(talk.sent.headers)


@pytest.mark.parametrize(
    ("protocol", "vendor", "ending"),
    [("anthropic", "anthropic", "/"), ("anthropic", "anthropic", "/v1"), ("chat", "openai", "/?version=1")],
)
async def test_the_environment_can_name_the_server(protocol, vendor, ending, monkeypatch):
    with ModelServer(protocol, lambda request: Say("ok")) as server:
        monkeypatch.setenv(f"{vendor.upper()}_BASE_URL", server.base_url + ending)
        monkeypatch.setenv(f"{vendor.upper()}_API_KEY", server.api_key)
        talk = Conversation({"name": "mine", "protocol": vendor, "model": "some-model"})
        await talk.send("Go")
        await talk.model.close()
    assert talk.last.text == "ok"


@pytest.mark.parametrize("model", ["gpt-6.2-sol", "gpt-5.5", "claude-haiku-5-5", "claude-haiku-4-5-20251001"])
@pytest.mark.parametrize("input_tokens", [100_000, 100_001, 272_000, 272_001])
def test_prices_agree_with_the_listing_in_every_tier(model, input_tokens):
    usage = {
        "input_tokens": input_tokens,
        "output_tokens": 900,
        "cache_read_tokens": 50,
        "cache_write_tokens": 70,
    }
    expected = calc_price(ListedUsage(**usage), model).total_price
    assert info(model=model).price.cost(Usage(**usage)) == pytest.approx(float(expected))


@pytest.mark.parametrize("model", ["qwen3", "gpt-oss-20b", "deepseek-v4-pro", "claude-opus-4-5-distill-7b"])
def test_an_unknown_server_is_not_given_someone_elses_price(model):
    assert info(model=model).price is None


def test_a_known_seller_is_priced_at_its_peak_rate():
    def price():
        return info(model="deepseek-v4-pro", base_url="https://api.deepseek.com").price

    peak = price()
    for hour in ("02", "20"):
        with freeze_time(f"2026-12-22 {hour}:00"):
            assert price() == peak is not None


def test_settings_win_and_missing_cache_rates_are_the_dearest():
    given = info(model="claude-opus-5-6", protocol="anthropic", price={"input": 8, "output": 9})
    assert given.price.base == Rates(8, 9, 8, 10)
    assert (given.context_window, given.max_output_tokens) == (1_000_000, 32_000)
    assert info(price={"input": 0, "output": 0}).price.cost(Usage(5, 5)) == 0
    assert info(context_window="8k").max_output_tokens == 2000
    assert info(max_output_tokens=50, max_retries=1).max_output_tokens == 50


def test_opening_a_fully_described_model_imports_nothing_heavy():
    provider = LOCAL | {"context_window": 9000, "price": {"input": 1, "output": 2}}
    program = f"""
import sys
from mewcode.config.settings import Settings
from mewcode_steps.models.providers.catalog import open_model
open_model(None, Settings(providers=[{provider}]), None)
print(sorted(sys.modules.keys() & {{"anthropic", "openai", "httpx2", "genai_prices"}}))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
