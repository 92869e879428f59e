"""The limits of sub-agents."""

from typing import Annotated

from pydantic import Field

from mewcode.base.units import Duration
from mewcode.config.settings import SettingsPart
from mewcode.files.model import FileModel


class SubAgentSettings(FileModel):
    max_depth: int = Field(default=2, ge=0, le=10)
    max_concurrent: int = Field(default=8, ge=1)
    background_after: Annotated[Duration, Field(gt=0)] = 120
    max_result_chars: int = Field(default=8000, ge=500)


class SubAgentKeys(SettingsPart):
    subagents: SubAgentSettings = Field(default_factory=SubAgentSettings)
    enable_fork: bool = False
    enable_verification_agent: bool = False
