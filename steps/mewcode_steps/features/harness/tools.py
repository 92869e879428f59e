"""The harness tools. What they need is imported on use, since every agent loads this module."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, JsonValue

from mewcode.base.errors import MewError
from mewcode.config.rules import parse_rule
from mewcode.config.settings import Settings
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.tool import Preview, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.features.harness.proposals import ChangeOrigin, ChangingTool, HarnessTool, directory_of
from mewcode_steps.features.hooks.settings import HookKeys
from mewcode_steps.features.memory.feature import mode_for
from mewcode_steps.features.memory.recall import library_of, mode_of, worded

if TYPE_CHECKING:
    from mewcode_steps.features.harness.change import SettingsChange
    from mewcode_steps.features.harness.requests import Requests

LISTED_TOKENS = 6000
_MEMORY_IS_OFF = "Memory is turned off here. Go on without it."
Scope = Annotated[
    Literal["local", "project", "user"],
    Field(description="local: this checkout only. project: the shared file. user: every project."),
]


def _requests(context: ToolContext) -> "Requests":
    from mewcode_steps.features.harness.requests import Requests

    return Requests(directory_of(context))


class AddHookArguments(ToolArguments):
    hook: dict[str, JsonValue]
    scope: Scope = "local"


class AddHook(ChangingTool[AddHookArguments]):
    name = "AddHook"
    description = (
        "Add a hook to MewCode's settings, with a person's approval. `hook` has `id`, `event` (such as "
        "pre_tool_use, where a failure blocks the call, post_tool_use, turn_end, run_end or error) and "
        "`command`; or `action_type` http with `url`, or prompt or agent with `prompt`. Optional: "
        "`tool_name`, `condition` (such as file_path.endswith('.py')), `once`, `async`, `timeout`. "
        "A command can use $FILE_PATH, $TOOL_NAME and $TOOL_ARGS.name."
    )
    arguments = AddHookArguments

    def describe(self, arguments: AddHookArguments) -> str:
        return str(arguments.hook.get("id", ""))

    def plan(
        self, arguments: AddHookArguments, context: ToolContext, origin: ChangeOrigin
    ) -> "SettingsChange":
        return _requests(context).add_hook(arguments.hook, arguments.scope)


class RemoveHookArguments(ToolArguments):
    id: str


class RemoveHook(ChangingTool[RemoveHookArguments]):
    name = "RemoveHook"
    description = "Remove a hook from MewCode's settings, with a person's approval. ListHooks has the ids."
    arguments = RemoveHookArguments

    def plan(
        self, arguments: RemoveHookArguments, context: ToolContext, origin: ChangeOrigin
    ) -> "SettingsChange":
        return _requests(context).remove_hook(arguments.id)


class ListHooksArguments(ToolArguments):
    pass


class ListHooks(HarnessTool[ListHooksArguments]):
    name = "ListHooks"
    description = "List the hooks that are in force in this run, and where each is defined."
    arguments = ListHooksArguments
    read_only = True

    async def run(self, arguments: ListHooksArguments, context: ToolContext) -> ToolOutput:
        from mewcode_steps.features.harness.credentials import without_credentials

        config, lines = context.caller.context.run.config, []
        for index, hook in enumerate(HookKeys.of(config.settings).hooks):
            shown = json.dumps(without_credentials(hook.model_dump(), context.secrets), ensure_ascii=False)
            lines.append(f"{config.source(('hooks', index))}: {shown}")
        return ToolOutput("\n".join([*(lines or ["No hooks are in force."]), config.notice]).strip())


class UpdateConfigArguments(ToolArguments):
    key: Annotated[str, Field(pattern=r"^[^.\s]+(\.[^.\s]+)*$", max_length=200)]
    value: Annotated[JsonValue, Field(description="null removes the key from that file.")]
    scope: Scope = "local"


class UpdateConfig(ChangingTool[UpdateConfigArguments]):
    name = "UpdateConfig"
    description = (
        "Set one key of MewCode's configuration, such as critic.enabled, rate_limit.per_tool.Bash or "
        "mcp_servers.NAME.timeout. A person must approve whatever does not only tighten a limit. "
        "Write a credential as ${VARIABLE}. Hooks and permission rules have their own tools."
    )
    arguments = UpdateConfigArguments

    def plan(
        self, arguments: UpdateConfigArguments, context: ToolContext, origin: ChangeOrigin
    ) -> "SettingsChange":
        return _requests(context).set_value(arguments.key, arguments.value, arguments.scope)


class RuleArguments(ToolArguments):
    rule: Annotated[str, Field(description="Such as Bash(pytest *), ReadFile(.env) or mcp__server__*.")]
    effect: Literal["allow", "deny"]

    def checked_rule(self) -> str:
        try:
            return str(parse_rule(self.rule))
        except ValueError as error:
            raise MewError(str(error)) from None


class AddRuleArguments(RuleArguments):
    scope: Scope = "local"


class AddPermissionRule(ChangingTool[AddRuleArguments]):
    name = "AddPermissionRule"
    description = "Add a permission rule to MewCode's settings. An allow rule needs a person's approval."
    arguments = AddRuleArguments

    def describe(self, arguments: AddRuleArguments) -> str:
        return f"{arguments.effect} {arguments.rule}"

    def plan(
        self, arguments: AddRuleArguments, context: ToolContext, origin: ChangeOrigin
    ) -> "SettingsChange":
        return _requests(context).add_rule(arguments.effect, arguments.checked_rule(), arguments.scope)


class RemovePermissionRule(ChangingTool[RuleArguments]):
    name = "RemovePermissionRule"
    description = "Remove a permission rule from MewCode's settings. For a deny rule, a person must approve."
    arguments = RuleArguments

    def describe(self, arguments: RuleArguments) -> str:
        return f"{arguments.effect} {arguments.rule}"

    def plan(self, arguments: RuleArguments, context: ToolContext, origin: ChangeOrigin) -> "SettingsChange":
        return _requests(context).remove_rule(arguments.effect, arguments.checked_rule())


class ManageMemoryArguments(ToolArguments):
    action: Literal["list", "add", "update", "forget"]
    id: Annotated[str | None, Field(description="For update and forget.")] = None
    text: Annotated[str | None, Field(description="One fact that stands alone.")] = None
    level: Annotated[Literal["project", "user"] | None, Field(description="For add and list.")] = None
    kind: Literal["preference", "correction", "project", "reference"] | None = None
    keywords: list[str] | None = None
    always: Annotated[bool | None, Field(description="Recall it whatever the task.")] = None


class ManageMemory(ChangingTool[ManageMemoryArguments]):
    name = "ManageMemory"
    description = (
        "List, add, update or forget the memories that later runs recall. A person must approve the "
        "user's level, `always`, and any change to a memory that a person wrote."
    )
    arguments = ManageMemoryArguments

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        return super().is_offered(options, settings) and mode_of(options, settings) != "off"

    def describe(self, arguments: ManageMemoryArguments) -> str:
        return f"{arguments.action} {arguments.id or ''}".strip()

    async def preview(self, arguments: ManageMemoryArguments, context: ToolContext) -> Preview:
        return Preview() if arguments.action == "list" else await super().preview(arguments, context)

    async def run(self, arguments: ManageMemoryArguments, context: ToolContext) -> ToolOutput:
        if arguments.action != "list":
            return await super().run(arguments, context)
        if mode_for(context.caller) == "off":
            raise ToolError(_MEMORY_IS_OFF)
        entries = library_of(context.caller.context).entries(arguments.level, arguments.kind)
        return ToolOutput(f"{len(entries)} in all.\n{worded(entries, LISTED_TOKENS)}".strip())

    def plan(
        self, arguments: ManageMemoryArguments, context: ToolContext, origin: ChangeOrigin
    ) -> "SettingsChange":
        from mewcode_steps.features.harness import memories
        from mewcode_steps.features.memory.entry import DEFAULT_KINDS, Entry

        if mode_for(context.caller) == "off":
            raise MewError(_MEMORY_IS_OFF)
        library = library_of(context.caller.context)
        given: dict[str, Any] = arguments.model_dump(include={"text", "kind", "always"}, exclude_none=True)
        given |= {} if arguments.keywords is None else {"keywords": tuple(arguments.keywords)}
        if arguments.action == "add":
            level = arguments.level or "project"
            blank = Entry(level, DEFAULT_KINDS[level], "", created=origin.date, source=origin.run_id)
            return memories.added(library, replace(blank, learnt=True, **given), origin.id[:6])
        if not arguments.id:
            raise MewError("Give the memory's id, which the action list shows.")
        # Recall shows an id with its version.
        old = next((e for e in library.entries() if e.version == arguments.id), None)
        old = old or library.find(arguments.id)
        if arguments.level not in (None, old.level):
            raise MewError(f"{old.id} cannot change its level. Add it at the other, and forget this one.")
        if arguments.action == "forget":
            return memories.forgotten(library, old)
        return memories.updated(library, old, replace(old, **given))
