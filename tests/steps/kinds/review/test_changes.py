import hashlib
import os
import subprocess

import pytest

from mewcode.base.errors import MewError
from mewcode.workspace.snapshots import SnapshotStore
from mewcode_steps.kinds.review.changes import collect_changes
from support.repos import commit, git, make_repo, write_files


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"a": "one\n", "b": "two\n", ".gitignore": "*.log\n"})


@pytest.fixture
def feature(repo):
    """On `feature`, one commit from where it left `main`, which has moved on."""
    git(repo, "branch", "feature")
    commit(repo, {"theirs": "main\n"})
    git(repo, "checkout", "feature")
    commit(repo, {"ours": "feature\n"})
    return repo


def clone(repo, *options):
    git(repo, "checkout", "main")
    git(repo.parent, "clone", *options, repo.as_uri(), "clone")
    return repo.parent / "clone"


async def collect(root, source="auto", base=None):
    store = await SnapshotStore.open(root.parent / "home/snapshots", root)
    return await collect_changes(root, store, source, base)


async def paths(*args, **options):
    return [file.path for file in (await collect(*args, **options)).files]


@pytest.mark.parametrize("setting", ["core.splitIndex", "diff.noprefix", "core.ignoreStat"])
async def test_uncommitted_changes_leave_the_repository_alone(repo, setting):
    def metadata():
        files = (repo / ".git").rglob("*")
        return {path: path.read_bytes() for path in files if path.is_file()}

    git(repo, "config", setting, "true")
    write_files(repo, {"staged": "s\n"})
    git(repo, "add", "staged")
    write_files(repo, {"a": "eno\n", "new/file": "n\n", "empty": "", "x.log": "ignored"})
    (repo / "b").rename(repo / "moved")
    make_repo(repo / "nested", {"c": ""})
    before = metadata()
    changes = await collect(repo, "uncommitted")
    assert metadata() == before
    patches = {file.path: file.patch for file in changes.files}
    assert list(patches) == ["a", "empty", "moved", "new/file", "staged"]
    assert "rename from b" in patches["moved"] and patches["new/file"].endswith("@@ -0,0 +1 @@\n+n\n")
    assert (changes.description, changes.base_commit) == ("uncommitted changes", git(repo, "rev-parse", "@"))


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
async def test_before_the_first_commit(tmp_path, object_format):
    git(tmp_path, "init", f"--object-format={object_format}", "new")
    repo = tmp_path / "new"
    assert await paths(repo) == []
    write_files(repo, {"a": "x\n"})
    (repo / "link").symlink_to("a")
    assert await paths(repo) == ["a", "link"]
    with pytest.raises(MewError, match="no commit yet"):
        await collect(repo, base="main")


async def test_a_home_inside_the_repository_is_no_change(repo):
    store = await SnapshotStore.open(repo / "home/snapshots", repo)
    assert (await collect_changes(repo, store, "auto", None)).files == []


async def test_a_crlf_checkout_is_no_change(repo):
    git(repo, "config", "core.autocrlf", "true")
    write_files(repo, {"a": "one\r\n", "b": "two\r\nthree\r\n"})
    (changed,) = (await collect(repo)).files
    assert changed.patch.endswith(" two\n+three\n")


async def test_a_sparse_checkout_is_no_change(repo):
    commit(repo, {"src/c": "x\n"})
    git(repo, "sparse-checkout", "set", "--cone", "--sparse-index", "docs")
    write_files(repo, {"docs/new": "x\n"})
    assert await paths(repo) == ["docs/new"]


async def test_a_conflict_is_shown_with_its_markers(feature):
    commit(feature, {"theirs": "clash\n"})
    subprocess.run(["git", "merge", "main"], cwd=feature, capture_output=True)
    (conflict,) = (await collect(feature)).files
    assert "+<<<<<<<" in conflict.patch


async def test_an_lfs_file_changes_only_with_its_content(repo):
    oid = hashlib.sha256(b"video").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 5\n"
    commit(repo, {".gitattributes": "film filter=lfs\n", "film": pointer})
    git(repo, "config", "filter.lfs.process", "false")
    git(repo, "config", "filter.lfs.required", "true")
    write_files(repo, {"film": "video"})
    assert await paths(repo) == []
    write_files(repo, {"film": "audio"})
    assert await paths(repo) == ["film"]


async def test_a_filtered_file_is_named_but_not_shown(repo):
    git(repo, "config", "filter.crypt.clean", "tr a-z n-za-m")
    commit(repo, {".gitattributes": "vault filter=crypt\n", "vault": "secret\n"})
    stored = (repo / "vault").stat().st_mtime_ns
    os.utime(repo / ".git/index", ns=(stored, stored))  # git now wants to read the file again
    assert await paths(repo) == []
    write_files(repo, {"vault": "new secret\n"})
    (vault,) = (await collect(repo)).files
    assert vault.binary and "secret" not in vault.patch


async def test_auto_prefers_uncommitted_changes_and_base_takes_both(feature):
    fork = git(feature, "rev-parse", "HEAD~")
    changes = await collect(feature)
    assert [file.path for file in changes.files] == ["ours"]
    assert changes.description == f"feature against main (merge base {fork[:7]})"
    assert changes.base_commit == fork
    assert await paths(feature, "uncommitted") == []
    write_files(feature, {"draft": "x"})
    assert await paths(feature) == ["draft"]
    assert await paths(feature, None, "main") == ["draft", "ours"]


async def test_the_default_branch_is_compared_with_its_upstream(repo):
    assert await paths(repo) == []
    local = clone(repo)
    commit(local, {"unpushed": "x"})
    assert await paths(local) == ["unpushed"]
    git(local, "checkout", "-b", "topic")
    commit(local, {"topic": "y"})
    assert await paths(local) == ["topic"]


async def test_a_stale_local_default_branch_is_passed_over(repo):
    local = clone(repo)
    commit(repo, {"theirs": "x"})
    git(local, "fetch")
    git(local, "checkout", "-b", "topic", "origin/main")
    commit(local, {"ours": "y"})
    assert await paths(local) == ["ours"]


async def test_a_detached_checkout_with_only_remote_branches(feature, monkeypatch):
    local = clone(feature)
    git(local, "checkout", "--detach", "origin/feature")
    git(local, "branch", "-D", "main")
    assert await paths(local) == await paths(local, base="main") == ["ours"]
    monkeypatch.setenv("GITHUB_BASE_REF", "feature")
    assert "against origin/feature" in (await collect(local)).description


async def test_no_base_is_an_error_and_not_an_empty_diff(repo):
    git(repo, "branch", "-m", "work")
    with pytest.raises(MewError, match="Give `base`"):
        await collect(repo)


@pytest.mark.parametrize(
    ("base", "remedy"), [("--all", "such as main"), ("a\0", "such as main"), ("mian", "Did you mean 'main'")]
)
async def test_a_bad_base(repo, base, remedy):
    with pytest.raises(MewError, match=remedy):
        await collect(repo, base=base)


@pytest.mark.parametrize("branches", ["--single-branch", "--no-single-branch"])
async def test_a_shallow_clone_says_how_to_deepen_it(feature, branches):
    local = clone(feature, "--depth=1", "--branch=feature", branches)
    with pytest.raises(MewError, match="--unshallow"):
        await collect(local, base="main")


@pytest.mark.parametrize("codec", ["gbk", "utf-16"])
async def test_a_file_in_another_encoding_is_readable(repo, codec):
    for line in ("计算总金额\n", "计算平均金额\n"):
        git(repo, "add", "."), git(repo, "commit", "--allow-empty", "-m", "next")
        (repo / "说明.txt").write_bytes(line.encode(codec))
    on_disk = await collect(repo)
    git(repo, "commit", "-am", "last")
    for changes in (on_disk, await collect(repo, base="HEAD~1..HEAD")):
        assert changes.files[0].patch.endswith("-计算总金额\n+计算平均金额\n")
