"""`mewcode mcp serve`."""

from pathlib import Path
from typing import Annotated

import typer

from mewcode.base.errors import UsageError
from mewcode_cli.common.display.text import complain
from mewcode_cli.common.options import ModelOption, PermissionModeOption, here, parse_caps, run_options

commands = typer.Typer()


@commands.command()
def serve(
    workflows: Annotated[
        list[str] | None,
        typer.Argument(metavar="[WORKFLOW]...", help="Names or files. Default: all but chat."),
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="CAPS", help="The most that one run may spend, such as usd=2.")
    ] = None,
    model: ModelOption = None,
    permission_mode: PermissionModeOption = None,
    directory: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The project. Default: the current folder.")
    ] = None,
) -> None:
    """Offer workflows as tools to another agent, over stdio."""
    import asyncio

    from mewcode.config.loader import load_config
    from mewcode.journal.budget import Budget
    from mewcode_cli.common.logs import start_logging
    from mewcode_cli.mcp_server.offers import find_offers
    from mewcode_cli.mcp_server.runs import OfferedRuns

    def warn(message: object) -> None:
        complain(f"warning: {message}")

    folder = directory.expanduser().resolve() if directory else here()
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Give --directory one that exists.")
    cap, options = parse_caps(budget) or Budget(), run_options(model, permission_mode)
    config = load_config(folder)
    for warning in filter(None, (*config.warnings, config.notice)):
        warn(warning)
    offers = find_offers(workflows or (), folder, has_budget=bool(cap.caps), warn=warn)
    start_logging()

    # Last, since the SDK takes seconds to load and a mistake above should not wait for it.
    from mewcode_cli.mcp_server.server import WorkflowServer

    complain(f"Offering {', '.join(offers)} over stdio, in {folder}.")
    asyncio.run(WorkflowServer(OfferedRuns(offers, folder, cap, options)).serve())
