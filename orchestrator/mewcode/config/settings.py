"""The keys of a configuration file."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from mewcode.base import plugins
from mewcode.base.errors import suggest
from mewcode.base.units import Dollars, Duration, Tokens
from mewcode.config.cluster import ClusterSettings
from mewcode.config.evolution import EvolutionSettings
from mewcode.config.github import GitHubSettings
from mewcode.config.hooks import Hook
from mewcode.config.long_runs import CompactSettings, CriticSettings
from mewcode.config.mcp import McpServerSettings
from mewcode.config.memory import MemorySettings
from mewcode.config.project import ProjectSettings
from mewcode.config.rules import parse_rule
from mewcode.config.sandbox import SandboxMode, SandboxPaths
from mewcode.config.subagents import SubAgentSettings
from mewcode.config.teams import TeamSettings
from mewcode.config.worktree import WorktreeSettings
from mewcode.files.model import FileModel, ListOf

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


class ProviderSettings(FileModel):
    name: str
    protocol: Literal["anthropic", "openai"]
    model: str
    base_url: str | None = None
    api_key: str | None = None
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
    deny: ListOf[RuleText] = Field(default_factory=list)
    on_ask: OnAsk = "deny"


PerMinute = Annotated[int, Field(ge=1)]


class RateLimitSettings(FileModel):
    enabled: bool = True
    default_max_per_minute: PerMinute = 30
    per_tool: dict[Annotated[str, AfterValidator(tool_name)], PerMinute] = Field(default_factory=dict)


class GcSettings(FileModel):
    keep_days: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 30


class Settings(FileModel):
    providers: list[ProviderSettings] = Field(default_factory=list)
    permission_mode: PermissionMode = "default"
    permissions: PermissionRules = Field(default_factory=PermissionRules)
    project: ProjectSettings = Field(default_factory=ProjectSettings)
    sandbox: SandboxMode = "auto"
    sandbox_paths: SandboxPaths = Field(default_factory=SandboxPaths)
    hooks: list[Hook] = Field(default_factory=list)
    mcp_servers: list[McpServerSettings] = Field(default_factory=list)
    compact: CompactSettings = Field(default_factory=CompactSettings)
    critic: CriticSettings = Field(default_factory=CriticSettings)
    memory: MemorySettings = Field(default_factory=MemorySettings)
    subagents: SubAgentSettings = Field(default_factory=SubAgentSettings)
    enable_fork: bool = False
    enable_verification_agent: bool = False
    enable_coordinator_mode: bool = False
    teammate_mode: Literal["", "in-process", "tmux", "iterm2"] = ""
    teams: TeamSettings = Field(default_factory=TeamSettings)
    allow_self_modification: bool = False
    allow_self_evolution: bool = False
    evolution: EvolutionSettings = Field(default_factory=EvolutionSettings)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    rate_limit: RateLimitSettings = Field(default_factory=RateLimitSettings)
    worktree: WorktreeSettings = Field(default_factory=WorktreeSettings)
    github: GitHubSettings = Field(default_factory=GitHubSettings)
    gc: GcSettings = Field(default_factory=GcSettings)
