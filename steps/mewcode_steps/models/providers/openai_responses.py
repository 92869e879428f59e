"""The OpenAI Responses format, with nothing stored on the server."""

from mewcode_steps.models.messages import Block, Image, Reasoning, Text, ToolCall, ToolResult
from mewcode_steps.models.protocol import Prefix, Request
from mewcode_steps.models.providers.json_encoder import Json, dump, extend
from mewcode_steps.models.providers.schemas import object_schema
from mewcode_steps.models.providers.wire import (
    EncodedPrefix,
    Reader,
    StreamFailure,
    Wire,
    counted,
    data_url,
    instructions,
)

_KEEP_ALIVES = ("keepalive", "ping", "response.in_progress", "response.queued", None)


class OpenAIResponses(Wire):
    path = "/responses"

    def body(self, request: Request) -> bytes:
        options: Json = {"model": self.endpoint.model, "stream": True, "store": False}
        options["max_output_tokens"] = request.max_output_tokens
        thinking = self.thinking(request)
        if effort := self.openai_effort(request):
            # Only on request: OpenAI refuses summaries to organisations that it has not verified.
            options["reasoning"] = {"effort": effort} | ({"summary": "auto"} if thinking else {})
        system, tools = self.prefix(request)
        return extend(
            self.encode_options(options | self.cache_key(request.prefix)),
            instructions=system,
            tools=tools,
            input=self.items(request),
        )

    def encode_prefix(self, prefix: Prefix) -> EncodedPrefix:
        tools = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": object_schema(tool.parameters),
                # Strict mode, the default, would make every optional argument required.
                "strict": False,
            }
            for tool in prefix.tools
        ]
        system = instructions(prefix)
        return dump(system) if system else None, dump(tools) if tools else None

    def encode_blocks(self, role: str, blocks: list[Block]) -> tuple[list[Json], list[Json]]:
        if role == "assistant":
            return [], _output_items(blocks)
        results = [
            {
                "type": "function_call_output",
                "call_id": block.call_id,
                "output": self._parts([Text(block.text), *block.images]) if block.images else block.text,
            }
            for block in blocks
            if isinstance(block, ToolResult)
        ]
        parts = self._parts(blocks)
        return results, [{"type": "message", "role": "user", "content": parts}] if parts else []

    def _parts(self, blocks: list[Block]) -> list[Json]:
        return [
            {"type": "input_text", "text": block.text} | self.mark(block)
            if isinstance(block, Text)
            else {"type": "input_image", "image_url": data_url(block), "detail": "auto"}
            for block in blocks
            if isinstance(block, Text | Image)
        ]

    def reader(self) -> Reader:
        return _ResponseReader()


def _output_items(blocks: list[Block]) -> list[Json]:
    items: list[Json] = []
    for block in blocks:
        if isinstance(block, Reasoning) and (block.payload.keys() & {"encrypted_content", "content"}):
            items.append(dict(block.payload))
        elif isinstance(block, Text):
            content = [{"type": "output_text", "text": block.text, "annotations": []}]
            items.append(block.extra | {"type": "message", "role": "assistant", "content": content})
        elif isinstance(block, ToolCall):
            call = {"call_id": block.id, "name": block.name, "arguments": block.arguments}
            items.append(block.extra | {"type": "function_call"} | call)
    # An id makes the server look for the item's reasoning, which it has only if we send it sealed.
    if not any("encrypted_content" in item for item in items):
        for item in items:
            item.pop("id", None)
    return items


class _ResponseReader(Reader):
    """Reads whole items from `output_item.done`; the copies in earlier events may be partial."""

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._unfinished_text: list[str] = []

    def feed(self, event: Json) -> bool:
        kind = event.get("type")
        match kind:
            case "response.output_text.delta" | "response.refusal.delta":
                self._unfinished_text.append(event["delta"])
                self.deltas.append(("text", event["delta"]))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.deltas.append(("thinking", event["delta"]))
            case "response.function_call_arguments.delta" if event.get("delta"):
                self.deltas.append(("call", event["delta"]))
            case "response.output_item.done":
                self._items.append(event["item"])
                if event["item"]["type"] == "message":
                    self._unfinished_text.clear()
            case "response.completed" | "response.incomplete" | "response.failed":
                self._finish(event["response"], kind.removeprefix("response."))
            case "error":
                raise StreamFailure(event.get("error") or event)
            case None if event.get("error"):
                raise StreamFailure(event["error"])
        return kind not in _KEEP_ALIVES and event.get("delta") != ""

    def _finish(self, response: Json, outcome: str) -> None:
        usage = response.get("usage") or {}
        cache = usage.get("input_tokens_details") or {}
        self.usage = counted(
            usage.get("input_tokens"),
            usage.get("output_tokens"),
            cache.get("cached_tokens"),
            cache.get("cache_write_tokens"),
        )
        outcomes = (outcome, response.get("status"))
        if "failed" in outcomes or "cancelled" in outcomes:
            raise StreamFailure(response.get("error") or "the response failed")
        if len(output := response.get("output") or []) > len(self._items):
            self._items = output
            self._unfinished_text.clear()

        # llama.cpp calls every response completed, and has no such field.
        self.reports_limit = "incomplete_details" in response
        reason = (response.get("incomplete_details") or {}).get("reason")
        parts = [part for item in self._items for part in item.get("content") or ()]
        if reason == "content_filter" or any(part.get("type") == "refusal" for part in parts):
            self.stop = "refusal"
        elif "incomplete" in outcomes or any(item.get("status") == "incomplete" for item in self._items):
            self.stop = "length"
        else:
            self.stop = "end"
        self.exhausted = True

    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        for item in self._items:
            match item["type"]:
                case "reasoning":
                    payload = {key: value for key, value in item.items() if value and key != "status"}
                    blocks.append(Reasoning({"summary": []} | payload))
                case "message":
                    text = "".join(part.get("text") or part.get("refusal") or "" for part in item["content"])
                    blocks.append(Text(text, _kept(item, "id", "status", "phase")))
                case "function_call":
                    call_id, extra = item.get("call_id") or "", _kept(item, "id", "namespace")
                    blocks.append(ToolCall(call_id, item["name"], item.get("arguments") or "", extra))
        return [*blocks, Text("".join(self._unfinished_text))]


def _kept(item: Json, *names: str) -> Json:
    return {name: item[name] for name in names if item.get(name)}
