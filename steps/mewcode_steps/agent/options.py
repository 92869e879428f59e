"""The options of agent phases."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from mewcode.config.sandbox import Network, SandboxChoice
from mewcode.config.settings import OnAsk, PermissionMode, RuleText, Settings, tool_name
from mewcode.expressions.fields import Identifier, JsonSchema, Prompt, Templated, Text
from mewcode.files.model import FileModel, ListOf
from mewcode_steps.models.protocol import Effort

TOOLS = "mewcode.tools"


class PhasePermissions(FileModel):
    mode: Templated[PermissionMode | None] = None
    allow: Templated[ListOf[Templated[RuleText]]] = Field(default_factory=list)
    deny: Templated[ListOf[Templated[RuleText]]] = Field(default_factory=list)
    on_ask: Templated[OnAsk | None] = None
    run_code: Templated[bool | None] = None


class AgentOptions(FileModel):
    read_only: ClassVar[bool] = False
    must_write: ClassVar[bool] = False

    model: Templated[ListOf[Text]] | None = None
    output: JsonSchema = None
    tools: Templated[ListOf[Templated[Annotated[str, AfterValidator(tool_name)]]]] | None = None
    permissions: PhasePermissions = Field(default_factory=PhasePermissions)
    sandbox: Templated[SandboxChoice | None] = None
    network: Templated[Network | None] = None
    checks: ListOf[Identifier] = Field(default_factory=list)
    skills: Templated[ListOf[Text]] | None = None
    mcp: Templated[ListOf[Text]] | None = None
    role: Text | None = None
    memory: Templated[Literal["off", "recall", "learn"] | None] = None
    system: Prompt | None = None
    effort: Templated[Effort | None] = None
    attachments: Templated[ListOf[Text]] = Field(default_factory=list)
    max_turns: Templated[Annotated[int, Field(ge=1)]] = 100
    conversation: Text | None = None

    def permission_mode(
        self, own: PermissionMode | None, run_options: Mapping[str, Any], settings: Settings
    ) -> PermissionMode:
        if self.read_only or own == "plan":
            return "plan"
        chosen: PermissionMode | None = run_options.get("permission_mode") or own
        configured = settings.permission_mode
        return chosen or ("acceptEdits" if configured == "default" and self.must_write else configured)


def inherit_permissions(own: Any, default: Any) -> Any:
    """Rules add up, so that a phase cannot drop a default `deny` by adding an `allow`."""
    if not (isinstance(own, dict) and isinstance(default, dict)):
        return own
    merged = default | own
    for key in {"allow", "deny"} & own.keys() & default.keys():
        lists = [rules if isinstance(rules, list) else [rules] for rules in (own[key], default[key]) if rules]
        merged[key] = [rule for rules in lists for rule in rules]
    return merged
