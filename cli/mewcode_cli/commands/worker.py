"""`mewcode worker`."""

from typing import Annotated

import typer

from mewcode.base.errors import UsageError
from mewcode_cli.common.display.text import complain

commands = typer.Typer()


def _named(value: str | list[str] | None) -> str | list[str] | None:
    if any(not name.strip() for name in ([value] if isinstance(value, str) else value or [])):
        raise UsageError("--task-queue needs a name.")
    return value


TaskQueueOption = Annotated[
    str | None, typer.Option(metavar="NAME", callback=_named, help="With --cluster, which workers.")
]


@commands.command()
def worker(
    task_queue: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", callback=_named, help="Serve this queue. May be repeated."),
    ] = None,
    concurrency: Annotated[int, typer.Option(metavar="N", min=1, help="Runs at a time, for each queue.")] = 4,
) -> None:
    """Carry out a cluster's runs until stopped."""
    import asyncio
    import time

    from mewcode.base import paths
    from mewcode.cluster.connections import open_cluster
    from mewcode.config.loader import load_config
    from mewcode.engine.run import Host
    from mewcode_cli.common.logs import start_logging
    from mewcode_cli.common.runner import interrupt_on_signals

    def tell(subject: str, text: str) -> None:
        complain(f"{time.strftime('%a %Y-%m-%d %H:%M:%S %Z')} {subject}: {text}")

    async def main() -> None:
        # Its own settings only: it serves every project, whichever folder it was started in.
        home = paths.private_folder(paths.home())
        async with open_cluster(home) as cluster:
            from mewcode.cluster.worker import Worker
            from mewcode_steps.features.on_worker import OnWorker

            host = Host(home, cluster.store, lambda event: None, features=[OnWorker], may_lose_files=True)
            queues = list(dict.fromkeys(task_queue or [cluster.settings.task_queue]))
            serving = Worker(cluster, host, load_config(home).secrets(), tell)
            await serving.serve(queues, concurrency, interrupt_on_signals())

    start_logging()
    asyncio.run(main())
