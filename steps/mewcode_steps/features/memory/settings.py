"""The settings of memory."""

from typing import Annotated

from pydantic import Field

from mewcode.base.units import Tokens
from mewcode.config.settings import SettingsPart
from mewcode.files.model import FileModel, ListOf


class MemorySettings(FileModel):
    enabled: bool = True
    max_recalled: Annotated[int, Field(ge=0)] = 5
    max_tokens: Tokens = 2000
    model: ListOf[str] = Field(default_factory=lambda: ["fast"])


class MemoryKeys(SettingsPart):
    memory: MemorySettings = Field(default_factory=MemorySettings)
