"""Reads a server's lists to their end, whatever is amiss in them."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, Literal

from mcp import Client, types
from mcp.shared.exceptions import MCPError, SessionNotFoundError
from pydantic import BaseModel, ValidationError

MAX_PAGES = 1000
log = logging.getLogger("mewcode.mcp")

Json = dict[str, Any]
Listing = Literal["tools", "prompts", "resources", "resource_templates"]


async def mend_tools(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
    """The SDK refuses a whole list for one malformed tool."""
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    return result | {"tools": list(filter(None, map(_mended, result["tools"])))}


def _mended(tool: Any) -> Json | None:
    try:
        # Results are not checked, so a fault in their schema need not matter.
        mended = {key: value for key, value in tool.items() if key != "outputSchema" and value is not None}
        schema = mended["inputSchema"] = mended.get("inputSchema", {}) | {"type": "object"}
        properties, required = schema.pop("properties", None) or {}, schema.pop("required", None) or []
        schema["properties"] = {
            name: each if isinstance(each, dict | bool) else {} for name, each in properties.items()
        }
        # Schemas made with zod require what has a default, though their servers do not.
        optional = {name for name, each in properties.items() if isinstance(each, dict) and "default" in each}
        if required := [name for name in required if isinstance(name, str) and name not in optional]:
            schema["required"] = required
        types.Tool.model_validate(mended)
    except (AttributeError, TypeError, ValidationError):
        log.warning("A malformed MCP tool was left out: %.200r", tool)
        return None
    return mended


async def all_pages(client: Client, kind: Listing) -> list[Json]:
    if getattr(client.server_capabilities, "resources" if kind == "resource_templates" else kind) is None:
        return []
    items: list[Json] = []
    cursors: list[str | None] = [None]
    while len(cursors) <= MAX_PAGES:
        try:
            page = await getattr(client, f"list_{kind}")(cursor=cursors[-1])
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND and not isinstance(error, SessionNotFoundError):
                return items
            raise
        items += map(plain, getattr(page, kind))
        # None is among them, so the last page ends this as a server that goes in circles does.
        if (page.next_cursor or None) in cursors:
            return items
        cursors.append(page.next_cursor)
    raise RuntimeError(f"Its list of {kind.replace('_', ' ')} has over {MAX_PAGES:,} pages")


def plain(result: BaseModel) -> Json:
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)
