"""JSON Schemas that users write for a phase's `output`."""

import json
import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

from mewcode.base.errors import suggest
from mewcode.expressions.effort import bounded

_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
MAX_DEPTH = 200


def check_schema(schema: Any) -> Any:
    """Returns the schema as its author meant it. Raises ValueError."""
    if schema is None or isinstance(schema, bool):
        return schema or None
    if not isinstance(schema, dict):
        raise ValueError("'output' is true or a JSON Schema. For example: {type: object, properties: ...}")
    from jsonschema import Draft202012Validator, SchemaError, validators

    schema = _mend(schema)
    if not isinstance(schema.get("$schema", ""), str):
        raise ValueError("'$schema' must be the address of a JSON Schema draft. Correct or remove it.")
    validator = validators.validator_for(schema, default=Draft202012Validator)
    try:
        validator.check_schema(schema)
    except SchemaError as error:
        where = ".".join(map(str, error.absolute_path))
        hint = suggest(str(error.instance), _TYPES) if where.endswith("type") else error.message
        if error.instance in _TYPES and not where.endswith("type"):
            hint = f"Write it as {{type: {error.instance}}}."
        raise ValueError(f"the JSON Schema is invalid at '{where}'. {hint}") from None
    keywords = {*validator.VALIDATORS, "title", "description", "default", "examples", "then", "else"}
    keywords |= {"definitions", "deprecated", "minContains", "maxContains", "readOnly", "writeOnly"}
    for each in _subschemas(schema):
        # The standard ignores an unknown keyword, which would let a typo accept everything.
        for key in each.keys() - keywords:
            if not key.startswith(("$", "x-", "content")):
                hint = suggest(key, keywords)
                hint = hint if hint.startswith("Did") else "An object's keys go under 'properties'."
                raise ValueError(f"'{key}' is not a JSON Schema keyword. {hint}")
    for each in _subschemas(schema):
        if "$ref" in each and not _resolves(schema, each["$ref"]):
            raise ValueError(
                f"the reference '{each['$ref']}' leads nowhere. Point it into this schema's $defs."
            )
    return schema or True


def _resolves(schema: dict[str, Any], reference: str) -> bool:
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        Registry().resolver_with_root(DRAFT202012.create_resource(schema)).lookup(reference)
    except (Unresolvable, ValueError, TypeError):
        return False
    return True


def _subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    if not isinstance(schema, dict):
        return
    yield schema
    for key, value in schema.items():
        if key in ("properties", "patternProperties", "$defs", "definitions") and isinstance(value, dict):
            value = list(value.values())
        elif key not in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not"):
            continue
        for inner in value if isinstance(value, list) else [value]:
            yield from _subschemas(inner)


def _mend(schema: dict[str, Any]) -> dict[str, Any]:
    """YAML reads the `null` in `type: [integer, null]` as a value, not as the type's name."""
    for each in _subschemas(schema):
        if isinstance(each.get("type"), list):
            each["type"] = ["null" if name is None else name for name in each["type"]]
        elif "type" in each and each["type"] is None:
            each["type"] = "null"
    return schema


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a JSON number")
    return number


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        lists = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        if not (level := [item for each in lists for item in each]):
            return False
    return True


def parse_output(text: str, schema: Any) -> Any:
    """The JSON value in `text`. Raises ValueError, saying how it fails to be one that fits `schema`."""
    try:
        value = json.loads(text.lstrip("\ufeff"), parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from error
    if _is_too_deep(value):
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep. Make it flatter")
    if isinstance(schema, dict):
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry

        validator = validators.validator_for(schema, default=Draft202012Validator)(
            schema, registry=Registry()
        )
        advice = "Simplify the schema's patterns: one such as (a+)+ can take years."
        with bounded(advice, more_seconds=len(text) / 200_000):
            errors = [
                f"{each.json_path if each.path else 'at the top level'}: {each.message[:300]}"
                for each in islice(validator.iter_errors(value), 10)
            ]
        if errors:
            raise ValueError(f"it does not match the schema: {'; '.join(errors)}")
    return value
