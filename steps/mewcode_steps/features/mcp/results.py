"""Turns what a server returns into what a model reads."""

import base64
import hashlib
import json
import mimetypes
from contextlib import suppress
from pathlib import Path
from typing import Any

from mewcode_steps.agent.tool import ToolOutput
from mewcode_steps.models.images import MAX_IMAGE_BYTES, MAX_IMAGE_SIDE, dimensions, image_type
from mewcode_steps.models.messages import Image

MAX_IMAGES = 5
Json = dict[str, Any]


def tool_output(result: Json, scratch: Path) -> ToolOutput:
    reader = _Reader(scratch)
    texts = [reader.block(block) for block in result.get("content", ())]
    if "structuredContent" in result and not _repeats(result["structuredContent"], texts):
        structured = json.dumps(result["structuredContent"], ensure_ascii=False)
        for encoded in reader.encoded:
            structured = structured.replace(f'"{encoded}"', '"(as above)"')
        texts.append(structured)
    return reader.output(texts, is_error=bool(result.get("isError")))


def resource_output(result: Json, scratch: Path) -> ToolOutput:
    reader, contents = _Reader(scratch), result["contents"]
    return reader.output([reader.resource(each, labelled=len(contents) > 1) for each in contents])


def prompt_output(result: Json, scratch: Path) -> ToolOutput:
    """Roles are named only if the prompt is a dialogue, so that a plain one can be sent as it is."""
    reader, messages = _Reader(scratch), result["messages"]
    is_dialogue = any(each["role"] != "user" for each in messages)
    return reader.output(
        [(f"{each['role']}: " if is_dialogue else "") + reader.block(each["content"]) for each in messages]
    )


def _repeats(structured: Any, texts: list[str]) -> bool:
    """Servers are asked to send both forms, and their SDKs wrap a plain value in one key."""
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    parsed = list(map(_parsed, texts))
    return any(form in (texts, parsed, *texts, *parsed) for form in (structured, *wrapped) if texts)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


class _Reader:
    def __init__(self, scratch: Path) -> None:
        self.encoded: list[str] = []
        self._scratch = scratch
        self._images: list[Image] = []

    def output(self, texts: list[str], *, is_error: bool = False) -> ToolOutput:
        text = "\n".join(texts)
        text = text if text.strip() else "(The server returned nothing.)"
        is_labelled = not is_error or text.lower().startswith("error")
        return ToolOutput(text if is_labelled else f"Error: {text}", is_error, tuple(self._images))

    def block(self, block: Json) -> str:
        match block["type"]:
            case "text":
                return str(block["text"])
            case "image" | "audio":
                return self._binary(block["data"], block["mimeType"])
            case "resource":
                return self.resource(block["resource"], labelled=True)
            case "resource_link":
                return f"[Resource, for ReadMcpResource: {resource_line(block)}]"
        return json.dumps(block, ensure_ascii=False)

    def resource(self, content: Json, *, labelled: bool) -> str:
        body = (
            content["text"] if "text" in content else self._binary(content["blob"], content.get("mimeType"))
        )
        return f"[Resource {content['uri']}]\n{body}" if labelled else str(body)

    def _binary(self, encoded: str, claimed: str | None) -> str:
        """An image is judged by its bytes: one that a provider refuses would fail every later request."""
        claimed = claimed or "application/octet-stream"
        try:
            data = base64.b64decode(encoded)
        except ValueError:
            return f"[Damaged {claimed} data was left out.]"
        self.encoded += [encoded] if encoded else []
        kind = image_type(data)
        size = dimensions(data, kind) if kind else None
        fits = len(data) <= MAX_IMAGE_BYTES and len(self._images) < MAX_IMAGES
        if kind and size and fits and max(size.width, size.height) <= MAX_IMAGE_SIDE:
            self._images.append(Image(kind, base64.b64encode(data).decode()))
            return f"[Image: {kind}, {size.width}x{size.height}]"
        suffix = mimetypes.guess_extension(kind or claimed) or ".bin"
        file = self._scratch / f"mcp-{hashlib.sha256(data).hexdigest()[:16]}{suffix}"
        # Commands can write here, and may have left a link by this name.
        file.unlink(missing_ok=True)
        with file.open("xb") as saved:
            saved.write(data)
        return f"[{len(data):,} bytes of {kind or claimed} cannot be shown, and were saved in {file}]"


def resource_line(resource: Json) -> str:
    about = ", ".join(resource[key] for key in ("name", "mimeType") if resource.get(key))
    return _described(f"{resource.get('uri') or resource.get('uriTemplate')} ({about})", resource)


def prompt_line(prompt: Json) -> str:
    arguments = [
        each["name"] + ("?" if not each.get("required") else "") for each in prompt.get("arguments", ())
    ]
    return _described(f"{prompt['name']}({', '.join(arguments)})", prompt)


def _described(head: str, item: Json) -> str:
    description = " ".join(item.get("description", "").split())[:200]
    return f"{head}: {description}" if description else head
