"""The lines that an editor may send to `mewcode chat --rpc`."""

import json
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from mewcode.base.errors import suggest
from mewcode_cli.chat.headless.stdin import MAX_BYTES
from mewcode_cli.chat.headless.turns import RequestId


class Refusal(Exception):
    """Of one request. The session goes on."""

    def __init__(self, code: str, message: str, request_id: RequestId = None) -> None:
        super().__init__(message)
        self.code = code
        self.request_id = request_id


class RpcRequest(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    type: str
    id: RequestId = None


class PromptRequest(RpcRequest):
    text: str
    literal: bool = False
    attachments: list[str] = []

    @field_validator("text")
    @classmethod
    def _says_something(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("it is empty")
        return text


class Steer(PromptRequest):
    pass


class Cancel(RpcRequest):
    pass


class Approve(RpcRequest):
    dialog: int
    allow: bool
    note: str = ""


class AnswerRequest(RpcRequest):
    dialog: int
    value: str | None
    note: str = ""


_TYPES: dict[str, type[RpcRequest]] = {
    "prompt": PromptRequest,
    "steer": Steer,
    "cancel": Cancel,
    "approve": Approve,
    "answer": AnswerRequest,
}


def parse_request(line: bytes) -> RpcRequest:
    """Raises `Refusal`."""
    data = _as_object(line)
    request_id, name = data.get("id"), data.get("type")
    if isinstance(request_id, bool) or not isinstance(request_id, RequestId):
        raise Refusal("invalid", "The 'id' must be a string or a whole number.")
    if not isinstance(name, str) or name not in _TYPES:
        shown = str(name)[:80]
        raise Refusal("unknown_type", f"The 'type' cannot be '{shown}'. {suggest(shown, _TYPES)}", request_id)
    try:
        return _TYPES[name].model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        field, known = ".".join(map(str, problem["loc"]))[:80], _TYPES[name].model_fields
        why = problem["msg"].removeprefix("Value error, ") + "."
        if problem["type"] == "extra_forbidden":
            why = f"There is no such field. {suggest(field, known)}"
        raise Refusal("invalid", f"'{field}' of {name}: {why}", request_id) from None


def _as_object(line: bytes) -> dict[str, Any]:
    if len(line) > MAX_BYTES:
        limit = f"{MAX_BYTES // 1_000_000} MB"
        raise Refusal("too_long", f"The line is over {limit}. Send a file's path in 'attachments' instead.")
    try:
        data = json.loads(line.decode("utf-8-sig"))
        # Half of a surrogate pair, as an editor's selection may end in, is refused by every provider.
        data = json.loads(json.dumps(data, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError) as error:
        raise Refusal("parse", f"The line is not JSON in UTF-8: {error}") from None
    if not isinstance(data, dict):
        raise Refusal("parse", 'A request is an object, such as {"type": "prompt", "text": "Hello"}.')
    return data
