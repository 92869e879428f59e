"""The keys of a configuration file."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, cast

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from mewcode.base import plugins
from mewcode.base.errors import UsageError, suggest
from mewcode.base.units import Dollars, Duration, Tokens
from mewcode.config.cluster import ClusterSettings
from mewcode.config.github import GitHubSettings
from mewcode.config.project import ProjectSettings
from mewcode.config.rules import parse_rule
from mewcode.config.sandbox import SandboxMode, SandboxPaths
from mewcode.config.worktree import WorktreeSettings
from mewcode.files.document import Location
from mewcode.files.model import Data, FileModel, ListOf
from mewcode.files.validation import Finding

PARTS = "mewcode.settings"
PermissionMode = Annotated[
    Literal["default", "acceptEdits", "plan", "bypass"],
    BeforeValidator(lambda mode: "bypass" if mode == "bypassPermissions" else mode),
    WithJsonSchema({"enum": ["default", "acceptEdits", "plan", "bypass", "bypassPermissions"]}),
]
OnAsk = Literal["deny", "park"]


def _rule(text: str) -> str:
    parse_rule(text)
    return text


def tool_name(name: str) -> str:
    if not name.startswith("mcp__") and name not in (known := plugins.names("mewcode.tools")):
        raise ValueError(f"there is no tool '{name}'. {suggest(name, known)}")
    return name


RuleText = Annotated[str, AfterValidator(_rule)]


class PriceSettings(FileModel):
    """Dollars per million tokens."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class BreakerSettings(FileModel):
    failures: int = Field(default=3, ge=1)
    cooldown: Duration = 60


def _extra_body(body: dict[str, Any]) -> dict[str, Any]:
    """Budgets and the conversation count on these."""
    own = r"model|messages|input|system|instructions|tools|stream|n|max_(\w+_)?tokens"
    if key := next((key for key in body if re.fullmatch(own, key)), None):
        raise ValueError(f"'{key}' is set by MewCode. Remove it; the output limit is `max_output_tokens`.")
    return body


class ProviderSettings(FileModel):
    name: str
    protocol: Literal["anthropic", "openai"]
    model: str
    base_url: str | None = None
    api_key: str | None = None
    api_key_command: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    extra_body: Annotated[dict[str, Data], AfterValidator(_extra_body)] = Field(default_factory=dict)
    api: Literal["chat", "responses"] | None = None
    thinking: bool | None = None
    context_window: Annotated[Tokens, Field(gt=0)] | None = None
    max_output_tokens: Annotated[Tokens, Field(gt=0)] | None = None
    price: PriceSettings | None = None
    idle_timeout: Annotated[Duration, Field(gt=0)] = 300
    max_retries: int = Field(6, ge=0)
    images: bool = True
    fast: str | None = None
    strong: str | None = None
    max_concurrent_calls: Annotated[int, Field(ge=1)] | None = None
    circuit_breaker: BreakerSettings = Field(default_factory=BreakerSettings)


class PermissionRules(FileModel):
    allow: ListOf[RuleText] = Field(default_factory=list)
    ask: ListOf[RuleText] = Field(default_factory=list)
    deny: ListOf[RuleText] = Field(default_factory=list)
    on_ask: OnAsk = "deny"


class GcSettings(FileModel):
    keep_days: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 30


class Borrowed(NamedTuple):
    """One entry of another agent's settings file."""

    where: Location
    """In that file."""
    location: Location = ()
    """The list of ours that it adds `values` to. Empty if it is not used."""
    values: tuple[Any, ...] = ()
    needs_trust: bool = True
    note: str = ""
    """What of it has no effect, and why."""
    is_urgent: bool = False
    """It was meant to forbid something, so the note is a warning."""


class SettingsPart(FileModel):
    """Top-level keys of the configuration. Subclass this, and register it under `mewcode.settings`.

    In a project's file, every key needs the user's trust unless `only_tightens` says otherwise.
    """

    only_tightens: ClassVar[Mapping[Location, Callable[[Any], bool]]] = {}
    """By place, whether a value can only make things safer, and so needs no trust."""
    added_up: ClassVar[Collection[Location]] = ()
    """The lists to which each file adds."""
    merged_by_name: ClassVar[Collection[Location]] = ()
    """The lists in which a later file's entry amends an earlier one of the same `name`."""

    @classmethod
    def of(cls, settings: "Settings") -> Self:
        """This part's keys in the merged settings."""
        return settings if isinstance(settings, cls) else cls()

    @classmethod
    def replaces(cls, location: Location, old: Any, new: Any) -> bool:
        """Whether an entry that is merged by name takes nothing over from the earlier one."""
        return False

    @classmethod
    def amended(cls, location: Location, own: Any, theirs: Any) -> Any:
        """Our entry, given another agent's of the same name. That is None while it waits for trust."""
        return own

    @classmethod
    def guards(cls, key: str, value: Any) -> bool:
        """Whether a run must not go ahead while this setting has lost the trust that it had."""
        return False

    @classmethod
    def borrow(cls, key: str, value: Any, *, is_users: bool) -> Iterable[Borrowed]:
        """What a top-level key of another agent's settings means for this part."""
        return ()

    def faults(self, source: Callable[[Location], str]) -> Iterable[Finding]:
        """What is wrong only once the files are merged. `source` gives a place's file and line."""
        return ()

    def secret_variables(self) -> Iterable[str]:
        return ()

    def written_secrets(self) -> Mapping[str, str]:
        """Credentials that stand in the settings themselves, each by a name."""
        return {}


class Settings(SettingsPart):
    """The core's own keys. The settings that are loaded have every installed part's too."""

    # An allow-list, so that a key which is added later needs trust until someone decides otherwise.
    only_tightens: ClassVar[Mapping[Location, Callable[[Any], bool]]] = {
        ("permissions", "deny"): lambda _: True,
        ("permissions", "ask"): lambda _: True,
        ("permissions", "on_ask"): lambda value: value == "deny",
        ("permission_mode",): lambda value: value == "plan",
        ("sandbox",): lambda value: value == "required",
        ("providers",): lambda value: value == [],
    }
    added_up = (("permissions", "allow"), ("permissions", "ask"), ("permissions", "deny"))
    merged_by_name = (("providers",),)

    providers: list[ProviderSettings] = Field(default_factory=list)
    permission_mode: PermissionMode = "default"
    permissions: PermissionRules = Field(default_factory=PermissionRules)
    project: ProjectSettings = Field(default_factory=ProjectSettings)
    sandbox: SandboxMode = "auto"
    sandbox_paths: SandboxPaths = Field(default_factory=SandboxPaths)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    worktree: WorktreeSettings = Field(default_factory=WorktreeSettings)
    github: GitHubSettings = Field(default_factory=GitHubSettings)
    gc: GcSettings = Field(default_factory=GcSettings)
    other_agents: bool = True


@cache
def settings_parts() -> tuple[type[SettingsPart], ...]:
    parts = (Settings, *(plugins.load(PARTS, name) for name in plugins.names(PARTS)))
    keys = [key for part in parts for key in part.model_fields]
    if twice := next((key for key in keys if keys.count(key) > 1), None):
        raise UsageError(f"Two packages define the setting '{twice}'. Uninstall one of them.")
    return parts


@cache
def all_settings() -> type[Settings]:
    """The model of a whole configuration file."""
    # Pydantic lists the fields of the last base first.
    return cast(type[Settings], type("Settings", settings_parts()[::-1], {"__module__": __name__}))
