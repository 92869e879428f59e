"""The keys of a case file."""

from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, Field, model_validator

from mewcode.base.errors import UsageError
from mewcode.base.units import Dollars, Tokens
from mewcode.config.settings import PermissionMode, PriceSettings
from mewcode.engine.launch import checked_id
from mewcode.expressions.fields import held_back
from mewcode.files.model import Data, FileModel, ListOf, plain_data
from mewcode.journal.budget import Budget
from mewcode_steps.models.providers.scripted import ScriptedAgent


def _file_name(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or not path.parts or "\0" in name or {"..", ".git"} & set(path.parts):
        raise ValueError(f"'{name}' is not a file of the workspace. Use a path without '..' or '.git'.")
    return name


def _run_id(run_id: str) -> str:
    try:
        return checked_id(run_id)
    except UsageError as error:
        raise ValueError(str(error)) from None


def _fixed(budget: Budget) -> Budget:
    if held_back(budget):
        raise ValueError("a case's budget is not a template. Write the amounts out.")
    return budget


def _unchanged(value: Any) -> Any:
    """Bytes that are not UTF-8 travel as lone surrogates, which pydantic's own `str` refuses."""
    if not isinstance(value, str):
        raise ValueError("text is expected here. Put it in quotes or in a `|` block.")
    return str(value)


Content = Annotated[Any, BeforeValidator(_unchanged)]
FileName = Annotated[str, AfterValidator(_file_name)]
Files = dict[FileName, Content | None]
# A scalar stays text, for the workflow's input to give it a type: `1.10` may be a version.
Input = Annotated[Any, BeforeValidator(lambda v: str(v) if isinstance(v, str) else plain_data(v))]


class Keys(FileModel):
    @model_validator(mode="before")
    @classmethod
    def _without_empty(cls, value: Any) -> Any:
        """A key with nothing after it is as good as absent, and `x-` keys are a place for anchors."""
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if item is not None and key[:2] != "x-"}


class TextMatch(Keys):
    equals: Content = None
    contains: ListOf[str] = Field(default_factory=list)
    lacks: ListOf[str] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"equals": value} if isinstance(value, str) else value


class StubError(Keys):
    kind: str = "stub"
    message: Content

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"message": value} if isinstance(value, str) else value


class StubUsage(Keys):
    input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    cache_read_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0
    usd: Dollars = 0
    unpriced_tokens: Tokens = 0
    estimated_tokens: Tokens = 0


class Stub(Keys):
    phase: str
    attempt: Annotated[int, Field(ge=1)] | None = None
    given: dict[str, Data] | None = None
    result: dict[str, Data] = Field(default_factory=dict)
    error: StubError | None = None
    files: Files = Field(default_factory=dict)
    usage: StubUsage | None = None
    out_of_budget: str | None = None
    cancelled: bool = False
    timed_out: str | None = None


class ExpectedError(Keys):
    kind: str | None = None
    phase: str | None = None
    message: TextMatch | None = None


class Expected(Keys):
    status: Literal["succeeded", "failed", "out_of_budget", "waiting"] | None = None
    error: ExpectedError | None = None
    outputs: dict[str, Data] = Field(default_factory=dict)
    stdout: TextMatch | None = None
    phases: dict[str, Literal["succeeded", "failed", "skipped", "cancelled", "waiting"]] = Field(
        default_factory=dict
    )
    path: list[str] | None = None
    state: dict[str, Data] = Field(default_factory=dict)
    files: dict[FileName, TextMatch | None] = Field(default_factory=dict)


class Recorded(Keys):
    """What the real run saw of itself."""

    id: Annotated[str, AfterValidator(_run_id)]
    started: AwareDatetime
    branch: str | None = None
    reads: dict[str, Data] = Field(default_factory=dict)


class Case(Keys):
    name: str = ""
    workflow: str | None = None
    recorded: Recorded | None = None
    inputs: dict[str, Input] = Field(default_factory=dict)
    state: dict[str, Data] = Field(default_factory=dict)
    budget: Annotated[Budget, AfterValidator(_fixed)] | None = None
    permission_mode: PermissionMode | None = None
    git: bool = True
    files: Files = Field(default_factory=dict)
    uncommitted: Files = Field(default_factory=dict)
    replies: list[ScriptedAgent] = Field(default_factory=list)
    price: PriceSettings | None = None
    stubs: list[Stub] = Field(default_factory=list)
    answers: dict[str, str] = Field(default_factory=dict)
    expect: Expected = Field(default_factory=Expected)


class CaseFile(Case):
    workflow: str
    cases: Annotated[list[Case], Field(min_length=1)] | None = None

    def each(self) -> list[Case]:
        """The keys beside `cases` are defaults. Inputs, state, files and answers add up."""
        shared = {name: getattr(self, name) for name in Case.model_fields}
        merged = []
        for case in self.cases or [Case()]:
            own = {name: getattr(case, name) for name in case.model_fields_set}
            for name in own.keys() & {"inputs", "state", "files", "uncommitted", "answers"}:
                own[name] = shared[name] | own[name]
            merged.append(Case.model_construct(**shared | own))
        return merged
