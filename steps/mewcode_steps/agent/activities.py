"""What an observer can enclose of an agent's work."""

from dataclasses import dataclass

from mewcode.base.usage import Usage
from mewcode.engine.observers import Activity
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.tool import ToolOutput
from mewcode_steps.models.messages import ToolCall
from mewcode_steps.models.protocol import Reply, Request
from mewcode_steps.models.routing.route import Candidate


@dataclass
class AgentActivity(Activity):
    """It may turn out to be a replay, with no model call or tool call inside."""

    agent: Agent


@dataclass
class ModelActivity(Activity):
    """One request."""

    candidate: Candidate
    request: Request
    usage: Usage
    """What the ledger is charged."""
    reply: Reply | None = None
    first_text_at: float | None = None
    """Unix time."""


@dataclass
class ToolActivity(Activity):
    agent: Agent
    requested: ToolCall
    output: ToolOutput | None = None
