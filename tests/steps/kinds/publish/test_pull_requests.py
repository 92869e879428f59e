import shutil

import pytest

from mewcode.base import paths
from mewcode.base.errors import UsageError
from support.cli import configure
from support.github import TOKEN
from support.github_project import BRANCH, FILES, night, person_commits
from support.repos import commit, git


def on_branch(hosted, name):
    return git(hosted.bare, "show", f"{BRANCH}:{name}")


@pytest.mark.exhaustive
async def test_tomorrow_updates_todays_pull_request(hosted, publish, github):
    first = await publish(pull_request={"title": "One", "body": "Why", "labels": "nightly"})
    [pull] = hosted.pulls
    assert (first["action"], first["url"], first["branch"]) == ("created", pull["html_url"], BRANCH)
    assert pull["draft"] and pull["labels"] == [{"name": "nightly"}]
    for number in range(4):  # ours is now on the second page
        hosted.add_pull("Theirs", f"other-{number}", by="ann")
    person_commits(github, {"c.txt": "c\n"}, "main")
    second = {"title": "Two", "body": "Because"}
    assert (await publish("echo 2 > b.txt", pull_request=second))["action"] == "updated"
    assert (len(hosted.pulls), pull["title"]) == (5, "Two") and pull["body"].endswith("Because")
    assert git(hosted.bare, "diff", "--name-only", f"main...{BRANCH}") == "b.txt"
    assert (await publish("echo 2 > b.txt", pull_request=second))["action"] == "unchanged"


@pytest.mark.exhaustive
async def test_unpushed_commits_stay_at_home(hosted, publish, project):
    commit(project.path, {"private.txt": "x\n", "a.txt": "mine\n" + FILES["a.txt"]})
    await publish()
    assert git(hosted.bare, "rev-parse", f"{BRANCH}^") == hosted.tip("main")
    assert git(hosted.bare, "diff", "--numstat", "main", BRANCH) == "1\t0\ta.txt"


@pytest.mark.exhaustive
@pytest.mark.parametrize("amend", [False, True])
async def test_a_persons_commits_are_built_on(hosted, publish, refused, github, amend):
    await publish()
    theirs = person_commits(github, {"b.txt": "theirs\n"}, amend=amend)
    await publish("echo 2 > c.txt")
    await publish("echo 3 > d.txt")
    assert git(hosted.bare, "rev-parse", f"{BRANCH}~2") == theirs
    assert "conflict: People have committed" in await refused("echo ours > b.txt")
    assert on_branch(hosted, "b.txt") == "theirs" and len(hosted.pulls) == 1


@pytest.mark.exhaustive
async def test_a_commit_that_arrives_during_the_push_is_kept(hosted, publish, github):
    await publish()
    theirs = []

    def slip_in(request):
        if request.query.get("service") == "git-receive-pack" and not theirs:
            theirs.append(person_commits(github, {"b.txt": "theirs\n"}))

    github.before = slip_in
    await publish("echo 2 > c.txt")
    assert [git(hosted.bare, "rev-parse", f"{BRANCH}^")] == theirs


@pytest.mark.exhaustive
async def test_a_closed_one_stays_closed_and_keeps_peoples_commits(hosted, publish, github):
    await publish()
    hosted.pulls[0]["state"] = "closed"
    assert (await publish("echo 2 > b.txt"))["branch"] == BRANCH
    theirs = person_commits(github, {"c.txt": "c\n"})
    hosted.pulls[1]["state"] = "closed"
    assert (await publish())["branch"] == f"{BRANCH}.2"
    assert [pull["state"] for pull in hosted.pulls] == ["closed", "closed", "open"]
    assert hosted.tip(BRANCH) == theirs


@pytest.mark.exhaustive
async def test_a_copied_marker_is_not_ours_and_a_removed_one_still_is(hosted, publish):
    await publish()
    ours = hosted.pulls[0]
    ours["id"] += 100  # so that the copies count as older
    copies = [
        hosted.add_pull("Copy", "x", ours["body"], by="ann"),
        hosted.add_pull("Copy", BRANCH, ours["body"], repository_id=2),
    ]
    ours["body"] = "Rewritten"
    assert (await publish("echo 2 > b.txt"))["number"] == ours["number"]
    assert [each["title"] for each in copies] == ["Copy", "Copy"] and len(hosted.pulls) == 3


@pytest.mark.exhaustive
async def test_in_actions_on_a_repository_without_drafts(hosted, publish, project, github):
    hosted.login, hosted.has_drafts = "github-actions[bot]", False
    person_commits(github, {"c.txt": "c\n"}, "main")
    shutil.rmtree(project.path)
    git(github.folder, "clone", "--quiet", "--depth=1", hosted.bare.as_uri(), project.path)
    git(project.path, "remote", "set-url", "origin", github.remote)
    git(project.path, "config", f"http.{github.url}/.extraheader", "AUTHORIZATION: basic left-by-checkout")
    await publish()
    person_commits(github, {"c.txt": "later\n"}, "main")
    assert (await publish("echo 2 > b.txt"))["action"] == "updated"
    assert [pull["draft"] for pull in hosted.pulls] == [False]


@pytest.mark.exhaustive
async def test_the_cap_blocks_before_the_push_until_one_is_closed(hosted, publish, refused, engine):
    configure(github={"max_open_pull_requests": 1})
    await publish(pull_request={"key": "other"})
    assert "blocked: MewCode has 1 open pull requests" in await refused()
    assert not hosted.tip(BRANCH)
    hosted.pulls[0]["state"] = "closed"
    assert (await engine.resume()).outputs["it"]["action"] == "created"


@pytest.mark.exhaustive
async def test_another_base(hosted, publish, github):
    person_commits(github, {"c.txt": "c\n"}, "release", start="main")
    await publish(pull_request={"base": "release", "draft": False})
    assert (hosted.pulls[0]["base"]["ref"], hosted.pulls[0]["draft"]) == ("release", False)


@pytest.mark.exhaustive
async def test_a_remote_that_is_not_github_gets_a_branch(hosted, publish, refused, project, github, engine):
    git(project.path, "remote", "set-url", "origin", hosted.bare)
    result = await publish()
    assert (result["url"], result["commit"]) == (None, hosted.tip(BRANCH)) and not github.requests
    assert "no pull request" in str(engine.events)
    git(hosted.bare, "branch", "--move", "main", "trunk")
    assert "default or base branch" in await refused(branch={"name": "trunk"})
    configure(github={"repository": "acme/widgets"})
    git(hosted.bare, "branch", "--move", "trunk", "main")
    assert (await publish())["url"] == hosted.pulls[0]["html_url"]


@pytest.mark.parametrize("fault", ["token", "remote", "named remote", "base"])
async def test_faults_are_found_before_anything_runs(hosted, project, engine, monkeypatch, tmp_path, fault):
    if fault == "token":
        monkeypatch.delenv("GITHUB_TOKEN")
    elif fault == "remote":
        git(project.path, "remote", "set-url", "origin", tmp_path / "gone.git")
    elif fault == "named remote":
        configure(github={"remote": "orign"})
    why = {"token": "needs a token", "remote": "cannot be reached", "named remote": "Did you mean 'origin'"}
    with pytest.raises(UsageError, match=why.get(fault, "no branch 'nope'")):
        await engine.run(night("touch ran", "in_place", pull_request={"base": "nope"}))
    assert not (project.path / "ran").exists()


async def test_a_publish_that_the_inputs_turn_off_needs_nothing(engine):
    workflow = "{inputs: {post: {type: boolean}}, phases: [{id: out, if: inputs.post, publish: {issue: {}}}]}"
    assert (await engine.run(workflow, {"post": False})).status == "succeeded"
    with pytest.raises(UsageError, match="needs a remote"):
        await engine.run(workflow, {"post": True})
    guarded = "phases: [{id: look, run: 'true'}, {id: out, if: phases.look.text, publish: {issue: {}}}]"
    assert (await engine.run(guarded)).status == "succeeded"


@pytest.mark.exhaustive
def test_the_preview_and_where_the_token_goes(hosted, project, github, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    monkeypatch.setenv("OWN_TOKEN", TOKEN)
    monkeypatch.setenv("MEWCODE_LOG_LEVEL", "DEBUG")
    configure(github={"base_url": github.api, "token": "${OWN_TOKEN}"})
    workflow = project.write("../w.yaml", night('echo "${OWN_TOKEN:-none}" > b.txt'))
    preview = project.run("flow", "run", workflow, "--dry-run").stdout
    assert "a draft pull request in acme/widgets" in preview and "title: Fix" in preview
    assert not (hosted.pulls or hosted.tip(BRANCH))
    done = project.run("flow", "run", workflow)
    assert on_branch(hosted, "b.txt") == "none" and hosted.pulls[0]["html_url"] in done.stderr
    files = [file for folder in (paths.home(), project.path) for file in folder.rglob("*") if file.is_file()]
    assert not [file for file in files if TOKEN.encode() in file.read_bytes()]
