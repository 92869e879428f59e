"""Holds the stand-in to GitHub's published descriptions, which `scripts/github/install` gets.

The stand-in leaves out the fields that MewCode does not read, so an answer need not have all that are required.
Each field that it does have must be described, with its type.
"""

import json
import os
import re
from functools import cache
from pathlib import Path

import graphql
import jsonschema
import pytest

FOLDER = Path(__file__).parents[2] / ".cache/github/node_modules/@octokit"


@cache
def _rest():
    if not FOLDER.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Run scripts/github/install first.")
    return json.loads((FOLDER / "openapi/generated/api.github.com.json").read_bytes())


@cache
def _graph():
    return graphql.build_schema((FOLDER / "graphql-schema/schema.graphql").read_text(), assume_valid=True)


def _followed(value):
    while "$ref" in value:
        steps, value = value["$ref"].split("/")[1:], _rest()
        for step in steps:
            value = value[step]
    return value


def _narrowed(schema, value, *, is_request):
    """As JSON Schema, and only as far as `value` goes, since the whole is recursive."""
    schema = dict(_followed(schema))
    if value is None and schema.get("nullable"):
        return {}
    for word in ("oneOf", "anyOf", "allOf"):
        if word in schema:
            forms = [_narrowed(each, value, is_request=is_request) for each in schema.pop(word)]
            schema["allOf" if word == "allOf" else "anyOf"] = forms
    if not is_request:
        schema.pop("required", None)
    if "properties" in schema:
        given = [key for key in schema["properties"] if isinstance(value, dict) and key in value]
        own = {key: _narrowed(schema["properties"][key], value[key], is_request=is_request) for key in given}
        schema |= {"properties": own, "additionalProperties": False}
    if "items" in schema:
        items = schema.pop("items")
        listed = value if isinstance(value, list) else []
        schema["prefixItems"] = [_narrowed(items, each, is_request=is_request) for each in listed]
    return schema


def _validate(holder, value, *, is_request):
    schema = _narrowed(
        _followed(holder)["content"]["application/json"]["schema"], value, is_request=is_request
    )
    jsonschema.Draft202012Validator(schema).validate(value)


def check_exchanges(exchanges):
    """Returns the operations that were used."""
    used, paths = set(), _rest()["paths"]
    patterns = {path: re.compile(re.sub(r"\{\w+\}", "[^/]+", path)) for path in paths}
    distinct = {
        json.dumps([each[0].path, each[0].query, each[0].body.decode(), each[2]]): each for each in exchanges
    }
    for request, status, body in distinct.values():
        sent = json.loads(request.body or "null")
        if request.path == "/api/graphql":
            # Answering the query from the stand-in's answer shows that both fit the schema.
            result = graphql.graphql_sync(
                _graph(), sent["query"], body["data"], variable_values=sent["variables"]
            )
            assert (result.errors, result.data) == (None, body["data"])
            used.add("graphql")
            continue
        method, path = request.method.lower(), request.path.removeprefix("/api/v3")
        fitting = [each for each in paths if method in paths[each] and patterns[each].fullmatch(path)]
        operation = paths[min(fitting, key=lambda each: each.count("{"))][method]
        used.add(operation["operationId"])
        parameters = {each["name"]: each for each in map(_followed, operation.get("parameters", ()))}
        for name, value in request.query.items():
            assert value in parameters[name]["schema"].get("enum", [value]), request
        if sent is not None:
            _validate(operation["requestBody"], sent, is_request=True)
        assert str(status) in operation["responses"], request
        if status < 300:
            _validate(operation["responses"][str(status)], body, is_request=False)
    return used
