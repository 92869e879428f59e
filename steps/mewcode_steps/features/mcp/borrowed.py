"""Reads an MCP server's entry as Claude Code, Cursor, VS Code, Codex and Gemini CLI write it."""

import json
import re
from typing import Any

from pydantic import ValidationError

from mewcode.base.text import text_or_json
from mewcode.config.settings import Borrowed
from mewcode.files.model import FileModel

_KEYS = {key: key for key in ("type", "command", "args", "env", "cwd", "url", "headers", "enabled")} | {
    "transport": "type",
    "httpUrl": "url",
    "serverUrl": "url",
    "http_headers": "headers",
    "startup_timeout_sec": "start_timeout",
    "tool_timeout_sec": "timeout",
}
_OAUTH = {"clientId": "client_id", "clientSecret": "client_secret", "callbackPort": "callback_port"}
_TYPES = {"streamablehttp": "http", "local": "stdio", "remote": "http"}
# A program starts at the top of its workspace.
_VARIABLES = {
    "${workspaceFolder}": ".",
    "${CLAUDE_PROJECT_DIR}": ".",
    "${userHome}": "${HOME}",
    "${env:": "${",
}


def borrowed_server(where: tuple[str, str], entry: Any, model: type[FileModel]) -> Borrowed:
    name = re.sub(r"_+", "_", re.sub(r"[^A-Za-z0-9_-]", "_", where[1]))[:32].strip("_")
    text = json.dumps(entry)
    for theirs, ours in _VARIABLES.items():
        text = text.replace(theirs, ours)
    if "${input:" in text:
        return Borrowed(where, note=f"the server {name} asks its editor for a value. Use ${{VARIABLE}} there")
    try:
        server, unused = _translated(json.loads(text))
        model.model_validate(server := server | {"name": name})
        if not server.keys() & {"command", "url"}:
            raise TypeError
    except ValidationError as error:
        first = error.errors()[0]
        at = ".".join(map(str, first["loc"][:1]))
        return Borrowed(where, note=f"the server {name} is not valid ({at}: {first['msg']})")
    except (TypeError, AttributeError, ValueError):
        return Borrowed(where, note=f"the server {name} has no usable 'command' or 'url'")
    note = f"{', '.join(unused)} of the server {name}" if unused else ""
    return Borrowed(where, ("mcp_servers",), (server,), note=note)


def _translated(entry: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Also the keys that mean nothing here."""
    server: dict[str, Any] = {}
    unused, headers = [], {}
    for key, value in entry.items():
        if value in (None, "", [], {}):
            continue
        if key in _KEYS:
            server[_KEYS[key]] = value
        elif key == "disabled":
            server["enabled"] = not value
        elif key == "description":
            server[key] = str(value)[:200]
        elif key == "timeout":
            # Some count seconds, and some milliseconds.
            server[key] = value / 1000 if value >= 1000 else value
        elif key == "bearer_token_env_var":
            headers["Authorization"] = f"Bearer ${{{value}}}"
        elif key == "oauth":
            server[key] = {_OAUTH[each]: value[each] for each in value.keys() & _OAUTH}
            scopes = value.get("scopes")
            server[key] |= {"scopes": scopes.split() if isinstance(scopes, str) else scopes} if scopes else {}
            unused += [f"oauth.{each}" for each in sorted(value.keys() - {*_OAUTH, "scopes"})]
        else:
            unused.append(key)
    if "type" in server:
        server["type"] = _TYPES.get(re.sub("[-_]", "", server["type"]).lower(), server["type"])
    if "url" in server and "env" in server:
        del server["env"]
        unused.append("env")
    server |= {"headers": server.get("headers", {}) | headers} if headers else {}
    for key in server.keys() & {"env", "headers"}:
        server[key] = {name: text_or_json(value) for name, value in server[key].items() if value is not None}
    if "args" in server:
        server["args"] = (
            list(map(text_or_json, server["args"])) if isinstance(server["args"], list) else server["args"]
        )
    return server, unused
