"""The name under which provider plugins have always found the model protocol."""

from mewcode.base.usage import Price, Usage
from mewcode_steps.models.messages import Block, Message
from mewcode_steps.models.protocol import (
    Effort,
    Model,
    ModelError,
    ModelInfo,
    OnDelta,
    Prefix,
    Reply,
    Request,
    ToolDefinition,
)

__all__ = [
    "Block",
    "Effort",
    "Message",
    "Model",
    "ModelError",
    "ModelInfo",
    "OnDelta",
    "Prefix",
    "Price",
    "Reply",
    "Request",
    "ToolDefinition",
    "Usage",
]
