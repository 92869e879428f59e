"""The working tree against a commit, as git would show it if every new file had been added."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from mewcode.workspace.diffs import PATCH_OPTIONS, FileDiff, parse_diff
from mewcode.workspace.git import Git
from mewcode.workspace.git_names import quote_if_needed, readable
from mewcode.workspace.scan import MAX_UNTRACKED_BYTES, without

_SETTINGS = (
    f"core.bigFileThreshold={MAX_UNTRACKED_BYTES}",
    "core.ignoreStat=false",
    "core.splitIndex=false",
    "index.sparse=false",
)


async def diff_working_tree(root: Path, commit: str | None, leave_out: Sequence[str] = ()) -> list[FileDiff]:
    """Compares with nothing if `commit` is None. Works on a copy of the index, and stores no object."""
    answer = await Git(root).text("rev-parse", "--show-object-format", "--git-path", "index")
    object_format, _, index = answer.partition("\n")
    with tempfile.TemporaryDirectory(prefix="mewcode-") as scratch:
        copy = os.path.join(scratch, "index")
        with suppress(FileNotFoundError):
            shutil.copy2(root / index, copy)  # with its time, by which git knows what to read again
        filters = await Git(root).filters()
        git = Git(root, {"GIT_INDEX_FILE": copy}, _SETTINGS, filterless=not filters)
        await _announce_new_files(git, _empty("blob", object_format), leave_out)
        withheld = await _settle_filtered_files(git, filters) if filters else set()
        command = (
            "diff-index",
            *PATCH_OPTIONS,
            "--ignore-submodules=dirty",
            commit or _empty("tree", object_format),
        )
        files = {file.path: file for file in parse_diff(await git.run(*command, "--"))}
        # Otherwise a branch could hide its change from a review by marking the file `-diff`.
        hidden = [name for name, file in files.items() if file.binary and _is_text(root / name)]
        for start in range(0, len(hidden), 200):
            patch = await git.run(*command, "--text", "--", *hidden[start : start + 200])
            files |= {file.path: file for file in parse_diff(patch)}
    return [_name_only(name) if name in withheld else file for name, file in files.items()]


async def diff_commits(git: Git, old: str, new: str) -> list[FileDiff]:
    command = ("diff-tree", "-r", *PATCH_OPTIONS, old, new)
    files = {file.path: file for file in parse_diff(await git.run(*command, "--"))}
    # As above: attributes must not hide a text file's change.
    for name in [name for name, file in files.items() if file.binary]:
        if b"\0" not in (patch := await git.run(*command, "--text", "--", name)):
            files |= {file.path: file for file in parse_diff(patch)}
    return list(files.values())


def _is_text(path: Path) -> bool:
    """By git's own test, and within the size that it would diff."""
    if path.is_symlink() or not path.is_file() or path.stat().st_size > MAX_UNTRACKED_BYTES:
        return False
    with path.open("rb") as file:
        return b"\0" not in file.read(8000)


def _empty(kind: str, object_format: str) -> str:
    return hashlib.new(object_format, f"{kind} 0\0".encode()).hexdigest()


def _joined(names: Iterable[bytes]) -> bytes:
    return b"".join(name + b"\0" for name in names)


async def _announce_new_files(git: Git, empty_blob: str, leave_out: Sequence[str]) -> None:
    """An entry without file times makes git read the file itself."""
    names = (await git.run("ls-files", "-z", "--others", "--exclude-standard")).split(b"\0")[:-1]
    entries = [
        b"100644 %b\t%b" % (empty_blob.encode(), name)
        for name in without(names, [os.fsencode(path) for path in leave_out])
        if not name.endswith(b"/")  # a nested repository
    ]
    if entries:
        await git.run("update-index", "-z", "--index-info", stdin=_joined(entries))


async def _settle_filtered_files(git: Git, filters: set[str]) -> set[str]:
    """Decides, without running the filter, which filtered files changed, and returns those.

    Their content cannot be compared with what is committed, and may be what the filter encrypts.
    """
    suspects = await git.run("diff-files", "-z", "--name-only", "--diff-filter=d", "--ignore-submodules")
    fields = (await git.run("check-attr", "-z", "--stdin", "filter", stdin=suspects)).split(b"\0")[:-1]
    filtered = {
        name for name, value in zip(fields[::3], fields[2::3], strict=True) if os.fsdecode(value) in filters
    }
    unchanged = {name for name in filtered if await _matches_index(git, os.fsdecode(name))}
    if unchanged:
        await git.run("update-index", "--assume-unchanged", "-z", "--stdin", stdin=_joined(unchanged))
    return {readable(name) for name in filtered - unchanged}


async def _matches_index(git: Git, name: str) -> bool:
    reader = Git(git.directory, git.env, git.settings, filterless=True)
    entry = await reader.text("ls-files", "--stage", "--debug", "--", name)
    mode, blob, stage = entry.split()[:3]
    if stage != "0" or not mode.startswith("100"):
        return False
    with suppress(OSError):
        path = git.directory / name
        info = path.lstat()
        times = [int(whole) * 10**9 + int(part) for whole, part in re.findall(r"time: (\d+):(\d+)\n", entry)]
        if times == [info.st_ctime_ns, info.st_mtime_ns]:
            return True
        if path.is_file() and int(await reader.text("cat-file", "-s", blob)) < 1024:
            pointer = await reader.text("cat-file", "blob", blob)
            if lfs := re.search(rf"\noid sha256:(\w+)\nsize {info.st_size}$", pointer):
                with path.open("rb") as file:
                    return hashlib.file_digest(file, "sha256").hexdigest() == lfs[1]
    return False


def _name_only(path: str) -> FileDiff:
    old, new = quote_if_needed(f"a/{path}"), quote_if_needed(f"b/{path}")
    return FileDiff(path, f"diff --git {old} {new}\nChanged; not shown, as a git filter stores it\n", True)
