"""`flow test`."""

from pathlib import Path
from typing import Annotated

import typer

from mewcode.base.errors import UsageError
from mewcode_cli.common.options import JsonOption, here

commands = typer.Typer()


@commands.command()
def test(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH|WORKFLOW]...",
            help="Case files, folders of them, or workflows. Default: .mewcode/workflows/tests.",
        ),
    ] = None,
    record: Annotated[
        str | None, typer.Option(metavar="RUN", help="Write a case that replays this run.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Where --record writes.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Test workflows without a model, or record a run as a test."""
    import asyncio

    from mewcode_cli.cases.report import record_run, run_cases
    from mewcode_cli.common.logs import start_logging
    from mewcode_cli.common.runner import with_store

    start_logging()
    if record is None:
        if output:
            raise UsageError("-o goes with --record RUN.")
        raise typer.Exit(asyncio.run(run_cases(targets or [], here(), as_json=as_json)))
    if targets:
        raise UsageError(f"--record takes only a run. To choose the file, write: -o {targets[0]}")
    with_store(lambda store: record_run(store, record, here(), output, as_json=as_json))
