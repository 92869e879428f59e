"""What is known about a value before the run, so that a misspelt name is caught by `validate`."""

from collections.abc import Mapping
from typing import Any, TypeAlias

Shape: TypeAlias = "Mapping[str, Shape] | list[Shape] | None"
"""A mapping lists an object's keys, a one-item list describes a list's items, None is anything."""

ANYTHING: Shape = None
SCALAR: Shape = {}


def scalars(*names: str) -> dict[str, Shape]:
    return dict.fromkeys(names, SCALAR)


def shape_of_schema(schema: Any) -> Shape:
    if not isinstance(schema, dict) or {"$ref", "anyOf", "oneOf", "allOf", "then"} & schema.keys():
        return ANYTHING
    if schema.get("type") == "array":
        return [shape_of_schema(schema.get("items"))]
    if "properties" not in schema or schema.get("additionalProperties") or "patternProperties" in schema:
        return ANYTHING
    listed = {name: shape_of_schema(inner) for name, inner in schema["properties"].items()}
    return dict.fromkeys(schema.get("required", ()), ANYTHING) | listed


class Declared(dict[str, Any]):
    """An object that knows its shape: a key that it could have had reads as null, not as an error."""

    __slots__ = ("shape",)
    shape: Mapping[str, Shape]


def declare(value: Any, shape: Shape) -> Any:
    if isinstance(value, dict) and isinstance(shape, Mapping):
        declared = Declared(value)
        declared.shape = shape
        return declared
    if isinstance(value, list) and isinstance(shape, list):
        return [declare(item, shape[0]) for item in value]
    return value
