"""The settings of memory."""

from mewcode.files.model import FileModel


class MemorySettings(FileModel):
    enabled: bool = True
