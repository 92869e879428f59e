"""`script:FILE`: a model that reads its replies from a file, for tests and demonstrations.

A reply is chosen by the phase's path and the turn, never by a counter, so a script behaves the
same across resumes and in parallel branches.
"""

import asyncio
import json
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from mewcode.base.units import Duration, Tokens
from mewcode.base.usage import Price, Rates, Usage
from mewcode.config.settings import PriceSettings
from mewcode.files.model import Data, FileModel
from mewcode.files.validation import validate_document
from mewcode.files.yaml_file import read_document
from mewcode_steps.models.messages import Block, Text, ToolCall, ToolResult
from mewcode_steps.models.protocol import ModelError, ModelInfo, OnDelta, Reply, Request
from mewcode_steps.models.summaries import is_inserted, is_summary
from mewcode_steps.models.tokens import size_of

BYTES_PER_TOKEN = 4


class ScriptedTurn(FileModel):
    text: str = ""
    output: Data = None
    calls: list[dict[str, dict[str, Data]]] = Field(default_factory=list)
    delay: Duration = 0

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"text": value} if isinstance(value, str) else value

    def blocks(self, turn: int) -> tuple[Block, ...]:
        text = json.dumps(self.output, ensure_ascii=False) if "output" in self.model_fields_set else self.text
        calls = [
            ToolCall(f"call_{turn}_{index}", name, json.dumps(arguments, ensure_ascii=False))
            for index, (name, arguments) in enumerate(pair for call in self.calls for pair in call.items())
        ]
        return (*([Text(text)] if text else []), *calls)


class ScriptedAgent(FileModel):
    phase: str = "*"
    when: str = ""
    attempt: int | None = None
    turns: list[ScriptedTurn] = Field(min_length=1)

    def answers(self, request: Request) -> bool:
        # Side calls and sub-agents lie below their agent's path, at steps that start with `~`.
        if request.path.count("~") != self.phase.count("~"):
            return False
        if self.attempt not in (None, request.attempt) or not fnmatchcase(
            f"/{request.path}/", f"*/{self.phase}/*"
        ):
            return False
        return not self.when or self.when in _prompt(request)


class Script(FileModel):
    replies: list[ScriptedAgent]
    price: PriceSettings = PriceSettings.model_construct(input=0, output=0)
    context_window: Tokens = 200_000
    max_output_tokens: Tokens = 16_000

    @model_validator(mode="before")
    @classmethod
    def _from_turns(cls, value: Any) -> Any:
        return {"replies": [{"turns": value}]} if isinstance(value, list) else value


def _prompt(request: Request) -> str:
    """What the phase was given: the user's messages before its first reply."""
    replies_left, texts = request.turn - 1, list[str]()
    for message in reversed(request.messages):
        if is_summary(message):
            # The phase's first replies may be gone. Its prompt comes next, unless that is the task.
            following = request.messages[request.messages.index(message) + 1 :][:1]
            texts = texts or [
                each.text for each in following if each.role == "user" and not is_inserted(each)
            ]
            break
        if is_inserted(message):
            continue
        if message.role == "assistant":
            replies_left -= 1
        elif replies_left == 0 and not any(isinstance(block, ToolResult) for block in message.blocks):
            texts.append(message.text)
    return "\n".join(reversed(texts)) or request.messages[0].text


class ScriptedModel:
    def __init__(self, script: Script, name: str) -> None:
        self._script = script
        self._name = name
        rates = Rates(script.price.input, script.price.output, script.price.input, script.price.input)
        self.info = ModelInfo(
            "a scripted model", "script", script.context_window, script.max_output_tokens, Price(rates)
        )

    def has_replies_for(self, step: str) -> bool:
        return any(step in each.phase for each in self._script.replies)

    def turn_for(self, request: Request) -> ScriptedTurn | None:
        agent = next((each for each in self._script.replies if each.answers(request)), None)
        return agent.turns[request.turn - 1] if agent and request.turn <= len(agent.turns) else None

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        if (turn := self.turn_for(request)) is None:
            raise ModelError(
                "rejected", f"{self._name} has no reply for turn {request.turn} of {request.path}. Add one."
            )
        await asyncio.sleep(turn.delay)
        blocks = turn.blocks(request.turn)
        sent = len(request.prefix.system) + sum(size_of(message.blocks) for message in request.messages)
        usage = Usage(sent // BYTES_PER_TOKEN, size_of(blocks) // BYTES_PER_TOKEN)
        if usage.input_tokens > self.info.context_window:
            message = f"The request has {usage.input_tokens:,} tokens, above the script's context_window."
            raise ModelError("overflow", message)
        if usage.output_tokens > request.max_output_tokens:
            return Reply((), "length", usage._replace(output_tokens=request.max_output_tokens))
        if blocks and isinstance(blocks[0], Text):
            on_delta("text", blocks[0].text)
        return Reply(blocks, "end", usage)

    async def close(self) -> None:
        pass


def open_scripted_model(file: str, directory: Path) -> ScriptedModel:
    document = read_document(directory / Path(file).expanduser(), file)
    return ScriptedModel(validate_document(Script, document), file)
