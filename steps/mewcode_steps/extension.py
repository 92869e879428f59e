"""What a package needs to add tools and features. docs/extending.md lists the promised attributes."""

from mewcode_steps.agent.agent import ENVIRONMENT, Agent, Call, Feature, Section, Turn
from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.models.messages import Block
from mewcode_steps.models.messages import Text as TextBlock

__all__ = [
    "ENVIRONMENT",
    "Access",
    "Agent",
    "Block",
    "Call",
    "Feature",
    "Section",
    "TextBlock",
    "Tool",
    "ToolArguments",
    "ToolContext",
    "ToolError",
    "ToolOutput",
    "Turn",
]
