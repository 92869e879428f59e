"""The state of reading one workflow file."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mewcode.base.errors import InvalidFile, UsageError
from mewcode.files.document import Document, Location
from mewcode.files.validation import Finding, explain

ModelT = TypeVar("ModelT", bound=BaseModel)


class Reading:
    """Collects problems instead of stopping at the first, so that a file's errors come all at once."""

    def __init__(
        self, document: Document, read_file: Callable[[str], str], read_workflow: Callable[[str], Any]
    ) -> None:
        self.document = document
        self.files: dict[str, str] = {}
        self.called: dict[str, Any] = {}
        self.defaults: dict[str, Any] = {}
        self.parsed: dict[int, Any] = {}
        self.flawed: set[str] = set()
        """The ids of phases that were read in part, whose results may have more fields than it seems."""
        self._read_file = read_file
        self._read_workflow = read_workflow
        self._locations: dict[int, Location] = {}
        self._index(document.data, ())

    def _index(self, value: Any, location: Location) -> None:
        if isinstance(value, dict | list):
            self._locations[id(value)] = location
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                self._index(item, (*location, key))

    def location(self, value: object) -> Location:
        """Of a mapping or list in the file, or of the phase that was made from one."""
        return self._locations.get(id(value), ())

    def remember(self, raw: object, phase: object) -> None:
        self.parsed[id(raw)] = phase
        self._locations[id(phase)] = self.location(raw)

    def report(self, finding: Finding, *, warning: bool = False) -> None:
        found = self.document.warnings if warning else self.document.problems
        location = self._written_at(finding.location)
        found.append(self.document.problem(location, finding.message, finding.hint, near=finding.near))

    def _written_at(self, location: Location) -> Location:
        """An option that a phase inherited stands under `defaults`."""
        place = self.document.root
        for index, step in enumerate(location):
            if step not in place.children and step in self.defaults:
                return ("defaults", *location[index:])
            place = place.children.get(step, place)
        return location

    def include(self, path: str) -> str:
        if "\0" in path:
            raise ValueError("the path holds a null character. Put a path with backslashes in single quotes.")
        try:
            if path not in self.files:
                self.files[path] = self._read_file(path)
        except InvalidFile as error:
            problem = error.problems[0]
            hint = problem.hint or "The path is relative to the workflow file."
            raise ValueError(f"the file '{path}' {problem.message}. {hint}") from None
        return self.files[path]

    def call(self, name: str) -> Any:
        """The definition of a child workflow."""
        try:
            if name not in self.called:
                self.called[name] = self._read_workflow(name)
        except InvalidFile as error:
            self.document.problems += error.problems
            raise ValueError(
                f"the workflow '{name}' has errors. They are listed under its own file."
            ) from None
        except UsageError as error:
            raise ValueError(str(error)) from None
        return self.called[name]

    def validate(self, model: type[ModelT], data: dict[str, Any], location: Location) -> ModelT | None:
        """Reports what is wrong, and returns what is left without it, so that the rest can be checked."""
        try:
            return model.model_validate(data, context=self)
        except ValidationError as error:
            if isinstance(data.get("id"), str):
                self.flawed.add(data["id"])
            for finding in explain(model, error):
                self.report(finding._replace(location=(*location, *finding.location)))
                data = _without(data, finding.location)
        try:
            return model.model_validate(data, context=self)
        except ValidationError:
            return None


def _without(data: dict[str, Any], location: Location) -> dict[str, Any]:
    if not location or (key := location[0]) not in data:
        return data
    inner = data[str(key)]
    if isinstance(inner, dict) and location[1:] and location[1] in inner:
        return data | {str(key): _without(inner, location[1:])}
    return {name: value for name, value in data.items() if name != key}
