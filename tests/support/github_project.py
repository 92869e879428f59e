"""A project whose remote is the stand-in, and the workflow of a night."""

import json

from support.repos import commit, git, make_repo

FILES = {"a.txt": "".join(f"line {number}\n" for number in range(1, 21)), "b.txt": "b\n"}
BRANCH = "mewcode/night"


def night(script="echo fixed >> a.txt", workspace="worktree", **publish):
    phases = [
        {"id": "edit", "run": script},
        {"id": "out", "publish": publish or {"pull_request": {"title": "Fix"}}},
    ]
    return json.dumps(
        {
            "name": "night",
            "workspace": workspace,
            "phases": phases,
            "outputs": {"it": "{{ phases.out.output }}"},
        }
    )


def connect(path, github):
    make_repo(path, FILES)
    git(path, "push", "--quiet", github.repository.bare, "main")
    git(path, "remote", "add", "origin", github.remote)


def person_commits(github, files, branch=BRANCH, *, start=None, amend=False):
    """From a clone of their own. Returns the commit."""
    clone = github.folder / f"clone-{len(list(github.folder.iterdir()))}"
    git(github.folder, "clone", "--quiet", "--branch", start or branch, github.repository.bare, clone)
    commit(clone, files, "By a person")
    if amend:
        git(clone, "reset", "--quiet", "--soft", "HEAD~")
        git(clone, "commit", "--quiet", "--amend", "--no-edit")
    git(clone, "push", "--quiet", "--force", "origin", f"HEAD:refs/heads/{branch}")
    return git(clone, "rev-parse", "HEAD")
