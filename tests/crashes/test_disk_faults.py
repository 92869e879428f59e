"""A full disk and a damaged journal, through the installed command."""

import asyncio
import resource
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from crashes.trial import read_journal
from mewcode.base import paths
from mewcode.journal.index import Index

STEPS = [str(number) for number in range(12)]
WORKFLOW = """
    phases:
      - id: each
        for_each:
          items: range(12) | list
          phases:
            - id: step
              run: echo $N >> marks; head -c 6000 /dev/urandom | base64
              env: {N: "{{ item }}"}
      - {id: gate, run: test ! -e closed}
    outputs: {steps: "{{ phases.each.results | length }}"}
"""
START = ("flow", "run", "flow.yaml", "--run-id", "job")


@pytest.fixture(autouse=True)
def flow_file(project):
    project.write("flow.yaml", WORKFLOW)


def disk_of(size):
    """The kernel refuses to let any file grow past `size` bytes."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def records():
    return asyncio.run(read_journal(paths.home(), "job"))


def assert_disk_is_blamed(failed):
    said = " ".join(failed.stderr.split())
    assert "journal" in said and "free space" in said, said


@pytest.mark.exhaustive
@pytest.mark.parametrize("size", [150_000, 300_000])
def test_a_full_disk_stops_the_run_and_it_resumes_once_there_is_space(project, size):
    assert_disk_is_blamed(project.run(*START, expect=1, **disk_of(size)))
    committed = records()
    finished = [step for step in STEPS if Index(committed).get("result", f"each/{step}/step/command")]
    assert 0 < len(finished) < len(STEPS)
    assert project.lines("marks") in (finished, STEPS[: len(finished) + 1])

    assert_disk_is_blamed(project.run("flow", "resume", "job", expect=1, **disk_of(1000)))
    assert records() == committed

    assert project.run("flow", "resume", "job", "--json").json["outputs"] == {"steps": len(STEPS)}
    assert records()[: len(committed)] == committed
    marks = Counter(project.lines("marks"))
    assert list(marks) == STEPS
    assert [step for step in STEPS if marks[step] > 1] in ([], [STEPS[len(finished)]])


@pytest.mark.exhaustive
def test_nothing_runs_if_the_journal_cannot_be_made(project):
    assert_disk_is_blamed(project.run(*START, expect=1, **disk_of(1000)))
    assert project.lines("marks") == []
    project.run(*START)
    assert project.lines("marks") == STEPS


def by_sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as db, db:
            assert db.execute(statement).rowcount

    return damage


def by_bytes(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


DAMAGE = {
    "an altered byte": by_bytes(lambda data: data.replace(b'"exit_code":0', b'"exit_code":1')),
    "a ruined header": by_bytes(lambda data: b"x" * 100 + data[100:]),
    "half the file": by_bytes(lambda data: data[: len(data) // 2]),
    "an emptied file": by_bytes(lambda data: b""),
    "a lost record": by_sql("DELETE FROM records WHERE key = 'each/5/step/command'"),
    "a lost tail": by_sql("DELETE FROM records WHERE id > (SELECT min(id) + 20 FROM records)"),
    "a lost large value": by_sql("DELETE FROM blobs WHERE rowid = 3"),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_journal_is_refused_and_a_backup_still_resumes(project, damage):
    closed = project.write("closed", "")
    project.run(*START, expect=1)
    closed.unlink()
    journal = paths.home() / "journal.db"
    backup = journal.read_bytes()
    DAMAGE[damage](journal)

    # The same command again is what a script or a timer would do.
    said = " ".join(project.run(*START, expect=1).stderr.split())
    assert "is damaged" in said and "backup" in said, said
    assert project.lines("marks") == STEPS

    journal.write_bytes(backup)
    project.run("flow", "resume", "job")
    assert project.lines("marks") == STEPS
