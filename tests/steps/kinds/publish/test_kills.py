"""SIGKILL before and after every journal commit and every request, git's among them."""

import json
from itertools import count

import psutil
import pytest

from crashes.driver import Driver
from support.cli import Project
from support.engine import Engine
from support.github import GitHubStandIn
from support.github_project import BRANCH, connect, night
from support.repos import git

PULL_REQUEST = {"pull_request": {"title": "Fix", "labels": ["nightly"]}}


@pytest.fixture(scope="module")
def driver():
    driver = Driver()
    yield driver
    driver.close()


class Night:
    def __init__(self, folder, driver, monkeypatch, publish=PULL_REQUEST):
        self.folder, self.driver = folder, driver
        self.github = GitHubStandIn(folder / "github")
        self.hosted = self.github.repository
        monkeypatch.setenv("GITHUB_API_URL", self.github.api)
        connect(folder / "repo", self.github)
        (folder / "main.yaml").write_text(night(**publish))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.github.close()

    def killed(self, when, point):
        """At a commit of the journal, given by number, or at the first request that `point` accepts."""
        pending = [] if isinstance(point, int) else [point]

        def kill(request):
            if pending and point(request):
                pending.clear()
                for session in psutil.Process(self.driver._process.pid).children():
                    session.kill()
                return "drop"
            return None

        setattr(self.github, when, kill)
        return self.driver.session(self.folder, self.folder / "log", None if pending else (when, point))

    def resumed(self):
        assert not self.driver.session(self.folder, self.folder / "log", None)
        outcome = json.loads((self.folder / "log").read_text().splitlines()[-1])
        assert outcome["status"] == "succeeded", outcome
        return outcome["outputs"]["it"]

    async def check_both_nights(self):
        result = self.resumed()
        [pull] = self.hosted.pulls
        assert (result["action"], result["url"]) == ("created", pull["html_url"])
        assert pull["labels"] == [{"name": "nightly"}]
        assert git(self.hosted.bare, "branch", "--format=%(refname:short)").split() == ["main", BRANCH]
        assert git(self.hosted.bare, "log", "--format=%s", f"main..{BRANCH}") == "Fix"
        tomorrow = await Engine(Project(self.folder / "repo")).run(night("echo 2 > b.txt"))
        assert tomorrow.outputs["it"]["action"] == "updated" and self.hosted.pulls == [pull]
        assert git(self.hosted.bare, "show", f"{BRANCH}:b.txt") == "2"


def ending(text):
    return lambda request: request.method == "POST" and request.path.endswith(text)


@pytest.mark.exhaustive
async def test_a_kill_after_the_push_leaves_one_pull_request(tmp_path, driver, monkeypatch):
    with Night(tmp_path / "night", driver, monkeypatch) as tonight:
        assert tonight.killed("after", ending("git-receive-pack"))
        await tonight.check_both_nights()


@pytest.mark.exhaustive
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("at", ["commit", "request"])
async def test_a_kill_at_every_point_leaves_one_pull_request(tmp_path, driver, monkeypatch, when, at):
    for number in count(1):
        with Night(tmp_path / str(number), driver, monkeypatch) as tonight:
            seen = count(1)
            point = number if at == "commit" else lambda _, seen=seen, number=number: next(seen) == number
            if not tonight.killed(when, point):
                break
            await tonight.check_both_nights()
    assert number > 8


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("publish", "path"),
    [
        (PULL_REQUEST, "/pulls"),
        ({"issue": {}}, "/issues"),
        ({"comment": {"number": 1, "body": "x"}}, "/comments"),
    ],
)
def test_what_was_sent_is_found_even_if_it_was_closed_meanwhile(tmp_path, driver, monkeypatch, publish, path):
    with Night(tmp_path / "night", driver, monkeypatch, publish) as tonight:
        tonight.hosted.add_issue("Theirs", by="ann")
        assert tonight.killed("after", ending(path))
        tonight.hosted.items[-1]["state"] = "closed"
        assert tonight.resumed()["action"] == "created"
        assert len(tonight.hosted.items) + len(tonight.hosted.comments) == 2
