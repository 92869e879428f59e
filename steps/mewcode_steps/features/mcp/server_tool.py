"""A server's tool, as the agent loop sees it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from pydantic import ConfigDict

from mewcode.expressions.effort import bounded
from mewcode_steps.agent.tool import REMARKS, Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.features.mcp.errors import OutcomeUnknown
from mewcode_steps.features.mcp.names import is_set_read_only
from mewcode_steps.features.mcp.results import tool_output
from mewcode_steps.features.mcp.selection import ServerAccess
from mewcode_steps.features.mcp.settings import McpServerSettings
from mewcode_steps.models.protocol import ToolDefinition

MAX_DESCRIPTION = 4000
UNKNOWN_EFFECTS = (
    "The call was not repeated, and may have done all, part or none of its work. "
    "Check the current state before you run it again."
)
RESTARTED = "[The connection to the server was made anew, so what it kept from earlier calls may be gone.]"
log = logging.getLogger("mewcode.mcp")


class AnyArguments(ToolArguments):
    model_config = ConfigDict(extra="allow")


class ServerTool(Tool[AnyArguments]):
    """Holds no connection: each call goes to the server as it runs in the caller's workspace."""

    arguments = AnyArguments
    deferred = True

    def __init__(self, name: str, settings: McpServerSettings, listed: dict[str, Any]) -> None:
        self.name, self.server, self.own_name = name, settings.name, listed["name"]
        description = (listed.get("description") or listed.get("title") or "").strip()
        known_as = "" if name.endswith(f"__{self.own_name}") else f"({self.own_name}) "
        self.description = (known_as + description)[:MAX_DESCRIPTION] or self.own_name
        self._schema = listed.get("inputSchema", {})
        hinted = listed.get("annotations", {}).get("readOnlyHint") is True
        self.read_only = is_set_read_only(settings, name) or (hinted and settings.trust_read_only_hints)

    def definition(self) -> ToolDefinition:
        schema = {key: value for key, value in self._schema.items() if key != "$schema"}
        return ToolDefinition(self.name, self.description, schema)

    def parse(self, text: str) -> AnyArguments:
        arguments = super().parse(text)
        if not self._faults(given := arguments.model_extra or {}):
            return arguments
        declared, required = self._schema.get("properties") or {}, self._schema.get("required") or ()
        idle = {name for name, value in given.items() if value is None and name not in required}
        idle |= {name for name in REMARKS if name not in declared}
        meant = {name: value for name, value in given.items() if name not in idle}
        if faults := self._faults(meant):
            raise self.wrong_arguments(faults)
        return AnyArguments.model_validate(meant)

    def _faults(self, values: dict[str, Any]) -> list[tuple[Sequence[object], str]]:
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry

        try:
            kind = validators.validator_for(self._schema, default=Draft202012Validator)
            # An empty registry, so that a reference to an address is never fetched.
            errors = kind(self._schema, registry=Registry()).iter_errors(values)
            with bounded("A pattern of the schema is too slow."):
                return [(list(each.absolute_path), each.message[:300]) for each in islice(errors, 10)]
        except Exception as error:
            # A faulty schema fails in any number of ways, and the server still judges the call.
            log.warning("The schema of %s cannot be applied: %s", self.name, error)
            return []

    async def run(self, arguments: AnyArguments, context: ToolContext) -> ToolOutput:
        server = context.caller.feature(ServerAccess).server(self.server)
        values = arguments.model_extra or {}

        def report(text: str) -> None:
            context.progress(f"{context.secrets.redact_text(text)}\n")

        try:
            result = await server.ask(
                lambda connection: connection.call_tool(self.own_name, values, report),
                may_repeat=self.read_only,
            )
        except OutcomeUnknown as error:
            raise ToolError(str(error) if self.read_only else f"{error}\n{UNKNOWN_EFFECTS}") from None
        output = tool_output(result, context.scratch)
        return replace(output, text=f"{output.text}\n{RESTARTED}") if server.take_restart() else output
