"""`flow graph`."""

from typing import Annotated

import typer

from mewcode_cli.commands.options import here
from mewcode_cli.display.text import say

commands = typer.Typer()


@commands.command()
def graph(workflow: Annotated[str, typer.Argument(metavar="WORKFLOW", help="A file or a name.")]) -> None:
    """Print a workflow as a Mermaid flowchart."""
    from mewcode_cli.pages.mermaid import flowchart
    from mewcode_cli.running import open_workflow

    say(flowchart(open_workflow(workflow, here(), has_budget=True).workflow))
