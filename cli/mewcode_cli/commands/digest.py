"""`schedule digest`."""

from typing import Annotated

import typer

from mewcode.base.errors import MewError, UsageError, suggest
from mewcode_cli.common.display.text import say, say_json
from mewcode_cli.common.options import JsonOption, here, parse_since

commands = typer.Typer()
WEBHOOK_TIMEOUT = 30


@commands.command()
def digest(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Default: every schedule.")
    ] = None,
    since: Annotated[str, typer.Option(metavar="DURATION", help="How far back to look.")] = "24h",
    style: Annotated[str, typer.Option("--format", metavar="FORMAT", help="text or markdown.")] = "text",
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", help="Also post it there, as Slack expects. May be '${VAR}'.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Say what each schedule did, what it cost, and what to type next."""
    import asyncio
    from datetime import UTC, datetime

    from mewcode.cluster.overview import cluster_schedules
    from mewcode.config.variables import expand
    from mewcode.journal.store import Store
    from mewcode.scheduler.digest import JobReport, collect_digest
    from mewcode.scheduler.registry import Registry
    from mewcode.scheduler.schedules import name_here
    from mewcode_cli.common.display.digest import FORMATS, as_data
    from mewcode_cli.common.runner import with_store

    if style not in FORMATS:
        raise UsageError(f"There is no format '{style}'. {suggest(style, FORMATS)}")
    start = datetime.fromtimestamp(parse_since(since, in_seconds=True), UTC)
    url = webhook and expand(webhook, "the webhook")
    if url is not None and not url.startswith(("https://", "http://")):
        raise UsageError("--webhook takes a URL that starts with https:// or http://.")

    async def collect(store: Store) -> list[JobReport]:
        with Registry() as registry:
            chosen = [name_here(registry, name, here()) for name in names or ()]
            return await collect_digest(registry, store, start, chosen, await cluster_schedules(store))

    jobs = with_store(collect)
    text = (
        FORMATS[style](jobs, start) if jobs else "There are no schedules. Add one with: mewcode schedule add"
    )
    if as_json:
        say_json(as_data(jobs))
    else:
        say(text)
    if url:
        asyncio.run(_post(url, text))


async def _post(url: str, text: str) -> None:
    """Errors leave the URL out, since a webhook's is its secret."""
    import html

    import httpx2

    from mewcode.base.http import http_client

    # Escaped, so that a run's words cannot mention people or disguise a link.
    message = {"text": html.escape(text, quote=False), "mrkdwn": False}
    try:
        async with http_client(timeout=WEBHOOK_TIMEOUT) as client:
            response = await client.post(url, json=message)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise MewError(
            f"The digest was not posted ({type(error).__name__}). Check the URL and the network."
        ) from None
    if not response.is_success:
        raise MewError(f"The webhook answered {response.status_code}. Check that its URL is still valid.")
