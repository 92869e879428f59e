"""The limits of teams."""

from typing import Literal

from pydantic import Field

from mewcode.config.settings import SettingsPart
from mewcode.files.model import FileModel


class TeamSettings(FileModel):
    max_teammates: int = Field(default=8, ge=1, le=64)
    max_wakes: int = Field(default=50, ge=1)


class TeamKeys(SettingsPart):
    enable_coordinator_mode: bool = False
    teammate_mode: Literal["", "in-process", "tmux", "iterm2"] = ""
    teams: TeamSettings = Field(default_factory=TeamSettings)
