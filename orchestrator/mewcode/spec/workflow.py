"""The top-level keys of a workflow file."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    GetJsonSchemaHandler,
)

from mewcode.config.worktree import InnerPath
from mewcode.expressions.fields import Identifier, Templated, TemplatedData, Text, script
from mewcode.files.model import FileModel, ListOf, plain_data
from mewcode.journal.budget import Budget
from mewcode.spec.inputs import Input
from mewcode.spec.phase import Phases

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


class Workflow(FileModel):
    version: Annotated[
        Literal[1], BeforeValidator(lambda value: 1 if value == "1" else plain_data(value))
    ] = 1
    name: str = ""
    description: str = ""
    inputs: dict[Identifier, Input] = Field(default_factory=dict)
    defaults: dict[str, Any] = Field(default_factory=dict)
    budget: Templated[Budget | None] = None
    workspace: WorkspaceKey = Field(default_factory=WorkspaceSettings)
    phases: Phases
    finally_: Phases = Field((), alias="finally")
    outputs: dict[str, TemplatedData] = Field(default_factory=dict)
    print: Text | None = None
