"""Real git repositories for tests."""

import subprocess
from pathlib import Path

from mewcode.workspace.snapshots import Snapshot


def git(path, *args) -> str:
    """Runs git in `path` and returns its output, trimmed."""
    done = subprocess.run(["git", *map(str, args)], cwd=path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode(errors="surrogateescape").strip()


def write_files(path, files: dict) -> None:
    """Writes each text or bytes value exactly, making folders as needed. None deletes the file."""
    for name, content in files.items():
        file = Path(path, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            file.unlink()
        else:
            file.write_bytes(content.encode() if isinstance(content, str) else content)


async def restore(workspace, key, target):
    """Takes back all that differs from `target`. Returns the files as they were."""
    async with workspace.turn:
        present = await workspace.take()
    return (await workspace.undo(key, [(Snapshot(*target), present)]))["saved"]


def commit(path, files: dict, message="Change files") -> str:
    """Writes the files, commits everything and returns the commit's id."""
    write_files(path, files)
    git(path, "add", "--all")
    git(path, "commit", "--quiet", "--allow-empty", "--message", message)
    return git(path, "rev-parse", "HEAD")


def make_repo(path, files: dict) -> Path:
    """A repository with one commit on `main`."""
    path = Path(path)
    path.mkdir(parents=True, exist_ok=True)
    git(path, "init", "--quiet", "--initial-branch=main")
    commit(path, files, "First commit")
    return path
