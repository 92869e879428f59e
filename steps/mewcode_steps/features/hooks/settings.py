"""An entry of `hooks:`, and the mistakes that are found when it is read."""

import difflib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import filter as matching
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_serializer, model_validator

from mewcode.base import plugins
from mewcode.base.errors import suggest
from mewcode.base.units import Duration
from mewcode.config.settings import SettingsPart
from mewcode.files.document import Location
from mewcode.files.model import Data, FileModel, ListOf
from mewcode.files.validation import Finding
from mewcode_steps.features.hooks.variables import VARIABLES, fill_json, own_variables, shell_script

TOOLS = "mewcode.tools"
Earlier = Mapping[str, Any]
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


def content_type(body: Any, headers: Mapping[str, str]) -> str:
    given = next((value for name, value in headers.items() if name.lower() == "content-type"), None)
    is_json = not isinstance(body, str) or re.match(r"\s*(?:[{\[]|\$TOOL_ARGS\s*$)", body)
    return given or ("application/json" if is_json else "text/plain; charset=utf-8")


def body_text(body: Any) -> str:
    return body if isinstance(body, str) else json.dumps(body)


def _id(name: str, earlier: Earlier) -> None:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError(f"'{name}' cannot be a hook's id. Use letters, digits, '_' and '-'.")


def _action_type(action: str, earlier: Earlier) -> None:
    if action == "prompt" and earlier.get("event") in WITHOUT_A_READER:
        raise ValueError(f"no agent can receive a prompt at {earlier['event']}. Try session_start.")


def _tool_name(patterns: list[str], earlier: Earlier) -> None:
    if patterns and earlier.get("event", "error") not in WITH_A_TOOL:
        raise ValueError(f"{earlier['event']} has no tool. 'tool_name' is for {', '.join(WITH_A_TOOL)}.")
    known = plugins.names(TOOLS)
    for pattern in patterns:
        if not pattern.startswith("mcp_") and not matching(known, pattern):
            raise ValueError(f"there is no tool '{pattern}'. {suggest(pattern, known)}")


def _tools(names: list[str] | None, earlier: Earlier) -> None:
    for name in names or ():
        if name not in (known := plugins.names(TOOLS)):
            raise ValueError(f"there is no tool '{name}'. {suggest(name, known)}")


def _argument(name: str, earlier: Earlier) -> None:
    patterns = earlier.get("tool_name")
    if not patterns or not set(patterns) <= set(plugins.names(TOOLS)):
        return
    known = {field for tool in patterns for field in plugins.load(TOOLS, tool)().arguments.model_fields}
    if name not in known:
        raise ValueError(f"{' or '.join(patterns)} has no argument '{name}'. {suggest(name, known)}")


def _condition(text: str, earlier: Earlier) -> None:
    from mewcode.expressions.syntax import BadSyntax
    from mewcode.expressions.templates import BareTemplate

    try:
        references = BareTemplate(text).references if text else ()
    except BadSyntax as error:
        hint = error.hint or "Write an expression, such as: file_path.endswith('.py') and not error"
        raise ValueError(f"the condition is invalid: {error.message.removesuffix('.')}. {hint}") from None
    known = blank_event("")
    for name, *steps in references:
        if name not in known:
            raise ValueError(f"a condition has no '{name}'. {suggest(str(name), known)}")
        if name == "tool_args" and steps:
            _argument(str(steps[0]), earlier)


def _variables(text: str, earlier: Earlier, *, allow_others: bool = True) -> None:
    """Where other `$NAME`s mean something, as in a shell, only a near miss counts as a mistake."""
    for name in own_variables(text):
        if "." in name:
            _argument(name.partition(".")[2], earlier)
    for name in re.findall(r"\$([A-Z][A-Z_]+)\b", text):
        if name in VARIABLES or name in earlier.get("env", ()) or re.search(rf"(?<!\$)\b{name}\b", text):
            continue
        close = difflib.get_close_matches(name, VARIABLES, n=1, cutoff=0.85)
        if close or not allow_others:
            hint = f"Did you mean ${close[0]}? " if close else ""
            raise ValueError(f"there is no variable ${name}. {hint}Write ${{{name}}} for the environment's.")


def _command(command: str, earlier: Earlier) -> None:
    _variables(command, earlier)
    shell_script(command)


def _env(env: dict[str, str], earlier: Earlier) -> None:
    for name, value in env.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError(f"'{name}' cannot name a shell variable. Use letters, digits and '_'.")
        _variables(value, earlier, allow_others=False)


def _url(url: str, earlier: Earlier) -> None:
    origin = re.match(r"(?:https?://|(?=\$\{))([^/?#]+)", url)
    if not origin:
        raise ValueError("the url must begin with http://, https:// or a ${VAR}")
    if names := own_variables(origin[1]):
        raise ValueError(f"${names[0]} cannot choose the host. Put it in the path or the query.")
    _variables(url, earlier, allow_others=False)


def _headers(headers: dict[str, str], earlier: Earlier) -> None:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise ValueError(f"'{name}' cannot name a header. Use letters, digits and '-'.")
        _variables(value, earlier, allow_others=False)


def _body(body: Any, earlier: Earlier) -> None:
    _variables(body_text(body), earlier, allow_others=False)
    if "json" in content_type(body, earlier.get("headers", {})).lower():
        try:
            json.loads(fill_json(body_text(body), blank_event(""), str))
        except ValueError as error:
            hint = "Correct it, or set another Content-Type in 'headers'."
            raise ValueError(f"the body is not valid JSON ({error}). {hint}") from None


CHECKS: dict[str, Callable[[Any, Earlier], None]] = {
    "id": _id,
    "action_type": _action_type,
    "tool_name": _tool_name,
    "condition": _condition,
    "env": _env,
    "command": _command,
    "url": _url,
    "headers": _headers,
    "body": _body,
    "prompt": _variables,
    "tools": _tools,
}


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


class HookKeys(SettingsPart):
    only_tightens: ClassVar[Mapping[Location, Callable[[Any], bool]]] = {
        ("hooks",): lambda value: value == []
    }
    added_up = (("hooks",),)

    hooks: list[Hook] = Field(default_factory=list)

    @classmethod
    def guards(cls, key: str, value: Any) -> bool:
        return key == "hooks" and "pre_tool_use" in str(value)

    def faults(self, source: Callable[[Location], str]) -> Iterator[Finding]:
        """Replacing by id would let a project switch a user's guard off."""
        first: dict[str, int] = {}
        for index, hook in enumerate(self.hooks):
            if (earlier := first.setdefault(hook.id, index)) != index:
                message = f"the hook '{hook.id}' is already defined at {source(('hooks', earlier, 'id'))}"
                yield Finding(("hooks", index, "id"), message, "Rename one of them.")
