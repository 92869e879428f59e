"""The limits of teams."""

from pydantic import Field

from mewcode.files.model import FileModel


class TeamSettings(FileModel):
    max_teammates: int = Field(default=8, ge=1, le=64)
    max_wakes: int = Field(default=50, ge=1)
