"""Which workflows are offered, and their inputs as JSON Schema."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mewcode.base.errors import MewError, UsageError
from mewcode.config.trust import Trust
from mewcode.spec.inputs import Input
from mewcode.spec.loader import Definition, load_named, load_workflow
from mewcode.spec.lookup import available_workflows
from mewcode_steps.features.workflow_calls.catalogue import workflows_for_agents

RESUME = "resume_run"


@dataclass(frozen=True)
class Offer:
    definition: Definition
    needs_trust: bool

    @property
    def input_schema(self) -> dict[str, Any]:
        inputs = self.definition.workflow.inputs
        return {
            "type": "object",
            "properties": {name: _schema_of(spec) for name, spec in inputs.items()},
            "required": [name for name, spec in inputs.items() if spec.required],
            "additionalProperties": False,
        }

    def require_trust(self, directory: Path) -> None:
        """Its text was read at the start, but the scripts beside it may have changed since."""
        if self.needs_trust and (trust := Trust(directory)).ignores(self.definition.path):
            raise UsageError(trust.notice)


def _schema_of(spec: Input) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "array", "items": {}} if spec.type == "list" else {"type": spec.type}
    if spec.description:
        schema["description"] = spec.description.strip()
    if spec.choices is not None:
        schema["enum"] = [spec.typed(choice) for choice in spec.choices]
    if spec.default is not None:
        schema["default"] = spec.convert(spec.default)
    return schema


def find_offers(
    chosen: Sequence[str], directory: Path, *, has_budget: bool, warn: Callable[[str], None]
) -> dict[str, Offer]:
    """By tool name. They are read once, so a client cannot have a file run by editing it."""
    trust = Trust(directory)
    available = available_workflows(directory, trust)
    trusted = {path for level, path in available.values() if level == "project"}
    offers: dict[str, Offer] = {}
    for name in dict.fromkeys(chosen or workflows_for_agents(directory, trust)):
        try:
            if chosen:
                definition = load_named(name, directory, has_budget=has_budget)
            else:
                definition = load_workflow(available[name][1], has_budget=has_budget, directory=directory)
            offers[_tool_name(definition, offers)] = Offer(definition, definition.path in trusted)
        except MewError as error:
            if chosen:
                raise
            warn(f"{name} is not offered: {error}")
            continue
        for warning in definition.warnings:
            warn(str(warning))
    return offers


def _tool_name(definition: Definition, taken: dict[str, Offer]) -> str:
    """In the alphabet that every model provider accepts."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", definition.path.stem)[:64]
    if name == RESUME or name in taken:
        raise UsageError(f"{definition.path} would be a second tool named {name}. Rename the file.")
    return name
