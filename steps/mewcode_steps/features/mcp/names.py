"""The names of MCP tools: `mcp__SERVER__TOOL`, in a form that every provider accepts."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase

from mewcode.config.rules import plain_tool_name
from mewcode_steps.features.mcp.settings import McpServerSettings

PREFIX = "mcp__"
MAX_NAME = 64
_HASH_LENGTH = 6


def server_of(name: str) -> str | None:
    return name.removeprefix(PREFIX).partition("__")[0] if name.startswith(PREFIX) else None


def every_tool_of(server: str) -> str:
    return f"{PREFIX}{server}__*"


def full_names(server: str, own_names: Iterable[str]) -> dict[str, str]:
    """By the server's own names. One that is too long, or alike another once plain, ends in a hash."""
    start = f"{PREFIX}{server}__"
    plain = {own: start + plain_tool_name(own).replace("*", "_") for own in own_names}
    uses = Counter(plain.values())

    def distinct(own: str, name: str) -> str:
        if own and len(name) <= MAX_NAME and (name == start + own or (own.isascii() and uses[name] == 1)):
            return name
        digest = hashlib.sha256(own.encode(errors="replace")).hexdigest()[:_HASH_LENGTH]
        return f"{name[: MAX_NAME - _HASH_LENGTH - 1]}_{digest}"

    return {own: distinct(own, name) for own, name in plain.items()}


def is_set_read_only(settings: McpServerSettings, name: str) -> bool:
    """Whether the user's `read_only` covers the tool, by its full name or the part after the server's."""
    forms = (name, name.removeprefix(f"{PREFIX}{settings.name}__"))
    return any(fnmatchcase(form, plain_tool_name(each)) for each in settings.read_only for form in forms)
