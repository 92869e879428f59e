"""The allow rules that a person has given during a run. They hold for all its agents."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from mewcode.base.errors import MewError
from mewcode.config.rules import Rule
from mewcode.config.writer import save_allow_rules
from mewcode.engine.context import Context
from mewcode.engine.run import Run
from mewcode.journal.store import Kind
from mewcode_steps.permissions.rules import named_rules

# Apart from the phases, so that a retry does not ask again.
GRANTS = "@grants"
_FOR_THIS_RUN = "your approval for this run"


class Grant(TypedDict):
    run: str
    rules: list[str]


GRANT = Kind[Grant]("grant")


def granted_rules(run: Run) -> list[Rule]:
    """The list grows as more are granted."""

    def journaled() -> list[Rule]:
        # A fork copies the journal, but is another run.
        own = [each for each in run.journal.under(GRANTS, GRANT) if each.data["run"] == run.id]
        return named_rules([rule for each in own for rule in each.data["rules"]], _FOR_THIS_RUN)

    return run.shared("rules granted by a person", journaled)


def grant_for_run(run: Run, rules: Sequence[str]) -> None:
    granted_rules(run).extend(named_rules(rules, _FOR_THIS_RUN))
    GRANT.write(run.journal, f"{GRANTS}/{run.journal.next_seq}", {"run": run.id, "rules": list(rules)})


def withdraw_saved(run: Run, rules: Sequence[str]) -> None:
    """For rules that `always` saved during this run, once they are removed from the settings."""
    granted = granted_rules(run)
    granted[:] = [each for each in granted if each.source == _FOR_THIS_RUN or str(each) not in rules]


def grant_for_project(context: Context, rules: Sequence[str]) -> None:
    run = context.run
    granted_rules(run).extend(named_rules(rules, "your approval"))
    try:
        file = save_allow_rules(Path(run.header["directory"]), rules)
        run.notify(context.key, "info", f"Saved {', '.join(rules)} in {file}.")
    except (MewError, OSError) as error:
        run.notify(context.key, "warning", f"The rule holds for now, but was not saved: {error}")
