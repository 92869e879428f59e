"""The settings of an MCP server."""

from mewcode.files.model import FileModel


class McpServerSettings(FileModel):
    name: str
