import asyncio
import os
import shutil
import subprocess
import sys
import time

import pytest

from mewcode.base.errors import MewError
from mewcode.workspace import shadow, snapshots
from mewcode.workspace.snapshots import SnapshotStore
from support.repos import commit, git, make_repo, write_files

TAKE = """
import asyncio, sys
from pathlib import Path
from mewcode.workspace.snapshots import SnapshotStore
async def main(folder, root):
    store = await SnapshotStore.open(folder, root)
    print((await store.take(root)).tree, *sorted(store.unreadable))
asyncio.run(main(*map(Path, sys.argv[1:])))
"""


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"a": "one\n", "src/b": "two\n"})


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "home/snapshots"


@pytest.fixture
async def store(folder, repo):
    return await SnapshotStore.open(folder, repo)


def names(store, snapshot):
    return set(git(store.path, "ls-tree", "-rz", "--name-only", snapshot.tree).split("\0")) - {""}


def content(store, snapshot, name):
    return subprocess.check_output(["git", "cat-file", "blob", f"{snapshot.tree}:{name}"], cwd=store.path)


def tree_by_git(repo):
    git(repo, "add", "--all")
    return git(repo, "write-tree")


def start_take(folder, repo, *wrapper):
    command = [*wrapper, sys.executable, "-c", TAKE, folder, repo]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


async def test_changes_between_snapshots(store, repo):
    old = await store.take(repo)
    assert old[:2] == (git(repo, "rev-parse", "HEAD^{tree}"), git(repo, "rev-parse", "HEAD"))
    (repo / "a").rename(repo / "moved")
    write_files(repo, {"src/b": "three\n", "image": b"\0\1"})
    new = await store.take(repo)
    assert await store.changed(old, new) == ["a", "image", "moved", "src/b"]
    image, moved, edited = await store.diff(old, new)
    assert image.binary and "rename from a" in moved.patch and edited.patch.endswith("-two\n+three\n")
    assert await store.changed(new, await store.take(repo)) == []


async def test_the_repository_is_neither_touched_nor_needed(store, repo):
    def metadata():
        return {path: path.stat().st_mtime_ns for path in (repo / ".git").rglob("*")}

    write_files(repo, {"new": "x"})
    before = metadata()
    snapshot = await store.take(repo)
    assert metadata() == before
    shutil.rmtree(repo)
    git(store.path, "gc", "--quiet")
    git(store.path, "fsck", "--strict")
    assert content(store, snapshot, "a") == b"one\n"
    assert store.path.stat().st_mode & 0o077 == 0


async def test_bytes_are_exact(store, repo):
    git(repo, "config", "core.autocrlf", "true")
    git(repo, "config", "filter.upper.clean", "tr a-z A-Z")
    files = {"a": b"$Id: x $\r\nmixed\n", "large": os.urandom(700_000), "empty": b""}
    write_files(repo, {".gitattributes": "* text ident filter=upper\n", **files})
    snapshot = await store.take(repo)
    assert {name: content(store, snapshot, name) for name in files} == files


async def test_ignored_files_are_left_out_unless_tracked(store, repo, tmp_path):
    git(repo, "config", "core.excludesFile", tmp_path / "ignore")
    write_files(tmp_path, {"ignore": "global\n"})
    write_files(repo, {".gitignore": "a\nlog\n", ".git/info/exclude": "local\n"})
    write_files(repo, dict.fromkeys(["log", "local", "global", "kept", "deps2"], ""))
    (repo / "deps").symlink_to(tmp_path)
    assert names(store, await store.take(repo, ["deps"])) == {".gitignore", "a", "src/b", "kept", "deps2"}


async def test_a_home_inside_the_repository_is_left_out(repo):
    write_files(repo, {"home/journal": ""})
    store = await SnapshotStore.open(repo / "home/snapshots", repo)
    assert names(store, await store.take(repo)) == {"a", "src/b"}


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
async def test_a_repository_without_commits(tmp_path, folder, object_format):
    git(tmp_path, "init", f"--object-format={object_format}", "new")
    repo = tmp_path / "new"
    store = await SnapshotStore.open(folder, repo)
    empty = await store.take(repo)
    write_files(repo, {"a": "x"})
    filled = await store.take(repo)
    assert filled[:2] == (tree_by_git(repo), None)
    assert await store.changed(empty, filled) == ["a"]
    (repo / "a").unlink()
    assert await store.take(repo) == empty


async def test_a_merge_conflict(store, repo):
    git(repo, "checkout", "-b", "other")
    commit(repo, {"a": "theirs\n"})
    git(repo, "checkout", "main")
    commit(repo, {"a": "ours\n"})
    subprocess.run(["git", "merge", "other"], cwd=repo, capture_output=True)
    assert content(store, await store.take(repo), "a").startswith(b"<<<<<<<")


async def test_the_disk_counts_whatever_the_index_claims(store, repo):
    git(repo, "sparse-checkout", "set", "--cone", "--sparse-index", "docs")
    git(repo, "update-index", "--assume-unchanged", "a")
    write_files(repo, {"a": "edited"})
    snapshot = await store.take(repo)
    assert names(store, snapshot) == {"a"} and content(store, snapshot, "a") == b"edited"


@pytest.mark.exhaustive
async def test_every_change_of_type(store, repo, tmp_path):
    write_files(tmp_path, {"outside/b": "not ours"})
    makers = [
        lambda path: write_files(path, {"b": "in a folder"}),
        lambda path: path.symlink_to(tmp_path / "outside"),
        lambda path: path.write_text("file"),
        lambda path: path.touch(0o755),
    ]
    for first in makers:
        for second in makers:
            for make in (first, second):
                subprocess.run(["rm", "-rf", repo / "x"], check=True)
                make(repo / "x")
                assert (await store.take(repo)).tree == tree_by_git(repo)


async def test_odd_names(store, repo):
    odd = ["-rf", " a b ", 'q"\\', "new\nline", "tab\t", ":(top)*", "日本語", "x b/y"]
    odd += [os.fsdecode(b"caf\xe9")] if sys.platform == "linux" else []
    old = await store.take(repo)
    write_files(repo, dict.fromkeys(odd, "text\n"))
    new = await store.take(repo)
    assert new.tree == tree_by_git(repo)
    shown = sorted(name.replace("\udce9", "\\xe9") for name in odd)
    assert await store.changed(old, new) == shown == sorted(file.path for file in await store.diff(old, new))


async def test_names_that_git_reserves_are_left_out(store, repo):
    write_files(repo, {"src/.GIT/x": "", "git~1": ""})
    (repo / ".gitmodules").symlink_to("a")
    assert names(store, await store.take(repo)) == {"a", "src/b", "git~1"}


@pytest.mark.parametrize("pause", [0, 0.06])
async def test_an_edit_that_keeps_size_and_time(store, repo, pause):
    kept = (repo / "a").stat().st_mtime_ns
    for number in range(5):
        write_files(repo, {"a": str(number)})
        os.utime(repo / "a", ns=(kept, kept))
        time.sleep(pause)
        assert content(store, await store.take(repo), "a") == b"%d" % number


async def test_files_that_change_after_the_scan(store, repo, monkeypatch):
    real_scan = snapshots.scan

    async def scan_then_disturb(*args):
        found = await real_scan(*args)
        for name in ("gone", "folder", "pipe"):
            (repo / name).unlink()
        (repo / "folder").mkdir()
        os.mkfifo(repo / "pipe")
        return found

    write_files(repo, dict.fromkeys(["gone", "folder", "pipe"], "x"))
    monkeypatch.setattr(snapshots, "scan", scan_then_disturb)
    assert names(store, await store.take(repo)) == {"a", "src/b"}


async def test_a_large_file_that_shrinks_while_it_is_read(store, repo, monkeypatch):
    real_read = shadow._read

    def read_and_cut(path, mode):
        for piece in real_read(path, mode):
            yield piece
            if path.endswith(b"/log"):
                os.truncate(path, 3)

    write_files(repo, {"log": b"x" * 1_000_000})
    monkeypatch.setattr(shadow, "_read", read_and_cut)
    assert content(store, await store.take(repo), "log") == b"xxx"


def test_an_unreadable_file_is_named_and_left_out(folder, repo):
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root reads every file")
    wrapper = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    (repo / "private").touch(0)
    output = start_take(folder, repo, *wrapper).communicate()[0]
    assert output.split() == [git(repo, "write-tree"), "private"]


@pytest.mark.exhaustive
async def test_only_untracked_files_can_be_too_large(store, repo):
    for name in ("a", "dump"):
        with (repo / name).open("wb") as file:
            file.truncate(50_000_001)
    assert names(store, await store.take(repo)) == {"a", "src/b"}
    assert store.too_large == {"dump"}


async def test_submodules_and_nested_repositories_are_ordinary_files(store, repo, tmp_path):
    library = make_repo(tmp_path / "library", {"lib": "x", ".gitignore": "built\n"})
    for name in ("live", "unused", "broken"):
        git(repo, "-c", "protocol.file.allow=always", "submodule", "add", library, name)
    commit(repo, {".gitignore": "*.log\n"})
    git(repo, "submodule", "deinit", "unused", "broken")
    make_repo(repo / "live/nested", {"deep": "x"})
    write_files(repo, {"live/built": "", "unused/d/stray": "", "unused/x.log": ""})
    write_files(repo, {"broken/.git": "gitdir: nowhere\n", "broken/stray": ""})
    old = await store.take(repo)
    inner = {"live/lib", "live/.gitignore", "live/nested/deep", "unused/d/stray", "broken/stray"}
    assert names(store, old) == {"a", "src/b", ".gitignore", ".gitmodules", *inner}
    write_files(repo, {"live/nested/deep": "y"})
    assert await store.changed(old, await store.take(repo)) == ["live/nested/deep"]


async def test_worktrees_share_a_store_and_takes_may_overlap(store, folder, repo, tmp_path):
    other = tmp_path / "other"
    git(repo, "worktree", "add", other)
    write_files(other, {"a": "other\n"})
    assert (await SnapshotStore.open(folder, other)).path == store.path
    taken = await asyncio.gather(*(store.take(root) for root in [repo, other] * 4))
    assert [snapshot.tree for snapshot in taken] == [tree_by_git(repo), tree_by_git(other)] * 4


def test_processes_create_and_fill_one_store_together(folder, repo):
    write_files(repo, {f"many/{number}": str(number) for number in range(200)})
    takes = [start_take(folder, repo) for _ in range(4)]
    assert {take.communicate()[0].strip() for take in takes} == {tree_by_git(repo)}
    assert len(list(folder.iterdir())) == 1


@pytest.mark.exhaustive
async def test_a_take_killed_halfway_blocks_nothing(store, folder, repo):
    write_files(repo, {f"big/{number}": os.urandom(1_000_000) for number in range(8)})
    take = start_take(folder, repo)
    while take.poll() is None and not list(store.path.glob("objects/pack/tmp_*")):
        time.sleep(0.001)
    take.kill()
    take.communicate()
    assert content(store, await store.take(repo), "big/7") == (repo / "big/7").read_bytes()


async def test_the_index_stays_warm_between_runs_and_may_be_damaged(store, folder, repo, monkeypatch):
    read, real_read = [], shadow._read
    time.sleep(0.06)
    first = await store.take(repo)
    monkeypatch.setattr(shadow, "_read", lambda *args: read.append(args) or real_read(*args))
    assert await (await SnapshotStore.open(folder, repo)).take(repo) == first
    assert not read
    (index,) = (store.path / "shadow").iterdir()
    index.write_bytes(index.read_bytes().replace(first.tree.encode(), b"0" * 40))
    assert await (await SnapshotStore.open(folder, repo)).take(repo) == first


async def test_a_missing_snapshot_says_what_to_do(store, repo):
    snapshot = await store.take(repo)
    with pytest.raises(MewError, match="start a new run"):
        await store.changed(snapshot._replace(tree="1" * 40), snapshot)
