"""SIGKILL before and after every journal commit of an agent that uses worktrees and a child workflow."""

import json
from itertools import count

import pytest

from crashes.driver import RUN_ID, Driver
from crashes.trial import read_journal
from support.repos import git, make_repo, write_files

CALLS = [
    {"EnterWorktree": {}},
    {"WriteFile": {"file_path": "dropped.txt", "content": "x"}},
    {"ExitWorktree": {"action": "discard"}},
    {"EnterWorktree": {}},
    {"WriteFile": {"file_path": "b.txt", "content": "b"}},
    {"Workflow": {"name": "child"}},
    {"ExitWorktree": {"action": "merge"}},
]
CHILD_TURNS = [{"calls": [{"WriteFile": {"file_path": "c.txt", "content": "c"}}]}, "Done."]
SCRIPT = {
    "replies": [
        {"phase": "work", "turns": [*({"calls": [call]} for call in CALLS), "Done."]},
        {"phase": "~workflow/inner", "turns": CHILD_TURNS},
    ]
}
MAIN = """
phases:
  - id: work
    execute: Do it.
    sandbox: off
    tools: [EnterWorktree, ExitWorktree, WriteFile, Workflow]
    permissions: {allow: Workflow}
"""
FILES = {
    "main.yaml": MAIN,
    "script.yaml": json.dumps(SCRIPT),
    "home/workflows/child.yaml": "phases: [{id: inner, execute: Write., sandbox: off}]",
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("when", ["before", "after"])
async def test_every_kill_ends_with_the_same_files(tmp_path, when):
    driver = Driver()
    try:
        for number in count(1):
            folder = tmp_path / str(number)
            repo, log = make_repo(folder / "repo", {"a.txt": "a"}), folder / "log"
            write_files(folder, FILES)
            if killed := driver.session(folder, log, [when, number]):
                driver.session(folder, log, None)
            records = await read_journal(folder / "home", RUN_ID)
            result = [each for each in records if (each.kind, each.key) == ("phase", "work")][-1].data[
                "result"
            ]
            assert (result["status"], result["changed"]) == ("succeeded", ["b.txt", "c.txt"]), log.read_text()
            assert git(repo, "status", "--porcelain") == "?? b.txt\n?? c.txt"
            assert git(repo, "branch") == "* main" and len(git(repo, "worktree", "list").splitlines()) == 1
            if not killed:
                break
    finally:
        driver.close()
    assert number > len(CALLS)
