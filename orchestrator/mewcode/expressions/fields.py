"""Field types for phase kinds.

While a file is read, a value with `{{ }}` in it is held back as a `Template`. Before a phase
starts, the engine renders those and validates the phase again, so a kind only sees plain values.
"""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeVar, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    GetJsonSchemaHandler,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    WrapValidator,
)
from pydantic_core import core_schema

from mewcode.expressions.templates import Expression, Template, TextTemplate, is_template
from mewcode.files.document import Location
from mewcode.files.model import Data, plain_data
from mewcode.files.reader import Reading

T = TypeVar("T")


def is_reading(info: ValidationInfo) -> bool:
    return isinstance(info.context, Reading)


class _HeldBack:
    def __init__(self, template: type[Template]) -> None:
        self._template = template

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.with_info_wrap_validator_function(self._validate, handler(source))

    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        if self._template is TextTemplate:
            return {"type": ["string", "number", "boolean"]}
        return {"anyOf": [handler(core), {"type": "string", "pattern": r"\{[{%]"}]}

    def _validate(self, value: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        if isinstance(value, str) and is_reading(info) and is_template(value):
            return self._template(value)
        return validate(value)


def _templated_data(value: Any, info: ValidationInfo) -> Any:
    return hold_back(plain_data(value)) if is_reading(info) else value


def hold_back(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: hold_back(item) for key, item in value.items()}
    if isinstance(value, list):
        return [hold_back(item) for item in value]
    return Template(value) if isinstance(value, str) and is_template(value) else value


def _prompt(value: Any, info: ValidationInfo) -> str:
    file = None
    if isinstance(value, dict) and is_reading(info):
        if list(value) != ["file"] or not isinstance(file := value["file"], str):
            raise ValueError("a prompt is text or {file: PATH}. If this is text, put it in a `|` block.")
        value = cast(Reading, info.context).include(str(file))
    if not isinstance(value, str) or not value.strip():
        raise ValueError("the prompt is empty or not text. Say what the agent should do.")
    if not (is_reading(info) and is_template(value)):
        return str(value)
    template = TextTemplate(value)
    template.file = file
    return template


def _expression(value: Any) -> Expression:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("an expression is expected here. For example: phases.tests.ok")
    return Expression(value)


def script(values: str, remedy: str) -> WrapValidator:
    """For Bash, in which the pattern finds `values`. One may be the whole command, never a part."""

    def read(text: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        if not (isinstance(text, str) and is_reading(info) and re.search(values, text)):
            return validate(text)
        if not re.fullmatch(r"\s*\{\{[^{}]*\}\}\s*", text):
            raise ValueError(f"a command is not a template, unless it is one whole {{{{ }}}}. {remedy}")
        return TextTemplate(text)

    return WrapValidator(read)


def _identifier(name: str) -> str:
    if not re.fullmatch(r"\w+", name):
        mended = re.sub(r"\W+", "_", name).strip("_") or "name"
        raise ValueError(f"a name may only have letters, digits and '_'. Try '{mended}'.")
    return name


def _json_schema(schema: Any) -> Any:
    from mewcode.expressions.json_schemas import check_schema

    return check_schema(schema)


Templated = Annotated[T, _HeldBack(Template)]
Text = Annotated[str, _HeldBack(TextTemplate)]
TemplatedData = Annotated[Any, PlainValidator(_templated_data), WithJsonSchema({})]
Prompt = Annotated[
    str,
    PlainValidator(_prompt),
    WithJsonSchema(
        {
            "type": ["string", "object"],
            "properties": {"file": {"type": "string"}},
            "required": ["file"],
            "additionalProperties": False,
        }
    ),
]
Condition = Annotated[
    Expression, PlainValidator(_expression), WithJsonSchema({"type": ["string", "boolean"]})
]
Identifier = Annotated[str, AfterValidator(_identifier)]
JsonSchema = Annotated[Data, AfterValidator(_json_schema), WithJsonSchema({"type": ["object", "boolean"]})]


class Nested(tuple[T, ...]):
    """Phases inside a phase. Their templates are their own business."""

    __slots__ = ()


def written_fields(model: BaseModel) -> dict[str, Any]:
    """What the file set, under the file's keys."""
    fields, written = type(model).model_fields, model.model_fields_set
    return {fields[name].alias or name: value for name, value in model if name in written}


def templates_in(value: Any, location: Location = ()) -> Iterator[tuple[Location, Template]]:
    """Every template and expression in a value, short of nested phases."""
    if isinstance(value, Template):
        yield location, value
    elif isinstance(value, BaseModel):
        yield from templates_in(written_fields(value), location)
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from templates_in(item, (*location, key))


def held_back(value: Any) -> list[Template]:
    return [template for _, template in templates_in(value) if not isinstance(template, Expression)]


def fill(value: Any, render: Callable[[Template], Any]) -> Any:
    """Renders what was held back. A model that had a template becomes data, to be validated again."""
    if isinstance(value, Template):
        return value if isinstance(value, Expression) else render(value)
    if isinstance(value, BaseModel) and held_back(value):
        filled = {key: fill(item, render) for key, item in written_fields(value).items()}
        if all(item is not None for item in filled.values()):
            return filled
        optional = {f.alias or name for name, f in type(value).model_fields.items() if not f.is_required()}
        # An option that renders as null takes its default.
        return {key: item for key, item in filled.items() if item is not None or key not in optional}
    if isinstance(value, dict):
        return {key: fill(item, render) for key, item in value.items()}
    return [fill(item, render) for item in value] if isinstance(value, list) else value
