"""What the command line asked of a chat. Imports no engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mewcode.base.errors import UsageError
from mewcode_cli.common.options import CHAT


@dataclass(frozen=True)
class ChatRequest:
    directory: Path
    workflow: str = CHAT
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
    has_prompt: bool = False
    may_pick_provider: bool = True
    sandbox: str | None = None
    message: str = ""
    """The first one, sent as if it had been typed."""

    def __post_init__(self) -> None:
        given = {
            "--continue": self.continue_latest,
            "--resume": self.resume is not None,
            "--fork": self.fork is not None,
            "--session-id": self.session_id is not None,
            "--no-session": self.no_session,
        }
        flags = [flag for flag, is_given in given.items() if is_given]
        # A fork is a new session, which may be named or left unrecorded.
        if len(flags) > 1 and flags not in (["--fork", "--session-id"], ["--fork", "--no-session"]):
            raise UsageError(f"{flags[-2]} and {flags[-1]} contradict each other. Give one of them.")
