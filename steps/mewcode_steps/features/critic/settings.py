"""The settings of the completeness critic."""

from pydantic import Field

from mewcode.config.settings import SettingsPart
from mewcode.files.model import FileModel


class CriticSettings(FileModel):
    enabled: bool = False
    max_rounds: int = Field(default=2, ge=1)


class CriticKeys(SettingsPart):
    critic: CriticSettings = Field(default_factory=CriticSettings)
