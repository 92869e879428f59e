"""`doctor --live`: one tiny request to each model, which must call a tool."""

import asyncio
import time
from pathlib import Path

from mewcode.base.errors import MewError
from mewcode.config.loader import Config
from mewcode_cli.commands.checkup import CheckResult
from mewcode_steps.models.messages import Message, Text, ToolCall
from mewcode_steps.models.protocol import Model, ModelError, Prefix, Reply, Request, ToolDefinition
from mewcode_steps.models.providers.catalog import open_model
from mewcode_steps.models.providers.remote import RemoteModel

SECONDS = 60
MAX_OUTPUT = 1024
MAX_MENDS = 3
USEFUL_WINDOW = 16_000
_PING = ToolDefinition("Ping", "Checks the connection.", {"type": "object", "properties": {}})


async def try_models(config: Config, directory: Path) -> list[CheckResult]:
    names: list[str | None] = [provider.name for provider in config.settings.providers]
    return await asyncio.gather(*(_try(name, config, directory) for name in names or [None]))


async def _try(name: str | None, config: Config, directory: Path) -> CheckResult:
    subject, began = f"live {name or 'default model'}", time.monotonic()
    try:
        model = open_model(name, config.settings, directory)
        try:
            async with asyncio.timeout(SECONDS):
                if isinstance(model, RemoteModel):
                    await model.measure()
                reply = await _ask(model)
        finally:
            await model.close()
    except TimeoutError:
        return CheckResult("fail", subject, f"no answer in {SECONDS} s. Check its base_url, and any proxy.")
    except MewError as error:
        return CheckResult("fail", subject, config.secrets().redact_text(str(error)))
    if not any(isinstance(block, ToolCall) for block in reply.blocks):
        if reply.stop == "length":
            return CheckResult("warn", subject, f"it answers, but called no tool in {MAX_OUTPUT} tokens")
        return CheckResult(
            "fail",
            subject,
            "it answers, but calls no tool. Use another model, or give the server a tool parser.",
        )
    if (window := model.info.context_window) < USEFUL_WINDOW:
        remedy = "For Ollama, restart the server with OLLAMA_CONTEXT_LENGTH=32768."
        return CheckResult(
            "warn", subject, f"its window of {window:,} tokens is too small for code. {remedy}"
        )
    if reply.usage is None:
        return CheckResult("warn", subject, "it calls tools, but reports no usage, so costs are estimated")
    return CheckResult("ok", subject, f"it called a tool in {time.monotonic() - began:.1f} s")


async def _ask(model: Model, mends: int = MAX_MENDS) -> Reply:
    prompt = Message("user", (Text("Call the Ping tool now."),))
    request = Request(Prefix("", "", (_PING,)), [prompt], min(MAX_OUTPUT, model.info.max_output_tokens))
    try:
        return await model.stream(request, lambda channel, text: None)
    except ModelError as error:
        if error.mended and mends:
            return await _ask(model, mends - 1)
        raise
