"""`serve`."""

import os
import re
import sys
from typing import Annotated

import typer

from mewcode.base.errors import UsageError
from mewcode_cli.common.display.text import complain, say
from mewcode_cli.common.options import JsonOption, here

commands = typer.Typer()
TOKEN_VARIABLE = "MEWCODE_SERVE_TOKEN"


@commands.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 7766,
    as_json: JsonOption = False,
) -> None:
    """Serve the web view and the HTTP API, to this machine only."""
    import asyncio
    import json
    import secrets
    from contextlib import suppress
    from importlib.util import find_spec

    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise UsageError(
            "`mewcode serve` needs the web extra. In MewCode's checkout, run: pip install '.[web]'"
        )
    from mewcode_cli.web import server

    # Taken out, so that no run inherits the means to approve its own tool calls.
    given = os.environ.pop(TOKEN_VARIABLE, "").strip()
    if given and not re.fullmatch(r"[A-Za-z0-9._~-]{16,}", given):
        raise UsageError(f"{TOKEN_VARIABLE} needs 16 or more letters, digits and ._~- and nothing else.")
    # The link has a token of its own, which ends with this server. A given one may be long-lived.
    token, directory = secrets.token_urlsafe(32), here()
    with server.listen(port) as listener, suppress(KeyboardInterrupt):
        url = f"http://{server.ADDRESS}:{listener.getsockname()[1]}"
        link = f"{url}/#token={token}"
        say(json.dumps({"url": url, "token": None if given else token, "link": link}) if as_json else link)
        sys.stdout.flush()
        if not as_json:
            complain("Open this link in a browser. Ctrl-C stops the server; runs go on.")
        asyncio.run(server.serve(listener, directory, [*filter(None, (given, token))]))
