"""A journal of format 1, made by format_1/make.py, must open and resume in every version."""

import hashlib
import os
import sqlite3
import tarfile
import zlib
from contextlib import closing
from pathlib import Path

import pytest

from support.cli import Project

ARCHIVE = Path(__file__).parent / "format_1" / "state.tar.xz"
MADE_IN = b"/tmp/mewcode-fixture"
MARKS = ["finished", "large", "prepare 1", "prepare 2", "bash", "before"]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    root = tmp_path.resolve()
    with tarfile.open(ARCHIVE) as archive:
        archive.extraction_filter = getattr(tarfile, "fully_trusted_filter", None)
        archive.extractall(root)
    relocate(root)
    monkeypatch.setenv("MEWCODE_HOME", str(root / "home"))
    project = Project(root / "project")
    assert project.lines("../marks") == MARKS
    return project


def relocate(root):
    """Changes paths and nothing else. It spells out format 1, so that it cannot follow a change in the code."""
    with closing(sqlite3.connect(root / "home/journal.db")) as db, db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        db.execute("UPDATE runs SET project = ?", (str(root / "project"),))
        for row, kind, key, body in db.execute("SELECT id, kind, key, body FROM records").fetchall():
            if MADE_IN in body:
                moved = body.replace(MADE_IN, os.fsencode(root))
                checksum = zlib.crc32(moved, zlib.crc32(f"{kind} {key}".encode()))
                db.execute("UPDATE records SET body = ?, checksum = ? WHERE id = ?", (moved, checksum, row))
    [snapshots] = (root / "home/snapshots").glob("*.git")
    name = hashlib.sha256(os.fsencode(root / "project/.git")).hexdigest()[:16]
    snapshots.rename(snapshots.with_name(f"{name}-sha1.git"))


def test_a_finished_run_is_listed_shown_and_reported_again(stored):
    listed = [line.split() for line in stored.run("flow", "runs").stdout.splitlines()]
    for run_id, status in {"finished": "succeeded", "killed": "interrupted", "parked": "waiting"}.items():
        assert any(words[:1] == [run_id] and status in words for words in listed), listed
    assert "comment" in stored.run("flow", "show", "finished").stdout
    assert "+3000" in stored.run("flow", "diff", "finished").stdout
    report = stored.run("flow", "resume", "finished", "--json").json
    assert report["outputs"] == {"last": "3000", "said": "Counted."}
    assert report["usage"]["usd"] > 0
    assert stored.lines("../marks") == MARKS


def test_a_run_killed_inside_an_agent_goes_on_and_rolls_back_to_a_stored_snapshot(stored):
    assert stored.lines("draft.txt") == ["draft"]
    # A finished call that was sent again would now get a different reply.
    stored.write("../replies.yaml", """
        replies:
          - {when: round 2, turns: [Repeated., Repeated., Recovered.]}
          - turns: [New.]
    """)  # fmt: skip
    assert stored.run("flow", "resume", "killed", "--json").json["outputs"] == {
        "lines": 5000,
        "said": ["Nothing to do.", "Recovered.", "New."],
        "changed": ["round-1.txt", "round-3.txt"],
    }
    assert stored.lines("../marks") == [*MARKS, "prepare 3"]
    assert not (stored.path / "draft.txt").exists()


@pytest.mark.exhaustive
def test_a_parked_run_takes_its_answer(stored):
    assert stored.run("flow", "answer", "parked", "ship", "--json").json["outputs"] == {"answer": "ship"}
    assert stored.lines("../marks") == [*MARKS, "after"]
