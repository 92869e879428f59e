"""Finds and reads case files."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import InvalidFile, Problem, UsageError
from mewcode.config.gates import SUFFIXES
from mewcode.files.document import Document, Location
from mewcode.files.validation import validate_document
from mewcode.files.yaml_file import read_document
from mewcode.spec.inputs import resolve_inputs
from mewcode.spec.loader import Definition, load_workflow
from mewcode.spec.lookup import find_workflow
from mewcode_cli.cases.model import Case, CaseFile

FOLDER = "tests"
INCLUDE, LITERAL = "$file", "$json"


@dataclass(frozen=True)
class Loaded:
    file: str
    name: str
    case: Case
    definition: Definition


def project_cases(directory: Path) -> Path:
    return paths.project_root(directory) / paths.PROJECT_FOLDER / "workflows" / FOLDER


def find_cases(targets: Sequence[str], directory: Path) -> list[Loaded]:
    """Raises `InvalidFile` with the faults of every file at once."""
    found: dict[tuple[str, int], Loaded] = {}
    problems: list[Problem] = []
    wanted: Sequence[str | None] = targets or (None,)
    for target in wanted:
        files, workflow = _files_of(target, directory)
        count = 0
        for file in files:
            try:
                for index, each in enumerate(load_cases(file, directory)):
                    if workflow in (None, each.definition.path.resolve()):
                        found[each.file, index] = each
                        count += 1
            except InvalidFile as error:
                problems += error.problems
        if not (count or problems):
            where = f"for {target}" if target else "in this project"
            raise UsageError(
                f"There are no cases {where}. Write one in {project_cases(directory)}, "
                "or make one from a run with: mewcode flow test --record RUN"
            )
    if problems:
        raise InvalidFile(problems)
    return list(found.values())


def _files_of(target: str | None, directory: Path) -> tuple[list[Path], Path | None]:
    """The files to read, and the workflow whose cases alone are wanted."""
    if target is None:
        return _files_in(project_cases(directory)), None
    path = directory / os.path.expanduser(target)
    if files := _files_in(path / FOLDER) or _files_in(path):
        return files, None
    if os.path.isdir(path) and "/" in target:
        return [], None
    if os.path.isfile(path):
        data = read_document(path, target).data
        if not (isinstance(data, dict) and "phases" in data and "workflow" not in data):
            return [path], None
    workflow = find_workflow(target, directory)
    files = [*_files_in(workflow.parent / FOLDER), *_files_in(project_cases(directory))]
    return list(dict.fromkeys(files)), workflow.resolve()


def _files_in(folder: Path) -> list[Path]:
    everything = folder.rglob("*") if os.path.isdir(folder) else ()
    return sorted(each for each in everything if each.suffix in SUFFIXES and each.name[0] != ".")


def load_cases(path: Path, directory: Path) -> list[Loaded]:
    path = Path(os.path.normpath(path))
    name = str(path.relative_to(directory) if path.is_relative_to(directory) else path)
    document = read_document(path, name)
    document.data = _included(document.data, (), document, path.parent)
    file = validate_document(CaseFile, document)
    loaded, problems = [], []
    for index, case in enumerate(file.each()):
        at: Location = ("cases", index) if file.cases else ()
        where = (*at, "workflow") if file.cases and file.cases[index].workflow else ("workflow",)
        try:
            definition = _workflow(case, path.parent, directory)
            where = (*at, "inputs")
            resolve_inputs(definition.workflow.inputs, case.inputs)
        except InvalidFile as error:
            problems += error.problems
        except UsageError as error:
            problems.append(document.problem(where, str(error)))
        else:
            loaded.append(Loaded(name, case.name or (f"case {index + 1}" if at else ""), case, definition))
    if problems:
        raise InvalidFile(problems)
    return loaded


def _workflow(case: Case, folder: Path, directory: Path) -> Definition:
    name = case.workflow or ""
    beside = folder / name
    path = Path(os.path.normpath(beside)) if os.path.isfile(beside) else find_workflow(name, directory)
    return load_workflow(path, has_budget=case.budget is not None, directory=directory)


def _included(value: Any, location: Location, document: Document, folder: Path) -> Any:
    """Replaces each `{$file: PATH}` with that file's exact content, and `{$json: TEXT}` with its value."""
    if isinstance(value, list):
        return [_included(item, (*location, index), document, folder) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if list(value) == [LITERAL]:
        try:
            return json.loads(str(value[LITERAL]))
        except (ValueError, RecursionError) as error:
            document.problems.append(document.problem(location, f"'{LITERAL}' is not JSON: {error}"))
            return ""
    if list(value) != [INCLUDE]:
        return {key: _included(item, (*location, key), document, folder) for key, item in value.items()}
    try:
        return (folder / str(value[INCLUDE])).read_bytes().decode(errors="surrogateescape")
    except (OSError, ValueError) as error:
        message = f"'{value[INCLUDE]}' cannot be read: {getattr(error, 'strerror', error)}"
        document.problems.append(document.problem(location, message, "Paths start at this file's folder."))
        return ""
