"""The `project` key of the configuration."""

from typing import Annotated, Literal, get_args

from pydantic import Field, StringConstraints

from mewcode.files.model import FileModel

Task = Literal["setup", "test", "lint", "format"]
TASKS: tuple[Task, ...] = get_args(Task)


class ProjectSettings(FileModel):
    """A command that is left out is detected. An empty one says that the project has none."""

    setup: str | None = None
    test: str | None = None
    lint: str | None = None
    format: str | None = None
    env: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")], str] = Field(default_factory=dict)
