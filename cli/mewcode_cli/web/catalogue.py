"""The workflows that a request may start: those with a name, as far as the project is trusted."""

from pathlib import Path
from typing import Any

from mewcode.base.errors import MewError, UsageError, suggest
from mewcode.config.gates import SUFFIXES
from mewcode.config.trust import Trust
from mewcode.spec.loader import Definition, load_workflow
from mewcode.spec.lookup import available_workflows


def named_file(name: str, directory: Path) -> Path:
    """Unlike on the command line, no file in the folder can answer to the name."""
    trust = Trust(directory)
    available = available_workflows(directory, trust)
    if name in available:
        return available[name][1]
    if "/" in name or name.endswith(tuple(SUFFIXES)):
        raise UsageError("Give a workflow's name, not a path. Put the file in .mewcode/workflows to name it.")
    if any(file.stem == name for file in (trust.folder / "workflows").glob("*") if file.suffix in SUFFIXES):
        raise UsageError(
            f"The workflow '{name}' belongs to this project, which is not trusted as it is now. "
            "Run `mewcode trust`."
        )
    raise UsageError(f"There is no workflow named '{name}'. {suggest(name, available)}")


def load_by_name(name: str, directory: Path, *, has_budget: bool) -> Definition:
    return load_workflow(named_file(name, directory), has_budget=has_budget, directory=directory)


def list_workflows(directory: Path) -> list[dict[str, Any]]:
    return [
        {"name": name, "source": source} | _described(path, directory)
        for name, (source, path) in available_workflows(directory).items()
    ]


def _described(path: Path, directory: Path) -> dict[str, Any]:
    try:
        workflow = load_workflow(path, has_budget=True, directory=directory).workflow
    except MewError as error:
        return {"description": "", "inputs": [], "problem": str(error)}
    inputs = [
        {"name": name, "required": spec.required}
        | spec.model_dump(mode="json", include={"type", "choices", "description"})
        | {"default": None if spec.required else spec.convert(spec.default)}
        for name, spec in workflow.inputs.items()
    ]
    return {"description": workflow.description, "inputs": inputs, "problem": None}
