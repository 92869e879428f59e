"""What an observer can enclose of an agent's work."""

from dataclasses import dataclass

from mewcode.budget.usage import Usage
from mewcode.engine.activities import Activity
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.messages import ToolCall
from mewcode_steps.agent.model import Reply, Request
from mewcode_steps.agent.routing.candidate import Candidate
from mewcode_steps.agent.tool import ToolOutput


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
