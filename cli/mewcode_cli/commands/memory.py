import typer

commands = typer.Typer(
    help="Look at and change what agents remember.", no_args_is_help=True, rich_markup_mode=None
)
