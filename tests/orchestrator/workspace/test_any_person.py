"""Plays a person, by chance, beside a run that parks, is killed, rolls back and pushes."""

import json
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mewcode.base import paths
from support.repos import commit, git, make_repo, write_files

ROUNDS = 3
LINES = [f"line{number}." for number in range(400)]


def marks(text, owner):
    return set(re.findall(rf"{owner}-[\w-]+", text))


def replacing(line, mark):
    return f"sed s/{line}$/{mark}/ shared.txt >.git-draft; cat .git-draft >shared.txt; rm .git-draft"


def write_run(folder, mode, keeps, free):
    phases, replies = [], []
    for number, keep in enumerate(keeps):
        mark = f"run-{number}"
        edit = {"file_path": "shared.txt", "old_string": free.pop(), "new_string": f"{mark}-edit"}
        turns = [
            [{"ReadFile": {"file_path": "shared.txt"}}, {"EditFile": edit}],
            [{"Bash": {"command": replacing(free.pop(), f"{mark}-bash")}}],
            [{"WriteFile": {"file_path": f"made{number}.txt", "content": f"{mark}-file\n"}}],
        ]
        replies.append({"phase": f"agent{number}", "turns": [*({"calls": each} for each in turns), "Done."]})
        body = [
            {"id": f"agent{number}", "execute": "Go.", "sandbox": "off"},
            {"id": f"t{number}check", "check": "echo testing", "sandbox": "off"},
            {"id": f"ask{number}", "ask": "Go on?"},
            {"id": f"script{number}", "run": replacing(free.pop(), f"{mark}-script")},
        ]
        phases.append(
            {"id": f"try{number}", "loop": {"max": 1, "keep_if": str(keep).lower(), "phases": body}}
        )
    phases.append({"id": "out", "publish": {"branch": {"name": "mewcode/it", "message": "Fix"}}})
    workflow = {"workspace": mode, "phases": phases}
    write_files(
        folder, {"workflow.yaml": json.dumps(workflow), "script.yaml": json.dumps({"replies": replies})}
    )


class Person:
    def __init__(self, chance, checkout, in_worktree, free):
        self.chance, self.checkout, self.in_worktree, self.free = chance, checkout, in_worktree, free
        self.in_files, self.in_git, self.commits = set(), set(), set()
        self.removed, self.has_stashed, self.deeds = set(), False, []

    @property
    def folder(self):
        return paths.home() / "worktrees/it" / self.checkout.name if self.in_worktree else self.checkout

    def tries(self, *command):
        return subprocess.run(["git", *command], cwd=self.folder, capture_output=True).returncode == 0

    def work(self, is_live):
        self.pop()
        deeds = [
            self.edit,
            self.edit,
            self.add,
            self.move_in,
            self.delete,
            self.commit,
            self.switch,
            self.pull,
        ]
        last = [self.stash, *([self.remove_worktree] if self.in_worktree and not is_live else [])]
        for deed in [*self.chance.sample(deeds, 2), *(each for each in last if self.chance.random() < 0.12)][
            :3
        ]:
            self.deeds.append(deed.__name__)
            deed(f"mine-{len(self.deeds)}")

    def edit(self, mark):
        file = self.folder / "shared.txt"
        file.write_text(file.read_text().replace(self.free.pop(), mark))
        self.in_files.add(mark)

    def add(self, mark):
        write_files(self.folder, {f"note{len(self.deeds)}.txt": mark + "\n"})
        self.in_files.add(mark)

    def move_in(self, mark):
        write_files(self.checkout.parent, {"elsewhere/old.txt": mark + "\n"})
        os.utime(self.checkout.parent / "elsewhere/old.txt", (0, 0))
        (self.checkout.parent / "elsewhere").rename(self.folder / f"folder{len(self.deeds)}")
        self.in_files.add(mark)

    def delete(self, mark):
        name = f"spare{self.chance.randrange(3)}.txt"
        self.tries("rm", name)
        self.removed |= {name} - {each.name for each in self.folder.iterdir()}

    def commit(self, mark):
        self.commits.add(commit(self.folder, {}, "Private"))

    def switch(self, mark):
        git(self.folder, "switch", "--quiet", "--create", f"branch{len(self.deeds)}")

    def pull(self, mark):
        other = self.checkout.parent / f"other{len(self.deeds)}"
        git(self.folder, "clone", "--quiet", ".", str(other))
        made = commit(other, {f"pulled{len(self.deeds)}.txt": mark + "\n"}, "Private")
        git(self.folder, "pull", "--quiet", "--ff-only", str(other), "HEAD")
        self.commits.add(made)
        self.in_files.add(mark)

    def stash(self, mark):
        self.has_stashed = self.tries("stash", "--include-untracked") and self.tries("rev-parse", "stash@{0}")

    def pop(self):
        if self.has_stashed and not self.tries("stash", "pop"):
            # The run had nothing in it, and has gone on in the same files.
            git(self.folder, "branch", f"stashed{len(self.deeds)}", "stash@{0}")
            git(self.folder, "stash", "drop")
            self.leave_to_git()
        self.has_stashed = False

    def remove_worktree(self, mark):
        self.commit(mark)
        git(self.checkout, "worktree", "remove", "--force", str(self.folder))
        self.leave_to_git()

    def leave_to_git(self):
        self.in_git, self.in_files, self.removed = self.in_git | self.in_files, set(), set()


def session(person, chance, folder):
    """The outcome, or None after a kill."""
    command = [sys.executable, Path(__file__).with_name("gated_session.py"), folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=person.checkout, text=True, bufsize=1, **pipes) as process:
        while isinstance(place := json.loads(process.stdout.readline()), str):
            if chance.random() < 0.02:
                process.kill()
                process.wait()
                person.deeds.append("kill")
                # No person is as quick as this test, whose edit would have the time of the kill.
                time.sleep(0.2)
                return None
            # In a worktree, a check's own writes and a person's are put back alike.
            if (place == "model" or (place == "check" and not person.in_worktree)) and chance.random() < 0.5:
                person.work(is_live=True)
            process.stdin.write("\n")
    return place


@pytest.mark.exhaustive
@pytest.mark.parametrize("mode", ["in_place", "worktree"])
@pytest.mark.parametrize("seed", range(16))
def test_the_persons_work_stays_theirs_and_the_runs_its_own(project, tmp_path, mode, seed):
    chance = random.Random(seed)
    free = chance.sample(LINES[::3], len(LINES) // 3)
    files = {"shared.txt": "\n".join([*LINES, ""]), ".gitignore": ".env\n.git-draft\n"}
    repo = make_repo(project.path, files | {f"spare{number}.txt": f"{number}\n" for number in range(3)})
    write_files(repo, {".env": "mine-secret\n"})
    git(tmp_path, "clone", "--quiet", "--bare", str(repo), "remote.git")
    git(repo, "remote", "add", "origin", str(remote := tmp_path / "remote.git"))
    keeps = [True, *(chance.random() < 0.4 for _ in range(ROUNDS - 1))]
    chance.shuffle(keeps)
    write_run(tmp_path, mode, keeps, free)
    person = Person(chance, repo, mode == "worktree", free)

    for _ in range(60):
        outcome = session(person, chance, tmp_path)
        if outcome and outcome["status"] == "succeeded":
            break
        if outcome and outcome["error"]:
            assert "Put things back" in outcome["error"]["message"], (outcome, person.deeds)
            person.pop()
        elif layout_is_complete(person):
            person.work(is_live=False)
    else:
        pytest.fail(f"The run never ended: {outcome}")

    person.pop()
    story = "\n".join([" ".join(person.deeds), *outcome["notices"]])
    here = "\n".join(each.read_text() for each in person.folder.rglob("*.txt"))
    pushed = git(remote, "log", "--all", "--patch")
    assert person.in_files <= marks(here, "mine"), story
    assert person.in_git <= marks(git(repo, "log", "--branches", "--patch", "-m"), "mine"), story
    assert person.commits <= {*git(repo, "rev-list", "--branches").split()}, story
    assert not any((person.folder / name).exists() for name in person.removed), story
    assert not marks(pushed, "mine") and "Private" not in pushed and "deleted file" not in pushed, story
    kept = {f"run-{number}" for number, keep in enumerate(keeps) if keep}
    assert {mark[:5] for mark in marks(pushed, "run")} == kept, story
    assert {f"{mark}-script" for mark in kept} | marks(pushed, "run") <= marks(here, "run"), story
    # A stash that stays has brought back what the person had committed, rolled back or not.
    is_doubtful = any("unverified work" in each for each in outcome["notices"])
    if not (is_doubtful or git(repo, "branch", "--list", "stashed*")):
        assert marks(here, "run") == marks(pushed, "run"), story


def layout_is_complete(person):
    """Nobody finds a worktree before the run has announced it."""
    layout = person.folder.with_suffix(".json")
    return not person.in_worktree or (person.folder.is_dir() and json.loads(layout.read_text())["start"])
