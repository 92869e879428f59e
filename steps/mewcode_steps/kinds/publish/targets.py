"""What can be published, as a workflow writes it."""

from typing import Annotated, Any

from pydantic import Field, ValidationInfo, WrapValidator, model_validator

from mewcode.config.variables import VARIABLE
from mewcode.expressions.fields import Templated, TemplatedData, Text, is_reading
from mewcode.expressions.templates import is_template
from mewcode.files.model import FileModel, ListOf


class SecretAddress(FileModel):
    """A URL with `${NAME}` as written in the file. A rendered value that looks the same stays text."""

    reference: str


def _address(value: Any, validate: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and is_reading(info) and VARIABLE.search(value):
        if is_template(value):
            raise ValueError("a URL cannot have both ${NAME} and a template. Put all of it in the variable.")
        return SecretAddress(reference=value)
    return value if isinstance(value, SecretAddress) else validate(value)


class Branch(FileModel):
    key: Text = ""
    name: Text = ""
    message: Text = ""


class Issue(FileModel):
    key: Text = ""
    title: Text = ""
    body: Text = ""
    labels: Templated[ListOf[Text]] = Field(default_factory=list)


class PullRequest(Issue):
    base: Text = ""
    draft: Templated[bool] = True


class Comment(FileModel):
    key: Text = ""
    number: Templated[Annotated[int, Field(gt=0)]]
    body: Text = ""
    findings: TemplatedData = None
    thread: Templated[Annotated[int, Field(gt=0)] | None] = None
    """The first comment of the review thread that it answers."""


class Review(FileModel):
    key: Text = ""
    number: Templated[Annotated[int, Field(gt=0)]]
    commit: Text = ""
    body: Text = ""
    findings: TemplatedData = None


class Webhook(FileModel):
    url: Annotated[Text, WrapValidator(_address)]
    body: TemplatedData


class File(FileModel):
    path: Text
    content: Text


Target = Branch | PullRequest | Issue | Comment | Review | Webhook | File


class Targets(FileModel):
    model_config = FileModel.model_config | {"json_schema_extra": {"minProperties": 1, "maxProperties": 1}}

    branch: Branch | None = None
    pull_request: PullRequest | None = None
    issue: Issue | None = None
    comment: Comment | None = None
    review: Review | None = None
    webhook: Webhook | None = None
    file: File | None = None

    @model_validator(mode="before")
    @classmethod
    def _exactly_one(cls, value: Any) -> Any:
        if not isinstance(value, dict) or (len(value) != 1 and value.keys() <= cls.model_fields.keys()):
            raise ValueError(
                "a publish phase has exactly one kind, as in `publish: {pull_request: {title: ...}}`. "
                f"Choose from: {', '.join(cls.model_fields)}."
            )
        return {kind: {} if fields is None else fields for kind, fields in value.items()}

    @property
    def kind(self) -> str:
        return next(iter(self.model_fields_set))

    @property
    def target(self) -> Target:
        target: Target = getattr(self, self.kind)
        return target
