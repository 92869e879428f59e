"""The settings of compaction and of the completeness critic."""

from mewcode.files.model import FileModel


class CompactSettings(FileModel):
    utilization_threshold: float = 0.85
    min_keep_messages: int = 3


class CriticSettings(FileModel):
    enabled: bool = False
