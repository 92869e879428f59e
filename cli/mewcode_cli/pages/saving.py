"""`flow show --html`: where the page goes."""

import sys
from pathlib import Path

from mewcode import paths
from mewcode.errors import UsageError
from mewcode.journal.reading import History
from mewcode.journal.store import Store
from mewcode_cli.display.text import complain
from mewcode_cli.pages.run_page import run_page
from mewcode_cli.running import choose_run

SUFFIXES = (".html", ".htm")


async def save_run_page(store: Store, run: str | None, file: str | None) -> None:
    """Without a file, to stdout; but a terminal is no place for it."""
    if file is None and run is not None and run.lower().endswith(SUFFIXES) and not await store.entry(run):
        run, file = None, run
    if file is not None and not file.lower().endswith(SUFFIXES):
        raise UsageError(
            f"--html saves the whole run, and '{file}' is no name for it. End the name in .html."
        )
    history = await History.load(store, await choose_run(store, run))
    page = (await run_page(history, paths.home())).encode()
    if file is None and not sys.stdout.isatty():
        sys.stdout.buffer.write(page)
        return
    target = Path(file or f"{history.entry.id}.html")
    try:
        target.write_bytes(page)
    except OSError as error:
        raise UsageError(f"Cannot write {target}: {error.strerror}. Choose another place.") from None
    complain(f"Wrote {target}. It holds the run's prompts, tool results and diffs.")
