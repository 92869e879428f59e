"""Tool schemas in the shape that providers require: a plain object at the root."""

from typing import Any

from mewcode_steps.models.providers.json_encoder import Json

_NOT_AT_ROOT = ("oneOf", "anyOf", "allOf", "$ref", "enum", "not")


def object_schema(schema: Json) -> Json:
    """Merges root-level alternatives into one wider object. The tool still checks its own arguments."""
    properties, required = _members(schema, schema, ())
    plain = {key: value for key, value in schema.items() if key not in _NOT_AT_ROOT}
    return plain | {"type": "object", "properties": properties} | ({"required": required} if required else {})


def gemini_schema(schema: Json) -> Json:
    """Without the keywords that some of its gateways reject."""

    def plain(each: Any) -> Any:
        if not isinstance(each, dict):
            return list(map(plain, each)) if isinstance(each, list) else each
        kept: Json = {}
        for key, value in each.items():
            if key in ("properties", "$defs") and isinstance(value, dict):
                kept[key] = {name: plain(inner) for name, inner in value.items()}
            elif key == "const":
                kept |= {"enum": [value]} if isinstance(value, str) else {}
            elif key in ("exclusiveMinimum", "exclusiveMaximum"):
                kept |= {} if isinstance(value, bool) else {key.removeprefix("exclusive").lower(): value}
            elif key not in ("multipleOf", "uniqueItems"):
                kept[key] = value if key in ("default", "enum", "examples") else plain(value)
        return kept

    return dict(plain(object_schema(schema)))


def _members(schema: Any, root: Json, followed: tuple[str, ...]) -> tuple[Json, list[str]]:
    if not isinstance(schema, dict):
        return {}, []
    properties = dict(schema["properties"]) if isinstance(schema.get("properties"), dict) else {}
    required = [name for name in _listed(schema, "required") if isinstance(name, str)]

    parts = [_members(part, root, followed) for part in _listed(schema, "allOf")]
    if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
        parts.append(_members(_target(reference, root), root, (*followed, reference)))
    for more_properties, more_required in parts:
        properties |= {name: each for name, each in more_properties.items() if name not in properties}
        required += more_required

    for keyword in ("oneOf", "anyOf"):
        branches = [_members(branch, root, followed) for branch in _listed(schema, keyword)]
        variants: dict[str, list[Any]] = {}
        for branch_properties, branch_required in branches:
            required += [name for name in branch_required if all(name in other for _, other in branches)]
            for name, each in branch_properties.items():
                if each not in variants.setdefault(name, []):
                    variants[name].append(each)
        for name, forms in variants.items():
            properties.setdefault(name, forms[0] if len(forms) == 1 else {"anyOf": forms})
    return properties, list(dict.fromkeys(required))


def _listed(schema: Json, keyword: str) -> list[Any]:
    value = schema.get(keyword)
    return value if isinstance(value, list) else []


def _target(reference: str, root: Json) -> Any:
    found: Any = root if reference.startswith("#/") else None
    for step in reference.split("/")[1:]:
        found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found
