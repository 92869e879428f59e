"""Turns a workflow file into a checked definition."""

import difflib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mewcode.base import plugins
from mewcode.base.errors import InvalidFile, Problem, UsageError, suggest
from mewcode.config.project import TASKS
from mewcode.expressions.shapes import ANYTHING, SCALAR, Shape, scalars
from mewcode.files.document import Document
from mewcode.files.reader import Reading
from mewcode.files.text import read_text
from mewcode.files.validation import Finding, keys_of
from mewcode.files.yaml_file import parse_document
from mewcode.journal.records import StoredDefinition
from mewcode.spec.checker import Checker
from mewcode.spec.lookup import hidden_by, look_up
from mewcode.spec.overrides import extend
from mewcode.spec.phase import KINDS, Phase, kind_named, read_phase, walk
from mewcode.spec.workflow import Workflow

MAX_CALL_DEPTH = 8
MAX_CALLS = 200
_PARENT = "extends: "
_AMOUNTS = scalars("usd", "tokens", "time")
RUN_SHAPE: Shape = {
    **scalars("id", "started", "status", "branch"),
    "changed": [SCALAR],
    "error": scalars("kind", "message", "phase"),
}


@dataclass(frozen=True)
class Definition:
    """A workflow with the text that it was read from, which is what the journal keeps."""

    workflow: Workflow
    path: Path
    text: str
    files: dict[str, str]
    called: dict[str, "Definition"]
    data: dict[str, Any]
    """As written, with what it `extends`."""
    warnings: tuple[Problem, ...] = ()

    @property
    def name(self) -> str:
        return self.workflow.name or self.path.stem

    @property
    def top_phases(self) -> list[Phase]:
        return [*self.workflow.phases, *self.workflow.finally_]

    @cached_property
    def phases(self) -> dict[str, Phase]:
        return {phase.id: phase for phase in walk(self.top_phases)}

    def stored(self) -> StoredDefinition:
        called = {name: child.stored() for name, child in self.called.items()}
        return {"path": str(self.path), "text": self.text, "files": self.files, "called": called}

    def sources(self) -> list[Path]:
        """Every file that it was read from."""
        inherited = {
            file for name, each in self.called.items() if name.startswith(_PARENT) for file in each.files
        }
        own = [self.path, *(self.path.parent / name for name in self.files if name not in inherited)]
        return own + [path for child in self.called.values() for path in child.sources()]


def load_workflow(
    path: Path, shown_as: str | None = None, *, has_budget: bool = False, directory: Path | None = None
) -> Definition:
    """`has_budget` says that whoever runs it brings one. `directory` is where `call` looks names up."""
    return _Loader(directory or path.parent).load(path, shown_as or str(path), has_budget)


def load_named(name: str, directory: Path, *, has_budget: bool = False) -> Definition:
    """By its path or name, as a user gives it."""
    path, passed_over = look_up(name, directory)
    shown = path.relative_to(directory) if path.is_relative_to(directory) else path
    definition = load_workflow(path, str(shown), has_budget=has_budget, directory=directory)
    return replace(definition, warnings=(*passed_over, *definition.warnings))


class _Loader:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._callers: list[Path] = []
        self._calls = 0

    def load(self, path: Path, name: str, has_budget: bool) -> Definition:
        text = read_text(path, name)
        self._callers.append(path.resolve())
        try:
            reading, workflow = _read(
                text,
                name,
                lambda file: read_text(path.parent / file, file),
                lambda child: self._call(child, path),
            )
        finally:
            self._callers.pop()
        _check(workflow, reading, has_budget)
        if reading.document.problems:
            raise InvalidFile(reading.document.problems)
        warnings = [
            *reading.document.warnings,
            *(w for child in reading.called.values() for w in child.warnings),
        ]
        own = reading.files, reading.called, reading.document.data
        return Definition(workflow, path, text, *own, tuple(dict.fromkeys(warnings)))

    def _call(self, name: str, caller: Path) -> Definition:
        is_parent, name = name.startswith(_PARENT), name.removeprefix(_PARENT)
        path, passed_over = look_up(name, self._directory, caller)
        if is_parent and path.resolve() == caller.resolve():
            path = hidden_by(caller, self._callers) or path
        self._calls += 1
        if path.resolve() in self._callers:
            raise UsageError(f"'{name}' ends up calling itself. Repeat work with a loop instead.")
        if len(self._callers) > MAX_CALL_DEPTH or self._calls > MAX_CALLS:
            raise UsageError(
                f"calls go over {MAX_CALL_DEPTH} deep or {MAX_CALLS} in all. Merge some of the files."
            )
        child = self.load(Path(os.path.normpath(path)), os.path.normpath(path), has_budget=True)
        return replace(child, warnings=(*passed_over, *child.warnings))


def restore_definition(stored: StoredDefinition) -> Definition:
    """Not checked again: a later version's stricter checks must not strand a run."""
    called = {name: restore_definition(child) for name, child in stored["called"].items()}
    reading, workflow = _read(stored["text"], stored["path"], stored["files"].__getitem__, called.__getitem__)
    if reading.document.problems:
        raise InvalidFile(reading.document.problems)
    return Definition(
        workflow, Path(stored["path"]), stored["text"], stored["files"], called, reading.document.data
    )


def _read(
    text: str, name: str, read_file: Callable[[str], str], read_workflow: Callable[[str], Definition]
) -> tuple[Reading, Workflow]:
    document = parse_document(text, name)
    if not isinstance(document.data, dict):
        hint = "Start one with: mewcode flow new NAME"
        raise InvalidFile(
            [*document.problems, document.problem((), "a workflow is a mapping with 'phases'", hint)]
        )
    if "extends" in document.data:
        reading = _extending(document, read_file, read_workflow)
    else:
        reading = Reading(document, read_file, read_workflow)
    # `x-` keys are a place for anchors, and a key with nothing after it is as good as absent.
    data = {key: value for key, value in document.data.items() if value is not None and key[:2] != "x-"}
    if isinstance(data.get("defaults"), dict):
        reading.defaults = data["defaults"]
    workflow = reading.validate(Workflow, data, ())
    if workflow is None:
        listed = [raw for value in data.values() if isinstance(value, list) for raw in value]
        for raw in listed:
            if isinstance(raw, dict) and "id" in raw:
                read_phase(raw, reading)
        raise InvalidFile(document.problems)
    return reading, workflow


def _extending(
    document: Document, read_file: Callable[[str], str], read_workflow: Callable[[str], Definition]
) -> Reading:
    """The parent keeps the files and workflows that it names, wherever this file is."""
    try:
        if not isinstance(name := document.data["extends"], str):
            raise UsageError("'extends' takes a workflow's name or path. For example: extends: review")
        parent = read_workflow(_PARENT + name)
    except InvalidFile:
        raise
    except UsageError as error:
        raise InvalidFile([*document.problems, document.problem(("extends",), str(error))]) from None
    extend(document, parent.data)
    reading = Reading(
        document,
        lambda file: parent.files[file] if file in parent.files else read_file(file),
        lambda child: parent.called.get(child) or read_workflow(child),
    )
    reading.called[_PARENT + name] = parent
    return reading


def _check(workflow: Workflow, reading: Reading, has_budget: bool) -> None:
    everything = list(walk([*workflow.phases, *workflow.finally_]))
    _check_ids(everything, reading)
    _check_defaults(reading)
    _check_inputs(workflow, reading)
    written = _as_meant(reading.document.data, "inputs") or {}
    inputs: Shape = dict.fromkeys(written, ANYTHING) if isinstance(written, dict) else ANYTHING
    checker = Checker(reading, frozenset(phase.id for phase in everything), {"inputs": inputs})
    checker.values({"budget": workflow.budget, "workspace": workflow.workspace})
    checker = checker.inside(
        names={
            "run": RUN_SHAPE,
            "state": ANYTHING,
            "project": scalars(*TASKS),
            "budget": {"spent": _AMOUNTS, "left": _AMOUNTS},
        }
    )
    checker = replace(checker, has_budget=has_budget or bool(_as_meant(reading.document.data, "budget")))
    checker = replace(checker, later=tuple(workflow.finally_)).sequence(workflow.phases)
    checker = replace(checker, later=()).sequence(workflow.finally_)
    checker.values({"outputs": workflow.outputs, "print": workflow.print})


def _as_meant(data: dict[str, Any], key: str) -> Any:
    """The value under a top-level key or a misspelling of it, so that one typo makes one error."""
    close = difflib.get_close_matches(key, data.keys() - keys_of(Workflow).keys(), n=1)
    return data.get(close[0] if close and key not in data and close[0][:2] != "x-" else key)


def _check_ids(phases: list[Phase], reading: Reading) -> None:
    first: dict[str, Phase] = {}
    for phase in phases:
        if (earlier := first.setdefault(phase.id, phase)) is not phase:
            lines = [
                reading.document.place((*reading.location(each), "id")).line for each in (earlier, phase)
            ]
            message = f"the id '{phase.id}' is used twice, on lines {lines[0]} and {lines[1]}"
            reading.report(Finding((*reading.location(phase), "id"), message, "Rename one of them."))


def _check_defaults(reading: Reading) -> None:
    if reading.defaults:
        known = {key for name in plugins.names(KINDS) for key in kind_named(name).inherits}
        for key in reading.defaults.keys() - known:
            reading.report(Finding(("defaults", key), f"'{key}' cannot be a default", suggest(key, known)))


def _check_inputs(workflow: Workflow, reading: Reading) -> None:
    for name, spec in workflow.inputs.items():
        key = "choices"
        try:
            for choice in spec.choices or ():
                spec.typed(choice)
            key = "default"
            if not spec.required:
                spec.convert(spec.default)
        except ValueError as error:
            message, _, hint = str(error).rpartition("'. ")
            reading.report(Finding(("inputs", name, key), f"the input '{name}' {message}'", hint))
