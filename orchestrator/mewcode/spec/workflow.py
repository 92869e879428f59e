"""The top-level keys of a workflow file."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from mewcode.budget.limits import Budget
from mewcode.files.model import FileModel, plain_data
from mewcode.spec.fields import Identifier, Templated, TemplatedData, Text
from mewcode.spec.inputs import Input
from mewcode.spec.phase import Phases
from mewcode.workspace.settings import WorkspaceKey, WorkspaceSettings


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
