import typer

commands = typer.Typer(help="Look at MCP servers, or be one.", no_args_is_help=True, rich_markup_mode=None)
