"""Commands about workflow files: `flow list`, `validate`, `schema`, `new` and `graph`."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mewcode.base import paths
from mewcode.base.errors import InvalidFile, Problem, UsageError
from mewcode_cli.common.display.text import complain, say, say_json
from mewcode_cli.common.options import JsonOption, here

if TYPE_CHECKING:
    from mewcode.config.trust import Trust
    from mewcode.spec.loader import Definition

commands = typer.Typer()
STARTER = """\
name: {name}
description: Plan a change, make it, and review it.
inputs:
  task: {{type: string, description: What to do}}
budget: {{usd: 2, tokens: 2M}}
phases:
  - id: plan
    plan: "{{{{ inputs.task }}}}"
  - id: work
    execute: |
      {{{{ inputs.task }}}}

      Follow this plan:
      {{{{ phases.plan.text }}}}
  - id: check
    review: "Does the change do this, and do it correctly? {{{{ inputs.task }}}}"
  - id: rejected
    if: not phases.check.output.approved
    fail: "The review did not approve. {{{{ phases.check.output | findings('text') }}}}"
outputs:
  summary: "{{{{ phases.work.text }}}}"
"""


@commands.command("list")
def list_workflows(as_json: JsonOption = False) -> None:
    """List the workflows that can be run by name."""
    from mewcode.config.trust import Trust
    from mewcode.spec.loader import load_workflow
    from mewcode.spec.lookup import available_workflows

    listed, trust = [], Trust(here())
    if trust.notice:
        complain(f"warning: {trust.notice}")
    for name, (level, path) in available_workflows(here(), trust).items():
        entry: dict[str, Any] = {"name": name, "source": level, "path": str(path)}
        try:
            workflow = load_workflow(path, has_budget=True, directory=here()).workflow
            inputs = [key + "*" * spec.required for key, spec in workflow.inputs.items()]
            entry |= {
                "valid": True,
                "description": workflow.description.strip(),
                "inputs": list(workflow.inputs),
            }
        except InvalidFile:
            inputs = []
            entry |= {
                "valid": False,
                "description": f"Invalid. See: mewcode flow validate {name}",
                "inputs": [],
            }
        listed.append((entry, inputs))
    if as_json:
        return say_json([entry for entry, _ in listed])
    for entry, inputs in listed:
        say(f"{entry['name']} ({entry['source']})\n  {entry['description']}".rstrip())
        if inputs:
            say(f"  inputs: {', '.join(inputs)}")
    say("\n* required. Run one with: mewcode flow run NAME -i INPUT=VALUE")
    return None


@commands.command()
def validate(
    workflows: Annotated[list[str], typer.Argument(metavar="WORKFLOW...", help="Files or names.")],
    as_json: JsonOption = False,
) -> None:
    """Check workflows without running them."""
    from dataclasses import asdict

    from mewcode_cli.common.runner import open_workflow

    problems = []
    for name in workflows:
        try:
            open_workflow(name, here())
            if not as_json:
                say(f"{name} is valid")
        except UsageError as error:
            complain(str(error))
            problems += error.problems if isinstance(error, InvalidFile) else [Problem(name, str(error))]
    if as_json:
        say_json({"valid": not problems, "problems": [asdict(problem) for problem in problems]})
    raise typer.Exit(2 if problems else 0)


@commands.command()
def schema() -> None:
    """Print the JSON Schema of workflow files, for editors."""
    from mewcode.spec.editor_schema import workflow_schema

    say_json(workflow_schema())


@commands.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name, or a path that ends in .yaml.")],
    template: Annotated[
        str | None, typer.Option("--from", metavar="WORKFLOW", help="Start from a copy of this workflow.")
    ] = None,
) -> None:
    """Write a workflow to start from."""
    from mewcode.config.gates import SUFFIXES
    from mewcode.config.trust import Trust
    from mewcode.spec.lookup import available_workflows
    from mewcode_cli.common.runner import open_workflow

    if name.endswith(SUFFIXES):
        path, run_as = here() / name, name
    elif re.fullmatch(r"\w[\w.-]*", name):
        path, run_as = paths.project_root(here()) / paths.PROJECT_FOLDER / "workflows" / f"{name}.yaml", name
    else:
        raise UsageError(
            f"'{name}' cannot name a workflow. Use letters, digits, '-' and '_', or end it in .yaml."
        )
    quoted = (
        path.stem if re.fullmatch(r"[a-z][\w-]*", path.stem) else json.dumps(path.stem, ensure_ascii=False)
    )
    files = {path: STARTER.format(name=quoted)}
    trust, is_own = Trust(here()), True
    known = [file for _, file in available_workflows(here(), trust).values()]
    pending = [item.file for item in trust.pending]
    if template:
        source = open_workflow(template, here(), has_budget=True)
        is_own = source.path in known and source.path not in pending
        files = {path.parent / file: text for file, text in _companions(source).items()}
        files = {file: text for file, text in files.items() if not os.path.lexists(file)}
        files[path] = re.sub(r"(?m)^name:.*", lambda _: f"name: {quoted}", source.text, count=1)
    _create(path, files)
    if is_own:
        _vouch(files, trust)
    if Trust(here()).ignores(path):
        run_as = os.path.relpath(path)
    say(f"Wrote {path}\nRun it with: mewcode flow run {run_as}" + ("" if template else ' -i task="..."'))


def _companions(source: "Definition") -> dict[str, str]:
    """Its prompt files, and each subfolder that it calls into, whose workflows may run scripts there."""
    from mewcode.files.text import read_text

    top, found = source.path.parent, dict(source.files)
    for folder in {child.path.parent for child in source.called.values()}:
        for file in folder.iterdir() if top in folder.parents else ():
            if file.is_file() and not file.is_symlink():
                found[str(file.relative_to(top))] = read_text(file, str(file))
    return found


def _vouch(written: Iterable[Path], before: "Trust") -> None:
    """A new file that draws on an untrusted one stays untrusted."""
    from mewcode.config.gates import gated_file

    new = {os.path.normpath(file) for file in written}
    ignored = {item.digest for item in before.pending}
    covered = {
        file for item in before.gated if not item.key and item.digest not in ignored for file in item.value
    }
    items = [gated_file(Path(file), before.root) for file in new if Path(file).is_relative_to(before.folder)]
    if items:
        before.vouch(item for item in items if item.value.keys() <= new | covered)


def _create(path: Path, files: dict[Path, str]) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already. Choose another name.")
    for file, text in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")


@commands.command()
def graph(workflow: Annotated[str, typer.Argument(metavar="WORKFLOW", help="A file or a name.")]) -> None:
    """Print a workflow as a Mermaid flowchart."""
    from mewcode_cli.commands.mermaid import flowchart
    from mewcode_cli.common.runner import open_workflow

    say(flowchart(open_workflow(workflow, here(), has_budget=True).workflow))
