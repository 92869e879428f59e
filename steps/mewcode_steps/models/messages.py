"""A conversation in a form that belongs to no vendor. The stored form is part of the journal's format."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

SHARED = {"shared": True}


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    extra: dict[str, Any] = field(default_factory=dict)
    """Fields that the provider wants back with this block, such as a message's `phase`."""

    @property
    def ends_shared_part(self) -> bool:
        """Other agents' requests are the same up to here, so this is a place to cache."""
        return SHARED.items() <= self.extra.items()


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str
    data: str
    """Base64."""


@dataclass(frozen=True, slots=True)
class Reasoning:
    """The provider's own block, possibly signed: replayed unchanged, and only to the same model."""

    payload: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """The JSON text as the model wrote it, which may be invalid."""
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


Block = Text | Image | Reasoning | ToolCall | ToolResult


@dataclass(frozen=True, slots=True)
class Message:
    """Tool results travel in a user message. Two messages in a row may have the same role."""

    role: Literal["user", "assistant"]
    blocks: tuple[Block, ...]
    model: str = ""
    """The `ModelInfo.identity` of an assistant message's author."""
    encoded: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """Wire forms by model identity, so that an adapter encodes each message once."""

    @property
    def text(self) -> str:
        return "\n\n".join(block.text for block in self.blocks if isinstance(block, Text) and block.text)

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [block for block in self.blocks if isinstance(block, ToolCall)]


_TYPES: dict[str, type[Block]] = {
    "text": Text,
    "image": Image,
    "reasoning": Reasoning,
    "tool_call": ToolCall,
    "tool_result": ToolResult,
}
_NAMES = {block_type: name for name, block_type in _TYPES.items()}


def store_block(block: Block) -> dict[str, Any]:
    stored: dict[str, Any] = {"type": _NAMES[type(block)]}
    for name in (each.name for each in fields(block)):
        value = getattr(block, name)
        if value or name not in ("extra", "images", "is_error"):
            stored[name] = [store_block(image) for image in value] if name == "images" else value
    return stored


def load_block(stored: dict[str, Any]) -> Block:
    values = {name: value for name, value in stored.items() if name != "type"}
    if "images" in values:
        values["images"] = tuple(map(load_block, values["images"]))
    return _TYPES[stored["type"]](**values)
