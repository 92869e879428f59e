"""The limits of sub-agents."""

from mewcode.files.model import FileModel


class SubAgentSettings(FileModel):
    max_depth: int = 2
