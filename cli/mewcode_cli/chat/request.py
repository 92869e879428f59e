"""What the command line asked of a chat. Imports no engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ChatRequest:
    directory: Path
    workflow: str = "chat"
    inputs: Mapping[str, str] = field(default_factory=dict)
    model: str | None = None
    thinking: str | None = None
    tools: str | None = None
    permission_mode: str | None = None
    budget: str | None = None
    continue_latest: bool = False
    resume: str | None = None
    """Empty to pick one."""
    fork: str | None = None
    session_id: str | None = None
    no_session: bool = False
