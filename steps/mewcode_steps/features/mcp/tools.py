"""ListMcpResources, ReadMcpResource and GetMcpPrompt."""

import asyncio
import json
from typing import Any

from pydantic import Field

from mewcode.config.settings import Settings
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.tool import ArgumentsT, Tool, ToolArguments, ToolContext, ToolOutput
from mewcode_steps.features.mcp.errors import ServerError
from mewcode_steps.features.mcp.feature import McpTools
from mewcode_steps.features.mcp.results import prompt_line, prompt_output, resource_line, resource_output
from mewcode_steps.features.mcp.selection import selected
from mewcode_steps.features.mcp.settings import McpKeys


class _Reading(Tool[ArgumentsT]):
    read_only = True
    deferred = True

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        chosen = selected(options, settings)
        return any(each.enabled and each.name in chosen for each in McpKeys.of(settings).mcp_servers)

    def describe(self, arguments: ArgumentsT) -> str:
        return " ".join(value for _, value in arguments if isinstance(value, str))


class ListArguments(ToolArguments):
    server: str | None = Field(default=None, description="Default: all.")


class ListMcpResources(_Reading[ListArguments]):
    name = "ListMcpResources"
    description = "List the resources (documents, data) and the prompts that MCP servers offer."
    arguments = ListArguments

    async def run(self, arguments: ListArguments, context: ToolContext) -> ToolOutput:
        feature = context.caller.feature(McpTools)

        async def section(name: str) -> str:
            server = feature.server(name)
            try:
                lines = [f"resource {resource_line(each)}" for each in await server.resources()]
                lines += [f"prompt {prompt_line(each)}" for each in await server.prompts()]
            except ServerError as error:
                if arguments.server:
                    raise
                lines = [str(error)]
            return "\n".join([f"## {name}", *(lines or ["No resources or prompts."])])

        names = [arguments.server] if arguments.server else feature.available()
        return ToolOutput("\n\n".join(await asyncio.gather(*map(section, names))) or "There are no servers.")


class ReadArguments(ToolArguments):
    server: str
    uri: str = Field(description="As listed, with any {placeholder} filled in.")


class ReadMcpResource(_Reading[ReadArguments]):
    name = "ReadMcpResource"
    description = "Read a resource of an MCP server."
    arguments = ReadArguments

    async def run(self, arguments: ReadArguments, context: ToolContext) -> ToolOutput:
        server = context.caller.feature(McpTools).server(arguments.server)
        return resource_output(await server.read_resource(arguments.uri), context.scratch)


class PromptArguments(ToolArguments):
    server: str
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class GetMcpPrompt(_Reading[PromptArguments]):
    name = "GetMcpPrompt"
    description = "Get the text of a prompt of an MCP server. ListMcpResources lists them."
    arguments = PromptArguments

    async def run(self, arguments: PromptArguments, context: ToolContext) -> ToolOutput:
        server = context.caller.feature(McpTools).server(arguments.server)
        texts = {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in arguments.arguments.items()
        }
        return prompt_output(await server.get_prompt(arguments.name, texts), context.scratch)
