"""The Anthropic Messages format."""

import json
from collections import defaultdict

from mewcode_steps.models.messages import Block, Image, Reasoning, Text, ToolCall, ToolResult
from mewcode_steps.models.protocol import Channel, Prefix, Request
from mewcode_steps.models.providers.history import WireTurn
from mewcode_steps.models.providers.json_encoder import Json, array, dump, extend
from mewcode_steps.models.providers.schemas import object_schema
from mewcode_steps.models.providers.wire import EncodedPrefix, Reader, Stop, StreamFailure, Wire, counted

_STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "pause",
    "refusal": "refusal",
    **dict.fromkeys(("end_turn", "tool_use", "stop_sequence", "stop", "tool_calls"), "end"),
}
"""Any other reason, such as `server_timeout`, is a failure."""
_MARK = b',"cache_control":{"type":"ephemeral"}'
_LONG_MARK = b',"cache_control":{"type":"ephemeral","ttl":"1h"}'
_THINKING_BUDGETS = {"low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 32768}
_MIN_THINKING_BUDGET = 1024
_CHANNELS: dict[str, Channel] = {"text": "text", "thinking": "thinking", "partial_json": "call"}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class AnthropicMessages(Wire):
    path = "/v1/messages"

    def body(self, request: Request) -> bytes:
        options = {"model": self.endpoint.model, "max_tokens": request.max_output_tokens, "stream": True}
        options |= self._reasoning(request)
        history = self.history(request)
        # A breakpoint looks back only 20 blocks, so the previous request's is repeated too.
        recent = [_marked(turn) if turn.role == "user" else turn for turn in history.recent]
        messages = [*history.settled, *map(self.encode_turn, recent)]
        system, tools = self.prefix(request)
        if (
            tools
            and system
            and any(isinstance(b, Text) and b.ends_shared_part for b in request.messages[0].blocks)
        ):
            tools = tools.removesuffix(_MARK + b"}]") + b"}]"  # A request may have only four.
        if request.cached_long and self.takes("ttl"):
            tools, system = (part and part.replace(_MARK, _LONG_MARK) for part in (tools, system))
            if request.cached_long == "all":
                messages = [_lasting(each) for each in messages]
        return extend(self.encode_options(options), tools=tools, system=system, messages=messages)

    def _reasoning(self, request: Request) -> Json:
        traits, thinking, effort = self.traits, self.thinking(request), request.effort
        is_claude, options = traits.maker == "anthropic", {}
        if thinking is False and (traits.thinking == "by default" or not is_claude):
            options["thinking"] = Json(type="disabled")
        elif traits.thinking == "budget":
            budget = min(_THINKING_BUDGETS[effort or "medium"], request.max_output_tokens // 2)
            if (thinking or (thinking is None and effort and is_claude)) and budget >= _MIN_THINKING_BUDGET:
                options["thinking"] = {"type": "enabled", "budget_tokens": budget}
        elif thinking or traits.thinking != "on request":
            # Without summaries a long thought sends only pings, and would look like a stalled stream.
            options["thinking"] = {"type": "adaptive", "display": "summarized"}
            effort = effort or ("low" if thinking is False else None)
        return options | ({"output_config": {"effort": self.taken(effort)}} if effort else {})

    def encode_turn(self, turn: WireTurn) -> bytes:
        return b'{"role":"%b","content":[%b]}' % (turn.role.encode(), super().encode_turn(turn))

    def encode_prefix(self, prefix: Prefix) -> EncodedPrefix:
        system = [_with_breakpoint(dump(_block(Text(prefix.system))))] if prefix.system.strip() else []
        if prefix.environment.strip():
            system.append(dump(_block(Text(prefix.environment))))
        # Or a large write is silent for minutes, and looks like a stalled stream.
        eager = {"eager_input_streaming": True} if self.takes("eager_input_streaming") else {}
        tools = [
            dump(
                {"name": t.name, "description": t.description, "input_schema": object_schema(t.parameters)}
                | eager
            )
            for t in prefix.tools
        ]
        if tools:
            tools[-1] = _with_breakpoint(tools[-1])
        return array(system) if system else None, array(tools) if tools else None

    def encode_blocks(self, role: str, blocks: list[Block]) -> tuple[list[Json], list[Json]]:
        results = [_block(block) for block in blocks if isinstance(block, ToolResult)]
        return results, [_block(block) for block in blocks if not isinstance(block, ToolResult)]

    def reader(self) -> Reader:
        return _MessageReader()


def _with_breakpoint(encoded: bytes) -> bytes:
    return encoded if encoded.endswith(_MARK + b"}") else encoded[:-1] + _MARK + b"}"


def _lasting(message: bytes) -> bytes:
    """The model's own turns have no breakpoint, but a call's arguments could look like one."""
    return message.replace(_MARK, _LONG_MARK) if message.startswith(b'{"role":"user"') else message


def _marked(turn: WireTurn) -> WireTurn:
    *pieces, last = turn.results + turn.rest
    return WireTurn(turn.role, rest=[*pieces, _with_breakpoint(last)])


def _block(block: Block) -> Json:
    match block:
        case Text():
            mark = {"cache_control": {"type": "ephemeral"}} if block.ends_shared_part else {}
            return {"type": "text", "text": block.text, **mark}
        case Image():
            source = {"type": "base64", "media_type": block.media_type, "data": block.data}
            return {"type": "image", "source": source}
        case Reasoning():
            return block.payload
        case ToolCall():
            arguments = json.loads(block.arguments)
            return {"type": "tool_use", "id": block.id, "name": block.name, "input": arguments}
        case ToolResult():
            content = [_block(Text(block.text)), *map(_block, block.images)] if block.images else block.text
            result: Json = {"type": "tool_result", "tool_use_id": block.call_id, "content": content}
            return result | {"is_error": True} if block.is_error else result


class _MessageReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._started: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._counts: Json = {}
        self._reason: str | None = None

    def feed(self, event: Json) -> bool:
        match event.get("type"):
            case "content_block_delta":
                if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                    return self._add(event["index"], field, event["delta"][field])
            case "content_block_start":
                block = self._started[event["index"]] = event["content_block"]
                for field in ("text", "thinking", "signature"):
                    self._add(event["index"], field, block.get(field))
            case "message_start":
                self._counts = event["message"].get("usage") or {}
            case "message_delta":
                self._reason = event["delta"].get("stop_reason") or self._reason
                self.category = (event["delta"].get("stop_details") or {}).get("category") or self.category
                if event.get("usage"):
                    self._count(event["usage"])
            case "message_stop":
                if self._reason not in _STOPS:
                    raise StreamFailure(f"the reply stopped with {self._reason or 'no reason'}")
                self.stop, self.exhausted = _STOPS[self._reason], True
            case "error" | None if "error" in event:
                raise StreamFailure(event["error"])
            case "content_block_stop":
                pass
            case _:
                return False
        return True

    def _add(self, index: int, field: str, piece: str | None) -> bool:
        if piece:
            self._pieces[index, field].append(piece)
            if field in _CHANNELS:
                self.deltas.append((_CHANNELS[field], piece))
        return bool(piece)

    def _count(self, reported: Json) -> None:
        counts = self._counts
        counts |= {name: count for name, count in reported.items() if count}
        read, written = counts.get("cache_read_input_tokens"), counts.get("cache_creation_input_tokens")
        total = (counts.get("input_tokens") or 0) + (read or 0) + (written or 0)
        usage = counted(total, counts.get("output_tokens"), read, written)
        long = (counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens")
        self.usage = usage and usage._replace(long_write_tokens=int(long or 0))

    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        for index, block in self._started.items():
            joined = {field: "".join(self._pieces[index, field]) for field in _DELTA_FIELDS.values()}
            match block["type"]:
                case "text":
                    blocks.append(Text(joined["text"]))
                case "thinking":
                    blocks.append(Reasoning(block | {key: joined[key] for key in ("thinking", "signature")}))
                case "redacted_thinking":
                    blocks.append(Reasoning(block))
                case "tool_use":
                    arguments = joined["partial_json"] or json.dumps(block.get("input") or {})
                    blocks.append(ToolCall(block.get("id") or "", block["name"], arguments))
        return blocks
