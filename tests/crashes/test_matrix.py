"""SIGKILL before and after each commit of a run, and then resume it."""

from itertools import count
from typing import NamedTuple

import pytest

from crashes.rules import check
from crashes.trial import run_trial
from crashes.workflows import (
    call,
    command,
    flaky,
    for_each,
    loop,
    parallel,
    question,
    thinker,
    worker,
    workflow,
)


class Case(NamedTuple):
    workflows: dict
    rows: set[str]
    """What some kill must catch in flight."""
    files: set[str]
    """What the undisturbed run leaves."""
    status: str = "succeeded"
    failed: tuple = ()


TOOL_ROWS = {"model", "read", "WriteFile", "EditFile", "bash, ran", "bash, not started"}
PATIENCE = {"timeout": 0.2, "allow_failure": True}
CASES = {
    "agent": Case({"main": workflow(worker("work"))}, TOOL_ROWS, {"work"}),
    "commands": Case(
        {
            "main": workflow(
                flaky("flaky"),
                command("asks", on_interrupt="ask"),
                command("fails", on_interrupt="fail", allow_failure=True),
                question("gate"),
                last=[command("tidy")],
            )
        },
        {"run: rerun", "run: ask", "run: fail"},
        {"flaky", "asks", "fails", "@finally/tidy"},
    ),
    "budget": Case(
        {
            "main": workflow(
                for_each("each", [*range(8)], thinker("talk", "Ramble")),
                last=[command("tidy")],
                budget={"tokens": 19_000},
            )
        },
        {"model"},
        {"@finally/tidy"},
        "out_of_budget",
    ),
    "timeout": Case(
        {
            "main": workflow(
                parallel("both", thinker("hangs", "Hang", **PATIENCE), {"id": "sleeps", "run": "sleep 100", **PATIENCE}),
                command("after"),
            )
        },
        {"model", "timeout"},
        {"after"},
        failed=("both/hangs", "both/sleeps"),
    ),
    "rollback": Case(
        {"main": workflow(loop("climb", command("step"), max=3, keep_if="iteration != 2"))},
        {"rollback"},
        {"climb/1/step", "climb/3/step"},
    ),
    "merge": Case(
        {"main": workflow(parallel("both", command("left"), command("right"), isolate=True))},
        {"merge"},
        {"both/left", "both/right"},
    ),
    "nested": Case(
        {
            "main": workflow(loop("rounds", for_each("each", ["a", "b"], call("child")), max=2)),
            "child": workflow(parallel("both", worker("work"), command("check")), outputs={}),
        },
        TOOL_ROWS | {"run: rerun"},
        {f"rounds/{n}/each/{i}/child/both/{name}" for n in (1, 2) for i in (0, 1) for name in ("work", "check")},
    ),
}  # fmt: skip


def sweep(driver, folder, case, kills):
    """Tries kills until both kinds come too late. Returns the rows met, and how many runs were killed."""
    undisturbed = run_trial(driver, folder, case.workflows)
    assert undisturbed.outcome["status"] == case.status, undisturbed.outcome
    assert set(undisturbed.files) == {"README", *(f"{name}.txt" for name in case.files)}
    assert all(text == b"count+\n" for name, text in undisturbed.files.items() if name.endswith("work.txt"))
    for key in case.failed:
        assert undisturbed.sessions[0].journal.get("phase", key).data["result"]["error"]["kind"] == "timeout"
    cap = case.workflows["main"].get("budget", {}).get("tokens")
    rows = check(undisturbed, undisturbed, cap)
    for killed, kill in enumerate(kills):
        print("Killing", *kill)
        trial = run_trial(driver, folder, case.workflows, [kill])
        rows |= check(trial, undisturbed, cap)
        if not trial.sessions[0].killed:
            return rows, killed
    raise AssertionError


def every_kill():
    return ((when, number) for number in count(1) for when in ("before", "after"))


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", CASES)
def test_a_kill_at_every_commit(driver, tmp_path, name):
    rows, killed = sweep(driver, tmp_path, CASES[name], every_kill())
    print(f"{name}: {killed} kill points")
    assert rows >= CASES[name].rows | {"nothing"}


@pytest.mark.parametrize(("name", "stride"), [("agent", 7), ("rollback", 11)])
def test_a_kill_at_some_commits(driver, tmp_path, name, stride):
    kills = ((("before", "after")[number % 2], number) for number in count(3, stride))
    _, killed = sweep(driver, tmp_path, CASES[name], kills)
    assert killed
