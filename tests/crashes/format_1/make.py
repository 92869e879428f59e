"""Makes the journal of format 1 that every later version must open and resume.

    .venv/bin/python tests/crashes/format_1/make.py

Once format 1 is released, its files never change: a new format gets a folder of its own.
"""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent
# The journal holds absolute paths, so it is made in a place that says nothing of the machine.
ROOT = Path("/tmp/mewcode-fixture")
RUNS = {"finished": 0, "killed": -signal.SIGKILL, "parked": 3}


def make_runs():
    shutil.copytree(HERE / "project", project := ROOT / "project")
    shutil.copy(HERE / "replies.yaml", ROOT)
    # The agent's command writes a marker outside the project, and kills its own run.
    (ROOT / "home").mkdir(mode=0o700)
    (ROOT / "home/config.yaml").write_text("sandbox: off\n")
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(ROOT),
        "MEWCODE_HOME": str(ROOT / "home"),
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    place = {"cwd": project, "env": environment, "stdin": subprocess.DEVNULL}
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", "--template="], check=True, **place)
    for name, code in RUNS.items():
        command = [Path(sys.executable).with_name("mewcode"), "flow", "run", f"{name}.yaml", "--run-id", name]
        with subprocess.Popen([*command, "--model", "script:../replies.yaml"], **place) as process:
            (ROOT / "pid").write_text(str(process.pid))
        assert process.returncode == code, f"{name} exited with {process.returncode}"


def anonymous(member):
    # Caches of this machine's inodes.
    if "/shadow/" in member.name:
        return None
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def save():
    with closing(sqlite3.connect(ROOT / "home/journal.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,), "this MewCode writes a later format"
        assert db.execute("SELECT count(*) FROM blobs").fetchone()[0]
    with tarfile.open(HERE / "state.tar.xz", "w:xz") as archive:
        for name in ("home/journal.db", "home/snapshots", "project", "marks", "replies.yaml"):
            archive.add(ROOT / name, name, filter=anonymous)


if __name__ == "__main__":
    ROOT.mkdir()
    try:
        make_runs()
        save()
    finally:
        shutil.rmtree(ROOT)
