"""The settings of compaction."""

from pydantic import Field

from mewcode.config.settings import SettingsPart
from mewcode.files.model import FileModel


class CompactSettings(FileModel):
    utilization_threshold: float = Field(default=0.85, gt=0, le=1)
    min_keep_messages: int = Field(default=3, ge=0)


class CompactionKeys(SettingsPart):
    compact: CompactSettings = Field(default_factory=CompactSettings)
