"""What `flow test` does and prints."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from mewcode.base.errors import MewError, UsageError
from mewcode.engine.outcome import EXIT_CODES
from mewcode.journal.history import History
from mewcode.journal.store import Store
from mewcode_cli.cases.loader import find_cases, project_cases
from mewcode_cli.cases.runner import run_case
from mewcode_cli.common.display.text import complain, say, say_json
from mewcode_cli.common.runner import interrupt_on_signals


async def run_cases(targets: Sequence[str], directory: Path, *, as_json: bool) -> int:
    """Returns the exit code."""
    interrupt, results = interrupt_on_signals(), []
    for each in find_cases(targets, directory):
        try:
            failures = (await run_case(each.case, each.definition, interrupt)).failures
        except (MewError, OSError) as error:
            failures = [f"The case could not be run: {error}"]
        if interrupt.is_set():
            return EXIT_CODES["interrupted"]
        about = {"file": each.file, "name": each.name, "workflow": each.definition.name}
        results.append(about | {"passed": not failures, "failures": failures})
        if not as_json:
            say(f"{'FAIL' if failures else 'pass'}  {each.file}{': ' * bool(each.name)}{each.name}")
            for failure in failures:
                say(textwrap.indent(failure, "      "))
    failed = sum(not each["passed"] for each in results)
    if as_json:
        say_json({"passed": len(results) - failed, "failed": failed, "cases": results})
    else:
        say(f"{len(results) - failed} passed, {failed} failed")
    return 1 if failed else 0


async def record_run(store: Store, run: str, directory: Path, output: Path | None, *, as_json: bool) -> None:
    from mewcode_cli.cases.recorder import record_case, write_case

    history = await History.load(store, run)
    path = (directory / output).resolve() if output else project_cases(directory) / f"{history.entry.id}.yaml"
    if not output and path.exists():
        raise UsageError(f"{path} exists already. To replace it, name it with -o.")
    data, warnings = await record_case(history, path.parent, interrupt_on_signals())
    write_case(data, path)
    for warning in warnings:
        complain(f"warning: The case expects its replay's result, which is not the run's. {warning}")
    if as_json:
        say_json({"run_id": history.entry.id, "file": str(path)})
    else:
        say(str(path))
        complain("It holds the run's prompts, results and changed files. Read it before you commit it.")
