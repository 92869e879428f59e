"""`flow runs` and `flow show`."""

from typing import Annotated

import typer

from mewcode.base.errors import UsageError
from mewcode_cli.common.options import JsonOption, LatestRunArgument

commands = typer.Typer()


@commands.command()
def runs(
    everywhere: Annotated[bool, typer.Option("--all", help="In every project, not only this one.")] = False,
    limit: Annotated[int, typer.Option(min=0, help="The most to list; 0 lists all.")] = 20,
    as_json: JsonOption = False,
) -> None:
    """List runs, newest first."""
    from mewcode_cli.commands.run_history import list_runs
    from mewcode_cli.common.runner import with_store

    with_store(lambda store: list_runs(store, everywhere=everywhere, limit=limit, as_json=as_json))


@commands.command()
def show(
    run: LatestRunArgument = None,
    phase: Annotated[
        str | None,
        typer.Argument(metavar="[PHASE]", help="Print this phase's whole result: an id or a path."),
    ] = None,
    as_json: JsonOption = False,
    as_html: Annotated[
        bool,
        typer.Option("--html", help="Write the run as one web page: to stdout, or to a FILE.html after RUN."),
    ] = False,
) -> None:
    """Show a run's phases, spend and results."""
    from mewcode_cli.commands.run_history import show_run
    from mewcode_cli.common.runner import with_store

    if as_html and as_json:
        raise UsageError("--html and --json cannot be combined. Choose one.")
    if as_html:
        from mewcode_cli.web.run_page import save_run_page

        with_store(lambda store: save_run_page(store, run, phase))
    else:
        with_store(lambda store: show_run(store, run, phase, as_json=as_json))
