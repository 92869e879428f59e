"""Issues, comments, webhooks and files, and what becomes of setbacks."""

import json
import time
from functools import partial

import pytest

from mewcode.base import paths
from support.cli import configure
from support.github import TOKEN, GitHubStandIn
from support.github_project import FILES, night, person_commits

ISSUE = {"title": "Chores", "body": "One"}


@pytest.fixture
def publish(publish):
    """A worktree would only cost time here."""
    return partial(publish, workspace="in_place")


@pytest.fixture
def refused(refused):
    return partial(refused, workspace="in_place")


def finding(file, line, title):
    return {"file": file, "line": line, "severity": "high", "title": title, "detail": "Ask @everyone"}


@pytest.mark.exhaustive
async def test_an_issue_is_updated_while_it_is_open(hosted, publish, refused):
    assert (await publish(issue=ISSUE | {"labels": ["chore"]}))["action"] == "created"
    [issue] = hosted.issues
    assert (await publish(issue=ISSUE))["action"] == "unchanged"
    assert (await publish(issue=ISSUE | {"body": "Two"}))["action"] == "updated"
    assert issue["body"].endswith("Two") and issue["labels"] == [{"name": "chore"}]
    issue["state"] = "closed"
    hosted.add_issue("Copy", issue["body"], by="ann")
    assert (await publish(issue=ISSUE))["number"] == 3
    configure(github={"max_open_issues": 1})
    assert "blocked: " in await refused(issue={"key": "more"})


@pytest.mark.exhaustive
async def test_findings_go_beside_the_lines_that_the_diff_shows(hosted, publish, github):
    person_commits(github, {"a.txt": FILES["a.txt"] + "new\n"}, "feature", start="main")
    hosted.add_pull("Feature", "feature", by="ann")
    findings = [finding("a.txt", 21, "Near"), finding("a.txt", 2, "Far"), finding("b.txt", None, "Whole")]
    comment = {"number": 1, "body": "Review", "findings": {"summary": "Hm", "findings": findings}}
    assert (await publish(comment=comment))["action"] == "created"
    [inline], [summary] = hosted.inline, hosted.comments
    assert (inline["path"], inline["line"]) == ("a.txt", 21) and "Near" in inline["body"]
    assert [word in summary["body"] for word in ("Review", "Hm", "Far", "Whole", "Near")] == [True] * 4 + [
        False
    ]
    assert "@everyone" not in inline["body"] + summary["body"]
    for _ in range(4):
        hosted.add_comment(1, summary["body"], by="ann")
    hosted.comments.reverse()
    assert (await publish(comment=comment))["action"] == "unchanged"
    assert (await publish(comment=comment | {"findings": findings[:1]}))["action"] == "updated"
    assert summary["body"].endswith("Review\n\n1 finding is beside the code.")
    assert (len(hosted.inline), len(hosted.reviews), len(hosted.comments)) == (1, 1, 5)
    github.once("before", "POST /pulls/1/reviews", (422, {}, {"message": "Validation Failed"}))
    await publish(comment=comment | {"findings": [finding("a.txt", 20, "Turned away")]})
    assert "Turned away" in summary["body"]


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("when", "answer"),
    [
        ("after", "drop"),
        ("after", (502, {}, b"Bad gateway")),
        ("before", (403, {"Retry-After": "1"}, {"message": "You have exceeded a secondary rate limit."})),
    ],
)
async def test_a_setback_makes_no_duplicate(hosted, publish, github, when, answer):
    github.once(when, "POST /issues", answer)
    assert (await publish(issue=ISSUE))["action"] == "created"
    assert len(hosted.issues) == 1


@pytest.mark.exhaustive
async def test_a_long_rate_limit_parks_the_run(hosted, engine, github, monkeypatch):
    limit = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 3000}
    github.once("before", "POST /issues", (403, limit, {"message": "API rate limit exceeded"}))
    assert (await engine.run(night(issue=ISSUE))).status == "waiting"
    github.requests.clear()
    assert (await engine.resume()).status == "waiting" and not github.requests
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3010)
    assert (await engine.resume()).status == "succeeded" and len(hosted.issues) == 1


async def test_a_wrong_token_or_number_is_explained(hosted, refused, monkeypatch):
    assert "404: Not Found. Check" in await refused(comment={"number": 7, "body": "x"})
    monkeypatch.setenv("GITHUB_TOKEN", "another-token-0123456789")
    assert "wrong or has expired" in await refused(issue=ISSUE)


@pytest.mark.parametrize("way", ["link", "redirect"])
async def test_the_token_follows_nothing_to_another_origin(hosted, refused, github, tmp_path, way):
    other = GitHubStandIn(tmp_path / "other")
    answers = {
        "link": (200, {"Link": f'<{other.api}/x>; rel="next"'}, []),
        "redirect": (301, {"Location": other.api}, b""),
    }
    github.once("before", "GET /issues", answers[way])
    try:
        assert "not github.base_url" in await refused(issue=ISSUE)
    finally:
        other.close()
    assert not (other.requests or hosted.issues)


@pytest.mark.exhaustive
async def test_a_webhook_is_retried_under_one_key_and_its_address_is_kept_secret(
    local, publish, refused, github, monkeypatch
):
    monkeypatch.setenv("HOOK", f"{github.url}/hook/very-private-path")
    github.once("after", "POST /hook", "drop")
    await publish(webhook={"url": "${HOOK}", "body": "a < b <!channel>"})
    await publish(webhook={"url": "${HOOK}", "body": {"count": 2, "ok": "{{ phases.edit.ok }}"}})
    bodies = [json.loads(request.body) for request in github.requests]
    assert bodies == [{"text": "a &lt; b &lt;!channel&gt;"}] * 2 + [{"count": 2, "ok": True}]
    keys = [request.headers["idempotency-key"] for request in github.requests]
    assert keys[0] == keys[1] != keys[2] and TOKEN not in str(github.requests)
    github.once("before", "POST /hook", (404, {}, b"No /hook/very-private-path"))
    assert "answered 404" in await refused(webhook={"url": "${HOOK}", "body": "x"})
    assert not [f for f in paths.home().rglob("*") if f.is_file() and b"very-private" in f.read_bytes()]


async def test_a_rendered_address_reads_no_variable(local, publish, github, monkeypatch):
    monkeypatch.setenv("PRIVATE", "private-value")
    await publish(
        "echo '${PRIVATE}'", webhook={"url": github.url + "/hook/{{ phases.edit.text }}", "body": "x"}
    )
    assert "private-value" not in github.requests[0].path


@pytest.mark.exhaustive
async def test_a_file_lands_in_the_checkout(local, publish, refused, tmp_path):
    report = {"path": "reports/night.md", "content": "One"}
    actions = [
        (await publish(workspace="worktree", file=report | {"content": text}))["action"]
        for text in ("One", "One", "Two")
    ]
    assert actions == ["created", "unchanged", "updated"]
    assert [(file.name, file.read_text()) for file in (local / "reports").iterdir()] == [("night.md", "Two")]
    (local / "out").symlink_to(tmp_path)
    for path in (".git/config", ".mewcode/config.yaml", "../x", "out/x"):
        assert "blocked: " in await refused(file=report | {"path": path})
