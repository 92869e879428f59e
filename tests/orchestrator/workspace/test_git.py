import asyncio
import os
import shutil

import psutil
import pytest

from mewcode.process.git import Git, GitError, find_root
from support.repos import commit, git, make_repo, write_files


async def test_root_is_found_from_a_subfolder(tmp_path):
    repo = make_repo(tmp_path / "a repo ", {"src/a.py": ""})
    assert await find_root(repo / "src") == repo


async def test_no_root_outside_git_or_beside_an_empty_git_folder(tmp_path):
    assert await find_root(tmp_path) is None
    (tmp_path / ".git").mkdir()
    assert await find_root(tmp_path) is None


@pytest.mark.parametrize("text", ["gitdir: nowhere\n", "junk"])
async def test_no_root_where_a_git_file_leads_nowhere(tmp_path, text):
    write_files(tmp_path, {".git": text})
    assert await find_root(tmp_path) is None


async def test_no_root_when_git_is_not_installed(tmp_path, monkeypatch):
    make_repo(tmp_path, {})
    monkeypatch.setenv("PATH", str(tmp_path))
    assert await find_root(tmp_path) is None


async def test_a_refused_repository_is_an_error_with_the_remedy(tmp_path, monkeypatch):
    make_repo(tmp_path, {})
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with pytest.raises(GitError, match=r"safe\.directory"):
        await find_root(tmp_path)


async def test_variables_of_a_calling_hook_are_ignored(tmp_path, monkeypatch):
    ours, theirs = make_repo(tmp_path / "ours", {"a": ""}), make_repo(tmp_path / "theirs", {"b": ""})
    monkeypatch.setenv("GIT_DIR", str(theirs / ".git"))
    monkeypatch.setenv("GIT_WORK_TREE", str(theirs))
    monkeypatch.setenv("GIT_INDEX_FILE", str(theirs / ".git/index"))
    assert await find_root(ours) == ours
    assert await Git(ours).text("ls-files") == "a"


async def test_no_program_of_the_repository_runs(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a": "1\n", ".gitattributes": "a filter=x=y diff=z\n"})
    script = repo / ".git/hooks/pre-commit"
    write_files(script.parent, {script.name: f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n"})
    script.chmod(0o755)
    for key in ("core.fsmonitor", "filter.x=y.clean", "diff.z.textconv", "diff.external"):
        git(repo, "config", key, script)
    git(repo, "config", "filter.x=y.required", "true")
    write_files(repo, {"a": "22\n"})
    assert "+22" in await Git(repo).text("diff")
    await Git(repo).run("commit", "--all", "--message", "Second")
    assert not (tmp_path / "ran").exists()


async def test_display_settings_change_nothing(tmp_path):
    repo = make_repo(tmp_path, {})
    commit(repo, {"é": "1\n"})
    git(repo, "config", "diff.noprefix", "true")
    git(repo, "config", "color.diff", "always")
    assert (await Git(repo).text("diff", "HEAD~")).startswith("diff --git a/é b/é\n")


async def test_cancelling_kills_and_reaps_git(tmp_path):
    repo = make_repo(tmp_path, {})
    started = asyncio.Event()
    before = set(psutil.Process().children())

    async def never_ending():
        yield b"x"
        started.set()
        await asyncio.Event().wait()

    task = asyncio.create_task(Git(repo).run("hash-object", "--stdin", stdin=never_ending()))
    await started.wait()
    (child,) = set(psutil.Process().children()) - before
    assert os.getsid(child.pid) == child.pid
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not psutil.pid_exists(child.pid)


async def test_failures_carry_the_cause(tmp_path):
    repo = make_repo(tmp_path / "repo", {})
    with pytest.raises(GitError, match="Not a valid object name nothing"):
        await Git(repo).run("cat-file", "-p", "nothing", stdin=b"unread" * 100_000)
    shutil.rmtree(repo)
    with pytest.raises(GitError, match="No such file or directory"):
        await Git(repo).run("status")
