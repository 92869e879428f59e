"""The limits on tool calls."""

from typing import Annotated

from pydantic import AfterValidator, Field

from mewcode.config.settings import SettingsPart, tool_name
from mewcode.files.model import FileModel

PerMinute = Annotated[int, Field(ge=1)]


class RateLimitSettings(FileModel):
    enabled: bool = True
    default_max_per_minute: PerMinute = 30
    per_tool: dict[Annotated[str, AfterValidator(tool_name)], PerMinute] = Field(default_factory=dict)


class RateLimitKeys(SettingsPart):
    rate_limit: RateLimitSettings = Field(default_factory=RateLimitSettings)
