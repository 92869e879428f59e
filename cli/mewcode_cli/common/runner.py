"""Carries out a run for a command: the store, the display, signals and the final report."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.engine.outcome import EXIT_CODES, Outcome
from mewcode.engine.run import Host
from mewcode.journal.history import find_run, with_true_status
from mewcode.journal.store import Store
from mewcode.journal.stores import open_store
from mewcode.spec.loader import Definition, load_named
from mewcode_cli.common.display.person import TerminalPerson
from mewcode_cli.common.display.plain import Display
from mewcode_cli.common.display.summary import report
from mewcode_cli.common.display.text import complain
from mewcode_cli.common.logs import start_logging
from mewcode_cli.common.options import here

T = TypeVar("T")


@contextmanager
def open_display(*, quiet: bool = False) -> Iterator[Display]:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield Display(quiet=quiet)
        return
    from mewcode_cli.common.display.live import LiveDisplay

    display = LiveDisplay(quiet=quiet)
    try:
        yield display
    finally:
        display.close()


def with_store(use: Callable[[Store], Awaitable[T]]) -> T:
    async def main() -> T:
        store = open_store(paths.home())
        try:
            return await use(store)
        finally:
            await store.close()

    return asyncio.run(main())


def drive(
    carry_out: Callable[[Host, asyncio.Event], Awaitable[Outcome | None]],
    *,
    as_json: bool,
    quiet: bool = False,
) -> int:
    """Returns the exit code. `quiet` shows only what goes wrong."""
    start_logging()

    async def main(store: Store) -> Outcome | None:
        interrupt = interrupt_on_signals()
        with open_display(quiet=quiet) as display:
            person = TerminalPerson(display) if TerminalPerson.is_present() else None
            return await carry_out(Host(paths.home(), store, display.show, person), interrupt)

    outcome = with_store(main)
    if outcome is None:
        return EXIT_CODES["interrupted"]
    report(outcome, as_json=as_json, quiet=quiet)
    return outcome.exit_code


def interrupt_on_signals() -> asyncio.Event:
    interrupt = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a closed terminal is meant to be survived.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, interrupt.set)
    return interrupt


def open_workflow(name: str, directory: Path, *, has_budget: bool = False) -> Definition:
    definition = load_named(name, directory, has_budget=has_budget)
    for warning in definition.warnings:
        complain(f"warning: {warning}")
    return definition


async def choose_run(store: Store, name: str | None, *, unfinished: bool = False) -> str:
    """The named run's id, or else this project's latest."""
    if name is not None:
        return (await find_run(store, name)).id
    for entry in await store.entries(str(paths.project_root(here())), None if unfinished else 1):
        if not unfinished or (await with_true_status(store, entry)).status not in (
            "succeeded",
            "running",
            "cancelled",
        ):
            return entry.id
    which = "run to resume" if unfinished else "runs"
    raise UsageError(f"This project has no {which}. See every project's with: mewcode flow runs --all")
