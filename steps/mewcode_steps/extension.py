"""What a package needs to add tools, features and providers.

docs/extending.md lists the attributes that are promised.
"""

from mewcode.base.usage import Price, Rates, Usage
from mewcode_steps.agent.agent import ENVIRONMENT, Agent, Call, Feature, Section, Turn
from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.models.messages import Block, Message, ToolCall
from mewcode_steps.models.messages import Text as TextBlock
from mewcode_steps.models.protocol import Model, ModelError, ModelInfo, Reply, Request

__all__ = [
    "ENVIRONMENT",
    "Access",
    "Agent",
    "Block",
    "Call",
    "Feature",
    "Message",
    "Model",
    "ModelError",
    "ModelInfo",
    "Price",
    "Rates",
    "Reply",
    "Request",
    "Section",
    "TextBlock",
    "Tool",
    "ToolArguments",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolOutput",
    "Turn",
    "Usage",
]
