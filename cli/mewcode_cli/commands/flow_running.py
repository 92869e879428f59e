"""`flow run` and `flow resume`."""

from typing import TYPE_CHECKING, Annotated

import typer

from mewcode_cli.commands.options import (
    BudgetOption,
    InputOption,
    JsonOption,
    LatestRunArgument,
    ModelOption,
    PermissionModeOption,
    WorkflowArgument,
    here,
    parse_inputs,
    run_options,
)

if TYPE_CHECKING:
    from asyncio import Event

    from mewcode.engine.outcome import Outcome
    from mewcode.engine.run import Host

commands = typer.Typer()


@commands.command()
def run(
    workflow: WorkflowArgument,
    inputs: InputOption = None,
    model: ModelOption = None,
    budget: BudgetOption = None,
    permission_mode: PermissionModeOption = None,
    run_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Name the run. If it exists, resume or report it.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Run a workflow."""
    from mewcode.budget.limits import parse_budget
    from mewcode.engine.launch import Launch, start_run
    from mewcode_cli.running import drive, open_workflow

    caps = parse_budget(budget) if budget else None
    definition = open_workflow(workflow, here(), has_budget=caps is not None)
    launch = Launch(
        definition, here(), parse_inputs(inputs), caps, run_options(model, permission_mode), run_id
    )
    raise typer.Exit(drive(lambda host, interrupt: start_run(launch, host, interrupt), as_json=as_json))


@commands.command()
def resume(run: LatestRunArgument = None, budget: BudgetOption = None, as_json: JsonOption = False) -> None:
    """Continue a run without repeating finished work."""
    from mewcode.budget.limits import parse_budget
    from mewcode.engine.launch import resume_run
    from mewcode_cli.running import choose_run, drive

    caps = parse_budget(budget) if budget else None

    async def continue_run(host: "Host", interrupt: "Event") -> "Outcome":
        run_id = await choose_run(host.store, run, unfinished=True)
        return await resume_run(run_id, host, interrupt, budget=caps)

    raise typer.Exit(drive(continue_run, as_json=as_json))
