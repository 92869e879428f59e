"""The JSON Schema of workflow files, for the kinds that are installed."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from mewcode.base import plugins
from mewcode.spec.phase import KINDS, kind_named
from mewcode.spec.workflow import Workflow


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def workflow_schema() -> dict[str, Any]:
    kinds = [kind_named(name) for name in plugins.names(KINDS)]
    models = [(model, "validation") for model in (Workflow, *kinds)]
    references, schema = models_json_schema(models, schema_generator=_Generator)  # type: ignore[arg-type]
    definitions = schema["$defs"]
    names = [references[kind, "validation"]["$ref"].rpartition("/")[2] for kind in kinds]
    needs = {"needs": {"type": ["array", "string"], "items": {"type": "string"}}}
    for name in names:
        definitions[f"{name}Branch"] = definitions[name] | {
            "properties": definitions[name]["properties"] | needs
        }
    definitions["Phase"] = {"anyOf": [{"x-ref": name} for name in names]}
    definitions["Branch"] = {"anyOf": [{"x-ref": f"{name}Branch"} for name in names]}
    top = {
        "$schema": _Generator.schema_dialect,
        **definitions.pop("Workflow"),
        "patternProperties": {"^x-": {}},
    }
    overrides = {"type": "object", "additionalProperties": {"type": "object"}}
    whole = {"required": top.pop("required"), "properties": {"phases": {"type": "array"}}}
    top["properties"] |= {
        "extends": {"type": "string"},
        "phases": {"anyOf": [top["properties"]["phases"], overrides]},
    }
    top["anyOf"] = [whole, {"required": ["extends"]}]
    linked: dict[str, Any] = _linked(top | {"$defs": definitions})
    return linked


def _linked(value: Any) -> Any:
    if isinstance(value, dict):
        if "x-ref" in value:
            return {"$ref": f"#/$defs/{value['x-ref']}"}
        return {key: _linked(item) for key, item in value.items()}
    return [_linked(item) for item in value] if isinstance(value, list) else value
