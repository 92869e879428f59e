"""The settings of an MCP server."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from mewcode.base.units import Duration
from mewcode.config.settings import Borrowed, SettingsPart
from mewcode.config.variables import VARIABLE
from mewcode.files.document import Location
from mewcode.files.model import FileModel, ListOf
from mewcode.files.validation import Finding
from mewcode_steps.features.mcp.borrowed import borrowed_server

MAX_SERVER_NAME = 32
ORDINARY_VARIABLE = re.compile(
    r"HOME|LOGNAME|PATH|PWD|SHELL|TERM|USER|TMPDIR|TZ|LANG|LC_\w+|XDG_\w+|(WAYLAND_)?DISPLAY|XAUTHORITY"
    r"|(?i:(HTTPS?|ALL|NO)_PROXY)|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
)
"""All that a server inherits."""
_SOUNDS_SECRET = re.compile("key|token|secret|passw|auth|credential|cookie", re.IGNORECASE)


def _server_name(name: str) -> str:
    # Two underscores end the server's part of a tool's name.
    if len(name) > MAX_SERVER_NAME or not re.fullmatch(r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*", name):
        raise ValueError(
            f"{name!r} cannot be part of a tool's name. "
            f"Use up to {MAX_SERVER_NAME} letters, digits, '-' and single '_' between them."
        )
    return name


def _address(url: str) -> str:
    if not url.startswith(("http://", "https://", "${")):
        raise ValueError("the url must start with http:// or https://. For a program, use 'command'.")
    return url


def _with_default(text: str) -> str:
    """`${VAR:-other}`. A variable that is set stays a reference, so that its value is kept secret."""
    return re.sub(
        r"\$\{(\w+):-([^{}]*)\}",
        lambda found: f"${{{found[1]}}}" if os.environ.get(found[1]) else found[2],
        text,
    )


Value = Annotated[str, AfterValidator(_with_default)]


class OAuthSettings(FileModel):
    """For a server that does not register clients by itself."""

    client_id: str | None = None
    client_secret: str | None = None
    callback_port: Annotated[int, Field(gt=0, lt=65536)] | None = None
    scopes: ListOf[str] | None = None


class McpServerSettings(FileModel):
    name: Annotated[str, AfterValidator(_server_name)]
    description: Annotated[str, Field(max_length=200)] | None = None
    enabled: bool = True
    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    command: Annotated[Value, Field(min_length=1)] | None = None
    args: list[Value] = Field(default_factory=list)
    env: dict[str, Value] = Field(default_factory=dict)
    cwd: str | None = None
    url: Annotated[Value, AfterValidator(_address)] | None = None
    headers: dict[str, Value] = Field(default_factory=dict)
    oauth: OAuthSettings | None = None
    start_timeout: Annotated[Duration, Field(gt=0)] = 30
    timeout: Annotated[Duration, Field(gt=0)] = 300
    read_only: ListOf[str] = Field(default_factory=list)
    trust_read_only_hints: bool = False

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        """Having neither is refused once the files are merged, since each may give a part."""
        stray = (
            ("command", "args", "env", "cwd") if self.url else ("headers", "oauth") if self.command else ()
        )
        if self.type and (self.url if self.type == "stdio" else self.command):
            raise ValueError(
                f"'type: {self.type}' does not go with '{'url' if self.url else 'command'}'. Remove it."
            )
        if key := next((key for key in stray if getattr(self, key)), None):
            raise ValueError(f"'{key}' does not go with '{'url' if self.url else 'command'}'. Remove one.")
        return self

    def templates(self) -> list[str]:
        """The values in which `${VAR}` is expanded."""
        values = [self.command, self.cwd, self.url, *self.args, *self.env.values(), *self.headers.values()]
        values.append(self.oauth.client_secret if self.oauth else None)
        return [value for value in values if value]

    def written_secrets(self) -> Iterator[tuple[str, str]]:
        """Credentials that stand in the file itself, by name."""
        login = {"client_secret": self.oauth.client_secret} if self.oauth and self.oauth.client_secret else {}
        for key, value in (self.env | self.headers | login).items():
            if _SOUNDS_SECRET.search(key) and "${" not in value and not _is_path(value):
                yield f"{self.name}.{key}", re.sub(r"(?i)^(bearer|basic|token) +", "", value)


def holds_secret(variable: str) -> bool:
    """Hiding a folder's name from the model and the journal would make its files unusable."""
    return not (ORDINARY_VARIABLE.fullmatch(variable) or _is_path(os.environ.get(variable, "")))


def _is_path(value: str) -> bool:
    return os.path.isabs(value) and os.path.exists(value)


class McpKeys(SettingsPart):
    only_tightens: ClassVar[Mapping[Location, Callable[[Any], bool]]] = {
        ("mcp_servers",): lambda value: value == []
    }
    merged_by_name = (("mcp_servers",),)

    mcp_servers: list[McpServerSettings] = Field(default_factory=list)

    @classmethod
    def replaces(cls, location: Location, old: Any, new: Any) -> bool:
        """A program's settings mean nothing to an address, nor the other way round."""
        is_server = location == ("mcp_servers",) and isinstance(old, dict) and isinstance(new, dict)
        return is_server and any(a in old and b in new for a, b in (("command", "url"), ("url", "command")))

    @classmethod
    def amended(cls, location: Location, own: Any, theirs: Any) -> Any:
        if location != ("mcp_servers",) or own.keys() & {"command", "url"}:
            return own
        return theirs | own if theirs else own | {"enabled": False}

    @classmethod
    def borrow(cls, key: str, value: Any, *, is_users: bool) -> Iterator[Borrowed]:
        if key in ("mcpServers", "servers", "mcp_servers") and isinstance(value, dict):
            yield from (
                borrowed_server((key, name), entry, McpServerSettings) for name, entry in value.items()
            )

    def faults(self, source: Callable[[Location], str]) -> Iterator[Finding]:
        for index, server in enumerate(self.mcp_servers):
            if server.enabled and not (server.command or server.url):
                message = f"the MCP server '{server.name}' has neither 'command' nor 'url'"
                yield Finding(("mcp_servers", index), message, "Add one of them.")

    def secret_variables(self) -> Iterator[str]:
        templates = " ".join(text for server in self.mcp_servers for text in server.templates())
        return filter(holds_secret, VARIABLE.findall(templates))

    def written_secrets(self) -> dict[str, str]:
        return {
            name: value
            for server in self.mcp_servers
            for name, value in dict(server.written_secrets()).items()
        }
