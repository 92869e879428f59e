"""Finds a hook's mistakes when it is read. Each check gets a field's value and the fields before it."""

import difflib
import json
import re
from collections.abc import Callable, Mapping
from fnmatch import filter as matching
from typing import Any

from mewcode import plugins
from mewcode.config.hook_variables import VARIABLES, fill_json, own_variables, shell_script
from mewcode.config.hooks import WITH_A_TOOL, WITHOUT_A_READER, blank_event
from mewcode.errors import suggest

TOOLS = "mewcode.tools"
Earlier = Mapping[str, Any]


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
    from mewcode.spec.expressions import BadSyntax, BareTemplate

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
