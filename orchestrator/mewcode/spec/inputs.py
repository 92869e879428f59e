"""A workflow's inputs: how they are declared, and how given values become typed ones."""

import json
import math
from collections.abc import Mapping, Sized
from typing import Any, Literal, Self

from pydantic import TypeAdapter, ValidationError, model_validator

from mewcode.base.errors import InvalidFile, UsageError, suggest
from mewcode.expressions.json_schemas import parse_output
from mewcode.files.model import FileModel, Unquoted, plain_data
from mewcode.files.yaml_file import parse_document

InputType = Literal["string", "integer", "number", "boolean", "list", "object"]
_PYTHON_TYPES: dict[InputType, type] = {
    "boolean": bool,
    "integer": int,
    "number": float,
    "list": list,
    "object": dict,
    "string": str,
}
_EXAMPLES = {
    "string": "text",
    "integer": "a whole number, such as 3",
    "number": "a number, such as 0.5",
    "boolean": "true or false",
    "list": 'a list, such as ["a", "b"]',
    "object": 'an object, such as {"a": 1}',
}


class Input(FileModel):
    model_config = FileModel.model_config | {"json_schema_extra": {"type": ["object", "null"]}}

    type: InputType = "string"
    default: Any = None
    choices: list[Any] | None = None
    min: float | None = None
    max: float | None = None
    """Bounds on a number, or on the length of a list or of a text without its outer spaces."""
    description: str = ""

    @model_validator(mode="before")
    @classmethod
    def _infer_type(cls, raw: Any) -> Any:
        if raw is None:
            return {}
        if isinstance(raw, str | list):
            raise ValueError("an input is a mapping. For example: {type: string, default: main}")
        default = raw.get("default")
        # `1.10` would not survive as a number.
        if "type" in raw or (isinstance(default, Unquoted) and json.dumps(default.value) != default.lower()):
            return raw
        names = [name for name, python in _PYTHON_TYPES.items() if isinstance(plain_data(default), python)]
        return raw | {"type": names[0]} if names else raw

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.type == "boolean" and (self.min, self.max) != (None, None):
            raise ValueError("a boolean has no `min` or `max`. Remove them.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`. Swap them.")
        return self

    @property
    def required(self) -> bool:
        return "default" not in self.model_fields_set

    def convert(self, value: Any) -> Any:
        """Raises ValueError, with a message that continues the input's name."""
        if value is None and not self.required and self.default is None:
            return None
        value = self.typed(value)
        if self.choices is not None and value not in (choices := [self.typed(each) for each in self.choices]):
            raise ValueError(f"cannot be '{value}'. {suggest(str(value), map(str, choices))}")
        size = len(value.strip() if isinstance(value, str) else value) if isinstance(value, Sized) else value
        unit = {"string": " character(s)", "list": " item(s)", "object": " key(s)"}.get(self.type, "")
        for bound, sign, words in ((self.min, -1, "at least"), (self.max, 1, "at most")):
            if bound is not None and (size - bound) * sign > 0:
                raise ValueError(f"cannot be '{str(value)[:60]}'. It must be {words} {bound:g}{unit}.")
        return value

    def typed(self, value: Any) -> Any:
        try:
            return _convert(value, self.type)
        except (ValidationError, InvalidFile, ValueError):
            raise ValueError(f"cannot be '{str(value)[:60]}'. It must be {_EXAMPLES[self.type]}.") from None


def _convert(value: Any, wanted: InputType) -> Any:
    if wanted == "string" and isinstance(value, str | int | float):
        return str(value) if isinstance(value, str) else json.dumps(value)
    if wanted in ("list", "object"):
        value = _collection(value, wanted) if isinstance(value, str) else plain_data(value)
    elif isinstance(value, bool) and wanted != "boolean":
        raise ValueError
    converted: Any = TypeAdapter(_PYTHON_TYPES[wanted]).validate_python(value)
    if isinstance(converted, float):
        if not math.isfinite(converted):
            raise ValueError
        return int(converted) if converted.is_integer() and "." not in str(value) else converted
    return converted


def _collection(text: str, wanted: InputType) -> Any:
    if wanted == "list" and not text.lstrip().startswith(("[", "{")):
        return [part.strip() for part in text.split(",") if part.strip()]
    try:
        return parse_output(text, None)
    except ValueError:
        document = parse_document(text, "input")
    if document.problems:
        raise InvalidFile(document.problems)
    return plain_data(document.data)


def resolve_inputs(declared: Mapping[str, Input], given: Mapping[str, Any]) -> dict[str, Any]:
    """Raises `UsageError` with every fault at once."""
    faults = [
        f"There is no input '{name}'. {suggest(name, declared) or 'This workflow has no inputs.'}"
        for name in given
        if name not in declared
    ]
    values: dict[str, Any] = {}
    for name, spec in declared.items():
        if name not in given and spec.required:
            about = f" ({spec.description.strip().rstrip('.')})" if spec.description else ""
            remedy = f"Give it among the inputs; on the command line: -i {name}=VALUE"
            faults.append(f"The input '{name}' is required{about}. {remedy}")
            continue
        try:
            values[name] = spec.convert(given.get(name, spec.default))
        except ValueError as error:
            faults.append(f"The input '{name}' {error}")
    if faults:
        raise UsageError("\n".join(faults))
    return values
