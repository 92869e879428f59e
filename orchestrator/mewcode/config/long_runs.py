"""The settings of compaction and of the completeness critic."""

from pydantic import Field

from mewcode.files.model import FileModel


class CompactSettings(FileModel):
    utilization_threshold: float = Field(default=0.85, gt=0, le=1)
    min_keep_messages: int = Field(default=3, ge=0)


class CriticSettings(FileModel):
    enabled: bool = False
    max_rounds: int = Field(default=2, ge=1)
