"""Checks data against a model, in words that the file's author can act on."""

import typing
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from mewcode.base.errors import InvalidFile, suggest
from mewcode.files.document import Document, Location

ModelT = TypeVar("ModelT", bound=BaseModel)

_EXPECTED = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "list": "a list",
    "tuple": "a list",
    "dict": "a mapping of keys to values",
    "model": "a mapping of keys to values",
}


class Finding(NamedTuple):
    """A problem before it has a line. `near` is text to look for in a value of several lines."""

    location: Location
    message: str
    hint: str = ""
    near: str = ""

    @property
    def is_missing_key(self) -> bool:
        return bool(self.location) and self.message == f"'{self.location[-1]}' is missing"


def validate_document(model: type[ModelT], document: Document) -> ModelT:
    try:
        value = model.model_validate({} if document.data is None else document.data)
    except ValidationError as error:
        found = [document.problem(each.location, each.message, each.hint) for each in explain(model, error)]
        raise InvalidFile(document.problems + found) from None
    if document.problems:
        raise InvalidFile(document.problems)
    return value


def explain(model: type[BaseModel], error: ValidationError) -> Iterator[Finding]:
    findings = []
    for detail in error.errors(include_url=False):
        location = tuple(step for step in detail["loc"] if step != "[key]")
        findings.append(Finding(location, *_describe(model, location, detail)))
    # A misspelt key is one mistake, not also a missing key.
    meant = {(each.location[:-1], each.hint) for each in findings}
    for each in findings:
        if not (
            each.is_missing_key and (each.location[:-1], f"Did you mean '{each.location[-1]}'?") in meant
        ):
            yield each


def _describe(model: type[BaseModel], location: Location, detail: Mapping[str, Any]) -> tuple[str, str]:
    name = next((f"'{step}'" for step in reversed(location) if isinstance(step, str)), "the file")
    if location and isinstance(location[-1], int):
        name = f"each item of {name}"
    kind, given = detail["type"], detail["input"]
    if kind == "extra_forbidden":
        return f"unknown key {name}", suggest(str(location[-1]), _keys_at(model, location[:-1]))
    if kind == "missing":
        return f"{name} is missing", "Add it."
    if kind == "value_error" and str(detail["ctx"]["error"]).startswith("'None'") and given is None:
        return f"{name} is empty", "Fill it in or remove it."
    if kind == "value_error":
        message, _, hint = str(detail["ctx"]["error"]).partition(". ")
        return (message, hint) if hint else (message.removesuffix("."), "")
    if kind == "literal_error":
        choices = detail["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{name} cannot be {_show(given)}", suggest(str(given), choices)
    if expected := _EXPECTED.get(kind.partition("_")[0]) if not kind.endswith(("short", "long")) else None:
        needs_quotes = expected == "text" and isinstance(given, list | dict)
        hint = "If it is meant as text, put it in quotes or in a `|` block." if needs_quotes else ""
        hint = "Fill it in or remove it." if given is None else hint
        return f"{name} must be {expected}, not {_show(given)}", hint
    if kind.endswith("too_short"):
        return f"{name} is empty", "Fill it in or remove it."
    return f"{name} {detail['msg'].removeprefix('Input ').replace('should', 'must', 1)}", ""


def _show(value: object) -> str:
    if value is None:
        return "empty"
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    return f"'{str(value)[:60]}'"


def keys_of(model: type[BaseModel]) -> dict[str, Any]:
    """The keys that a file may use, each with its type."""
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _keys_at(model: type[BaseModel], location: Location) -> list[str]:
    for step in location:
        inner = _model_in(keys_of(model).get(step)) if isinstance(step, str) else None
        model = inner or model
    return list(keys_of(model))


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, typing.get_args(annotation))), None)
