"""The `workspace` key of a workflow."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    GetJsonSchemaHandler,
    ValidationInfo,
    WrapValidator,
)

from mewcode.files.model import FileModel, ListOf
from mewcode.spec.expressions import TextTemplate
from mewcode.spec.fields import Templated, Text, is_reading
from mewcode.workspace.worktree_settings import InnerPath

Mode = Literal["in_place", "worktree"]


def _script(script: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
    """A value may be the whole command, but never becomes part of one's syntax."""
    if isinstance(script, str) and is_reading(info) and re.search(r"\{[{%][^}]*\binputs\b", script):
        if not re.fullmatch(r"\s*\{\{[^{}]*\}\}\s*", script):
            raise ValueError('a setup command is not a template. Read an input as "$MEWCODE_INPUT_name".')
        return TextTemplate(script)
    return validate(script)


class WorkspaceSettings(FileModel):
    mode: Templated[Mode | None] = None
    from_: Text | None = Field(default=None, alias="from")
    symlink: Templated[ListOf[Templated[InnerPath]] | None] = None
    setup: ListOf[Annotated[str, WrapValidator(_script)]] = Field(default_factory=list)

    @property
    def in_worktree(self) -> bool:
        return self.mode == "worktree" or (self.mode is None and bool(self.from_))


class _OrMode:
    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        template = {"type": "string", "pattern": r"\{[{%]"}
        return {"anyOf": [handler(core), {"enum": ["in_place", "worktree"]}, template]}


def _long_form(value: Any) -> Any:
    return {"mode": value} if value is None or isinstance(value, str) else value


WorkspaceKey = Annotated[WorkspaceSettings, BeforeValidator(_long_form), _OrMode()]
