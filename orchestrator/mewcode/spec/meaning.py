"""What decides a phase's result, as opposed to how it is described or bounded."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from mewcode.expressions.fields import Nested, templates_in
from mewcode.spec.loader import Definition
from mewcode.spec.phase import Phase

_NO_MEANING = frozenset({"description", "timeout", "retry", "budget", "allow_failure"})


def meaning(phase: Phase, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """What decides a phase's result, by key, apart from nested phases and what came before it.

    Both sides of a comparison are computed from their texts by the same code, so that an
    upgrade cannot make an unchanged phase look changed.
    """
    fields = _plain(phase, _NO_MEANING | phase.limits)
    fields["if"] = fields.pop("condition")
    return {**fields, "inputs": _inputs_used(fields, inputs)}


def _plain(value: Any, ignored: frozenset[str]) -> Any:
    if isinstance(value, BaseModel):
        return {
            name: _plain(item, ignored)
            for name, item in value
            if name not in ignored and not isinstance(item, Nested)
        }
    if isinstance(value, Definition):
        return value.path
    return value


def _inputs_used(value: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
    used = {path[:2] for _, template in templates_in(value) for path in template.references}
    return {name: given for name, given in inputs.items() if {("inputs",), ("inputs", name)} & used}


def limit_of(phase: Phase, name: str, inputs: Mapping[str, Any]) -> Any:
    def find(model: BaseModel) -> Iterator[Any]:
        for key, item in model:
            if key == name:
                yield item
            elif isinstance(item, BaseModel) and key not in _NO_MEANING:
                yield from find(item)

    values = list(find(phase))
    return values, _inputs_used(values, inputs)
