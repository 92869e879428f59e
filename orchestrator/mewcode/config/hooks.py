"""An entry of `hooks:`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_serializer, model_validator

from mewcode.files.model import Data, FileModel, ListOf
from mewcode.units import Duration

HookEvent = Literal[
    "run_start",
    "run_end",
    "phase_start",
    "phase_end",
    "session_start",
    "session_end",
    "session_resume",
    "user_prompt_submit",
    "turn_start",
    "turn_end",
    "pre_tool_use",
    "post_tool_use",
    "pre_compact",
    "post_compact",
    "permission_request",
    "error",
]
WITH_A_TOOL = ("pre_tool_use", "post_tool_use", "permission_request", "error")
WITHOUT_A_READER = ("run_start", "run_end", "phase_start", "phase_end", "session_end", "pre_compact")
# The first key of each is required.
ACTION_KEYS = {
    "command": ("command", "env"),
    "http": ("url", "method", "headers", "body"),
    "prompt": ("prompt",),
    "agent": ("prompt", "model", "tools", "permission_mode", "max_turns"),
}
DEFAULT_SECONDS = 60
DEFAULT_AGENT_SECONDS = 600


def blank_event(name: str) -> dict[str, Any]:
    """What a condition can read, and what a command gets on stdin."""
    texts = ("run_id", "phase", "status", "tool_name", "file_path", "message", "error")
    return {"event": name, **dict.fromkeys(texts, ""), "tool_args": {}}


class Hook(FileModel):
    # A field's check may read the fields above it.
    id: str
    event: HookEvent
    action_type: Literal["command", "http", "prompt", "agent"] = "command"
    tool_name: ListOf[str] = Field(default_factory=list)
    condition: str = ""
    once: bool = False
    background: bool = Field(False, alias="async")
    timeout: Annotated[Duration, Field(gt=0)] | None = None
    env: dict[str, str] = Field(default_factory=dict)
    command: str = ""
    url: str = ""
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "POST"
    headers: dict[str, str] = Field(default_factory=dict)
    body: Data = None
    prompt: str = ""
    model: str | list[str] | None = None
    tools: ListOf[str] | None = None
    permission_mode: Literal["plan", "default", "acceptEdits", "bypass"] = "plan"
    max_turns: int = Field(20, ge=1)

    @property
    def seconds(self) -> float:
        return self.timeout or (DEFAULT_AGENT_SECONDS if self.action_type == "agent" else DEFAULT_SECONDS)

    @property
    def is_guard(self) -> bool:
        return self.event == "pre_tool_use" and not self.background and self.action_type != "prompt"

    @model_serializer
    def _as_shown(self) -> dict[str, Any]:
        """For `mewcode config`: the keys that were written, without a header that may be a credential."""
        shown = {name: value for name, value in self if name in self.model_fields_set}
        if self.headers:
            shown["headers"] = {
                name: text if "$" in text else "(hidden)" for name, text in self.headers.items()
            }
        return {"async" if name == "background" else name: value for name, value in shown.items()}

    @field_validator("method", mode="before")
    @classmethod
    def _upper(cls, value: Any) -> Any:
        return value.upper() if isinstance(value, str) else value

    @field_validator("*")
    @classmethod
    def _check_field(cls, value: Any, info: ValidationInfo) -> Any:
        from mewcode.config.hook_checks import CHECKS

        if check := CHECKS.get(info.field_name or ""):
            check(value, info.data)
        return value

    @model_validator(mode="after")
    def _check_action(self) -> Self:
        own = ACTION_KEYS[self.action_type]
        for action, keys in ACTION_KEYS.items():
            if stray := sorted(self.model_fields_set.intersection(keys).difference(own)):
                raise ValueError(
                    f"a {self.action_type} hook takes no '{stray[0]}'. "
                    f"Remove it, or write action_type: {action}"
                )
        if not getattr(self, own[0]).strip():
            raise ValueError(f"the hook '{self.id}' has no '{own[0]}'. Add it.")
        if self.action_type == "prompt" and self.background:
            raise ValueError("a prompt cannot be async. Remove 'async'.")
        return self
