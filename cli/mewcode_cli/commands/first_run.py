"""Walks someone who has no model through choosing a provider."""

import asyncio
from typing import Any, NamedTuple

import typer

from mewcode.base import paths
from mewcode.base.text import harmless
from mewcode.config.loader import Config
from mewcode.config.settings import Settings
from mewcode.config.writer import settings_lock, write_settings
from mewcode.config.yaml_edits import appended
from mewcode.files.yaml_file import read_document
from mewcode_cli.commands.live_check import try_models
from mewcode_steps.models.providers.endpoint import VENDORS, ollama_url


class _Offer(NamedTuple):
    label: str
    provider: dict[str, Any]


def _offers() -> list[_Offer]:
    def vendor(name: str) -> dict[str, Any]:
        return {"name": name, "protocol": name, "model": VENDORS[name].default_model}

    def server(name: str, url: str) -> dict[str, Any]:
        return {"name": name, "protocol": "openai", "base_url": url}

    return [
        _Offer("Anthropic", vendor("anthropic")),
        _Offer("OpenAI", vendor("openai")),
        _Offer("OpenRouter", server("openrouter", "https://openrouter.ai/api/v1")),
        _Offer("Ollama", server("ollama", ollama_url()) | {"price": {"input": 0, "output": 0}}),
        _Offer("Another server that speaks OpenAI's format", server("server", "")),
    ]


def set_up_provider() -> bool:
    """False if the person leaves without one."""
    typer.echo("MewCode needs a model. Where is yours? Ctrl-C leaves.\n")
    try:
        while not _works(provider := _ask()) and not typer.confirm("Save it all the same?"):
            typer.echo()
    except typer.Abort:
        typer.echo()
        return False
    file = paths.private_folder(paths.home()) / "config.yaml"
    with settings_lock():
        text = read_document(file).text if file.exists() else ""
        write_settings(file, appended(text, str(file), ("providers",), None, provider))
    typer.echo(f"Saved in {file}.\n")
    return True


def _ask() -> dict[str, Any]:
    offers = {str(number): offer for number, offer in enumerate(_offers(), 1)}
    typer.echo("\n".join(f"  {number}. {offer.label}" for number, offer in offers.items()))
    while not (offer := offers.get(typer.prompt("Number").strip())):
        typer.echo(f"Type a number from 1 to {len(offers)}.")
    provider = offer.provider
    if provider.get("base_url") == "":
        provider["base_url"] = typer.prompt("Its address, such as http://localhost:8080/v1").strip()
    provider["model"] = typer.prompt("Model", default=provider.get("model")).strip()
    if provider["name"] != "ollama":
        question = "API key, or ${NAME} of a variable that holds it (not shown)"
        if key := typer.prompt(question, default="", show_default=False, hide_input=True).strip():
            provider["api_key"] = key
    return provider


def _works(provider: dict[str, Any]) -> bool:
    typer.echo("Trying it with one tiny request...")
    settings = Settings.model_validate({"providers": [provider]})
    (result,) = asyncio.run(try_models(Config(settings, {}), paths.home()))
    typer.echo(harmless(f"{result.status}: {result.detail}"))
    return result.status != "fail"
