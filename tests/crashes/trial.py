"""One run in a repository of its own, killed at the given points and resumed until it ends."""

import asyncio
import json
import shutil
import tempfile
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from crashes.driver import RUN_ID
from crashes.workflows import SCRIPT
from mewcode.journal.index import Index
from mewcode.journal.sqlite import SqliteStore
from support.repos import git, make_repo, write_files


@dataclass
class Session:
    log: Path
    killed: bool
    records: list
    """Those that this session committed."""
    journal: Index
    """As the session left it."""

    def __post_init__(self):
        self.noted = []

    def seen(self, *kinds):
        return [entry for entry in self.noted if entry["what"] in kinds]

    def did(self, *kinds):
        return Counter(entry["key"] for entry in self.seen(*kinds))

    def committed(self, *kinds):
        return Counter(record.key for record in self.records if record.kind in kinds)


@dataclass
class Trial:
    sessions: list[Session]
    files: dict[str, bytes]
    git_state: list[str]

    @property
    def outcome(self):
        return self.sessions[-1].seen("outcome")[0]

    @property
    def records(self):
        return [record for session in self.sessions for record in session.records]


async def read_journal(home, run_id=RUN_ID):
    store = SqliteStore(home)
    try:
        return await store.read(run_id)
    finally:
        await store.close()


@contextmanager
def _scratch(parent):
    """Removed afterwards, since there are hundreds."""
    folder = Path(tempfile.mkdtemp(dir=parent)).resolve()
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


def run_trial(driver, parent, workflows, kills=(), settings=""):
    """`workflows` go by name, and `main` is run. Each kill counts the commits of its own session."""
    template = parent / "template"
    if not template.exists():
        make_repo(template, {"README": "Read me.\n"})
    with _scratch(parent) as folder:
        repo = shutil.copytree(template, folder / "repo", ignore=shutil.ignore_patterns("hooks"))
        documents = {"script": SCRIPT} | workflows
        write_files(folder, {f"{name}.yaml": json.dumps(content) for name, content in documents.items()})
        # The markers are written outside the repository, where a rollback cannot reach them.
        write_files(folder, {"home/config.yaml": f"sandbox: off\n{settings}"})
        sessions, known = [], 0
        for number, kill in enumerate([*kills, None]):
            (log := folder / f"{number}.log").touch()
            killed = driver.session(folder, log, kill)
            records = asyncio.run(read_journal(folder / "home"))
            sessions.append(Session(log, killed, records[known:], Index(records)))
            known = len(records)
            if not killed:
                break
        # Only now, because a command can outlive its session until the next one ends it.
        for session in sessions:
            session.noted = [json.loads(line) for line in session.log.read_text().splitlines()]
        paths = [path.relative_to(repo) for path in repo.rglob("*") if path.is_file()]
        files = {str(path): (repo / path).read_bytes() for path in paths if path.parts[0] != ".git"}
        worktrees = [path.name for path in repo.glob(".git/worktrees/*")]
        return Trial(sessions, files, [git(repo, "for-each-ref"), *worktrees])
