"""The schedule file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from mewcode.base import paths
from mewcode.base.errors import InvalidFile, UsageError, suggest
from mewcode.base.units import Dollars, Duration, Tokens
from mewcode.config.gates import SUFFIXES, without_empty
from mewcode.config.settings import PermissionMode
from mewcode.files.model import FileModel, plain_data
from mewcode.files.validation import explain, validate_document
from mewcode.files.yaml_file import read_document
from mewcode.scheduler.cron import checked_cron, checked_zone
from mewcode.spec.lookup import available_workflows

MAX_NAME = 64


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", name) or len(name) > MAX_NAME:
        raise ValueError(
            f"that cannot be a schedule's name. Use up to {MAX_NAME} letters, digits, '.', '_' and '-', "
            "starting with a letter or digit."
        )
    return name


def as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[:MAX_NAME].strip("-_") or "schedule"


def _input(value: Any) -> Any:
    """A scalar stays text until the workflow says what type it has."""
    return str(value) if isinstance(value, str) else plain_data(value)


class Allowance(FileModel):
    usd: Dollars | None = None
    tokens: Tokens | None = None

    @property
    def caps(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True)


class RunBudget(Allowance):
    time: Duration | None = None


class Schedule(FileModel):
    version: Annotated[Literal["1"], BeforeValidator(str)] = "1"
    name: Annotated[str, AfterValidator(_name)]
    description: str = ""
    workflow: str = Field(min_length=1)
    cron: Annotated[str, AfterValidator(checked_cron)]
    timezone: Annotated[str, AfterValidator(checked_zone)] | None = None
    inputs: dict[str, Annotated[Any, BeforeValidator(_input)]] = Field(default_factory=dict)
    model: str | list[str] | None = None
    permission_mode: PermissionMode | None = None
    budget: RunBudget = Field(default_factory=RunBudget)
    daily_budget: Allowance = Field(default_factory=Allowance)
    monthly_budget: Allowance = Field(default_factory=Allowance)
    missed: Literal["run_once", "skip"] = "run_once"
    overlap: Literal["skip", "queue"] = "skip"
    pause_after_failures: int = Field(3, ge=0)

    def changed(self, **keys: Any) -> "Schedule":
        return schedule_from(self.model_dump() | keys)


def schedule_from(data: Mapping[str, Any]) -> Schedule:
    """For values that come from no file. Raises `UsageError`."""
    try:
        return Schedule.model_validate(data)
    except ValidationError as error:
        faults = (
            f"In the schedule, {each.message}. {each.hint}".strip() for each in explain(Schedule, error)
        )
        raise UsageError("\n".join(faults)) from None


def read_schedule(path: Path, shown_as: str | None = None) -> Schedule:
    document = read_document(path, shown_as)
    if not isinstance(document.data, dict) or "phases" in document.data:
        message = "a schedule is a mapping with 'workflow' and 'cron'"
        hint = 'For example: {workflow: fix-tests, cron: "0 2 * * *"}'
        raise InvalidFile([*document.problems, document.problem((), message, hint)])
    written = {key: value for key, value in without_empty(document.data).items() if key[:2] != "x-"}
    if isinstance(written.get("inputs"), dict):
        written["inputs"] = document.data["inputs"]
    document.data = {"name": as_name(path.stem)} | written
    return validate_document(Schedule, document)


def builtin_schedules() -> dict[str, Path]:
    return {path.stem: path for path in sorted(paths.builtin("schedules").glob("*.yaml"))}


def find_schedule(name: str, directory: Path) -> Path:
    """A built-in's bare name always means the built-in, whatever files a checkout has."""
    builtin = builtin_schedules()
    if name in builtin:
        return builtin[name]
    for suffix in ("", *SUFFIXES):
        if os.path.isfile(file := directory / os.path.expanduser(name + suffix)):
            return file
    if found := builtin.get(name.removesuffix(".yaml")):
        return found
    raise UsageError(
        f"There is no file or built-in schedule named '{name}'. {suggest(name, builtin)}".strip()
    )


def schedule_named(name: str, directory: Path, cron: str | None) -> tuple[Schedule, Path | None]:
    """A schedule with its file; or, for a workflow, one that needs no file."""
    try:
        source = find_schedule(name, directory)
        data = read_document(source).data
        if not (isinstance(data, dict) and "phases" in data):
            return read_schedule(source), source
        name = str(source)
    except InvalidFile:
        raise
    except UsageError as error:
        if name not in (workflows := available_workflows(directory)):
            close = suggest(name, workflows)
            raise UsageError(f"{error} {close}") if close.startswith("Did") and cron else error from None
    if cron is None:
        raise UsageError(
            f"{name} is a workflow, not a schedule. Say when it runs, as with: --cron '0 2 * * *'"
        )
    return schedule_from({"name": as_name(Path(name).stem), "workflow": name, "cron": cron}), None
