"""`extends`: lays a few lines over another workflow."""

from collections.abc import Iterator
from typing import Any

from mewcode.base.errors import suggest
from mewcode.files.document import Document, Location, Place


def extend(document: Document, parent: dict[str, Any]) -> None:
    """Leaves the whole workflow in `document`. An error in an override still points at its own line."""
    own = {key: value for key, value in document.data.items() if key not in ("extends", "phases")}
    overrides, written = document.data.get("phases") or {}, document.place(("phases",))
    data = _merged({key: value for key, value in parent.items() if key != "name"}, own)
    known = dict(_phases_in({key: data.get(key) for key in ("phases", "finally")}, ()))
    if not isinstance(overrides, dict) or not all(isinstance(each, dict) for each in overrides.values()):
        message = "with 'extends', 'phases' maps a phase's id to the keys that change"
        document.problems.append(document.problem(("phases",), message, "For example: {plan: {model: opus}}"))
        overrides = {}
    for name in overrides.keys() - known.keys():
        message = f"that workflow has no phase '{name}'"
        document.problems.append(document.problem(("phases", name), message, suggest(name, known)))
    document.root.children.pop("phases", None)
    # Outer phases last, since an override may replace the list that an inner one is in.
    for name in (name for name in reversed(known) if name in overrides):
        data = _merged_at(data, known[name], overrides[name])
        place, source = document.root, written.children.get(name, written)
        for step in known[name]:
            place = place.children.setdefault(step, Place(source.line, source.column))
        place.children = source.children | place.children
    document.data = data


def _phases_in(value: Any, location: Location) -> Iterator[tuple[str, Location]]:
    """Only a list under one of these keys holds phases; others hold data, which may have an `id` too."""
    for key, item in value.items() if isinstance(value, dict) else ():
        if key in ("phases", "finally", "parallel") and isinstance(item, list):
            for index, phase in enumerate(item):
                if isinstance(phase, dict) and isinstance(phase.get("id"), str):
                    yield phase["id"], (*location, key, index)
                    yield from _phases_in(phase, (*location, key, index))
        elif key not in ("with", "set", "remember", "output"):
            yield from _phases_in(item, (*location, key))


def _merged_at(data: Any, location: Location, override: Any) -> Any:
    if not location:
        return _merged(data, override)
    copy = data.copy()
    copy[location[0]] = _merged_at(data[location[0]], location[1:], override)
    return copy


def _merged(old: Any, new: Any) -> Any:
    """Mappings merge key by key, and null takes a key away. All else is replaced."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    both = old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return {
        key: value for key, value in both.items() if value is not None or key not in new or key == "default"
    }
