"""The `workspace` key of a workflow."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    GetJsonSchemaHandler,
)

from mewcode.files.model import FileModel, ListOf
from mewcode.spec.fields import Templated, Text, script
from mewcode.workspace.worktree_settings import InnerPath

Mode = Literal["in_place", "worktree"]


_Setup = Annotated[str, script(r"\{[{%][^}]*\binputs\b", 'Read an input as "$MEWCODE_INPUT_name".')]


class WorkspaceSettings(FileModel):
    mode: Templated[Mode | None] = None
    from_: Text | None = Field(default=None, alias="from")
    fetch: Templated[bool] = False
    base: Text | None = None
    symlink: Templated[ListOf[Templated[InnerPath]] | None] = None
    setup: ListOf[_Setup] = Field(default_factory=list)

    @property
    def in_worktree(self) -> bool:
        return self.mode == "worktree" or (self.mode is None and bool(self.from_ or self.fetch))


class _OrMode:
    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        template = {"type": "string", "pattern": r"\{[{%]"}
        return {"anyOf": [handler(core), {"enum": ["in_place", "worktree"]}, template]}


def _long_form(value: Any) -> Any:
    return {"mode": value} if value is None or isinstance(value, str) else value


WorkspaceKey = Annotated[WorkspaceSettings, BeforeValidator(_long_form), _OrMode()]
