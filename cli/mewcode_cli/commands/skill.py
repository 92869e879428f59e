import typer

commands = typer.Typer(help="List and install skills.", no_args_is_help=True, rich_markup_mode=None)
