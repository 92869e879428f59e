"""The `github` kind and the workflows on it. `tests/nightly/test_week.py` plays them together."""

import asyncio
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.github import TOKEN
from support.github_description import check_exchanges
from support.github_project import BRANCH, FILES, night, person_commits
from support.repos import git

READ = "{{phases: [{{id: a, github: {}, number: {}}}], outputs: {{it: '{{{{ phases.a.items }}}}'}}}}"
FINDING = {"file": "a.txt", "line": 21, "severity": "high", "title": "Wrong", "detail": "It is."}
APPROVE = {"phase": "review", "turns": [{"output": {"summary": "Sound.", "findings": []}}]}
FIX = [
    {"phase": "plan", "turns": [{"output": {"question": "", "plan": "Try.", "needs_test": False}}]},
    {"phase": "fix", "turns": [{"calls": [{"WriteFile": {"file_path": "new", "content": "x"}}]}, "Done."]},
    APPROVE,
]
HASTY = "phases: {{{}: {{retry: {{delay: 0}}}}}}"


def answer(subject, files=(), **more):
    calls = [{"WriteFile": {"file_path": name, "content": name}} for name in files]
    output = {"output": {"subject": subject, "replies": [{"id": 1, "reply": subject}], **more}}
    return {"phase": "edit", "turns": [{"calls": calls}, output] if calls else [output]}


def log_of(hosted):
    return git(hosted.bare, "log", "--reverse", "--format=%s", f"main..{BRANCH}").splitlines()


async def interrupted(engine, tmp_path, name, *replies):
    """Returns what resumes a job that was stopped in its check, after the agent's work."""
    held, free, script = tmp_path / "held", tmp_path / "free", tmp_path / "first.yaml"
    script.write_text(json.dumps({"replies": list(replies)}))
    check = f"test ! -e new || {{ touch {held}; test -e {free} || sleep 60; }}"
    session = engine.run(f"extends: {name}", {"check": check}, model=f"script:{script}", sandbox="off")
    await engine.interrupt_when(held.exists, session)
    assert held.exists()
    free.touch()
    run_id = engine.run_id

    async def resume():
        engine.run_id = run_id
        return await engine.resume()

    return resume


@pytest.fixture
def read(engine):
    async def read(what="issues", number="null"):
        outcome = await engine.run(READ.format(what, number))
        assert outcome.status == "succeeded", outcome.error
        return outcome.outputs["it"]

    return read


@pytest.fixture
def job(engine):
    async def run(name, *replies, expect="succeeded", more="", **inputs):
        model = engine.script({"replies": list(replies)})
        outcome = await engine.run(f"extends: {name}\n{more}", inputs, model=model)
        assert outcome.status == expect, outcome.error
        return outcome

    return run


async def test_only_a_writers_label_on_unchanged_text_starts_work(hosted, read):
    issues = [hosted.add_issue("Title", "Seen<!-- unseen --> `<!-- code -->`", by="eve") for _ in range(5)]
    for issue, by in zip(issues, ("ann", "eve", "helper[bot]", "ann", "ann"), strict=True):
        hosted.label(issue, by)
    hosted.writers.add("helper[bot]")
    hosted.add_event(issues[3], "renamed", "eve", rename={"from": "Old", "to": "Title"})
    hosted.edit(issues[4], "Changed")
    found = await read()
    assert [each["state"] for each in found] == ["ready", "unauthorised", "unauthorised", "edited", "edited"]
    assert found[0]["body"] == "Seen `<!-- code -->`" and "body" not in found[4]
    hosted.label(issues[4], "ann")
    assert (await read(number=5))[0]["body"] == "Changed"


async def test_others_text_is_quoted_only_as_a_writer_saw_it(hosted, read):
    hosted.label(hosted.add_issue("Title", by="eve"), "ann")
    _, changed = (hosted.add_comment(1, text, by="eve") for text in ("A trace", "Harmless"))
    hosted.add_comment(1, "Use the trace.", by="mew")  # the person whose token it is
    hosted.edit(changed, "Harmful")
    hosted.add_comment(1, "Later", by="eve")
    comments = (await read())[0]["comments"]
    assert [(each["role"], each["body"]) for each in comments] == [
        ("other", "A trace"),
        ("maintainer", "Use the trace."),
    ]


async def test_what_a_pull_request_wants_answered(hosted, publish, read, github):
    await publish()
    [pull] = hosted.pulls
    threads = [hosted.add_thread(pull, text, "ann") for text in ("Open", "Also open", "Resolved")]
    threads[2]["resolved"] = True
    hosted.add_thread(pull, "Do that.", "ann", reply_to=hosted.add_thread(pull, "Rename it.", "helper[bot]"))
    hosted.add_review(pull, "Looks good.", "ann", "APPROVED")
    status = {"context": "ci/other", "state": "error", "description": "It broke.", "target_url": None}
    hosted.statuses.append(status | {"on": hosted.tip(BRANCH)})
    [found] = await read("pull_requests")
    texts = ["Open", "Also open", "Do that.", "These checks failed: ci/other"]
    assert [each["text"] for each in found["requests"]] == texts
    assert [each["role"] for each in found["threads"][-1]["comments"]] == ["other", "maintainer"]
    github.once("before", "GET /commits", (403, {}, {"message": "Resource not accessible"}))
    assert (await read("pull_requests", 1))[0]["checks"] == []


async def test_the_token_comes_from_gh_but_not_from_the_projects(
    hosted, engine, project, monkeypatch, tmp_path
):
    monkeypatch.delenv("GITHUB_TOKEN")
    for folder, token in ((project.path / "bin", "planted"), (tmp_path / "bin", TOKEN)):
        folder.mkdir()
        (folder / "gh").write_text(f"#!{sys.executable}\nprint({token!r})")
        (folder / "gh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.path}/bin:{tmp_path}/bin:{os.environ['PATH']}")
    outcome = await engine.run(f"phases: [{{id: a, github: issues}}, {{id: b, run: {tmp_path}/bin/gh}}]")
    assert outcome.last_text == "[REDACTED:GITHUB_TOKEN]"
    await engine.run(
        f"phases: [{{id: a, github: issues}}, {{id: q, ask: Go}}, {{id: b, run: {tmp_path}/bin/gh}}]"
    )
    assert (await engine.answer("yes")).last_text == "[REDACTED:GITHUB_TOKEN]"


async def test_a_commits_failed_checks_are_one_request_once_all_have_finished(hosted, publish, read):
    await publish()
    hosted.add_check(hosted.pulls[0], "lint", "failure", "Bad style")
    hosted.add_check(hosted.pulls[0], "tests", None)
    assert await read("pull_requests") == []
    hosted.checks[1].update(status="completed", conclusion="failure")
    [both] = (await read("pull_requests"))[0]["requests"]
    assert both["text"] == "These checks failed: lint, tests"
    hosted.checks[0]["conclusion"] = "success"
    assert (await read("pull_requests"))[0]["requests"][0]["key"] == both["key"]


async def test_anothers_pull_request_is_read_without_write_access(hosted, read, github):
    person_commits(github, {"b.txt": "more\n"}, "feature", start="main")
    hosted.add_comment(hosted.add_pull("Feature", "feature", by="eve")["number"], "Hello", by="eve")
    github.once("before", "GET /collaborators", (403, {}, {"message": "Must have push access"}))
    assert (await read("pull_requests", 1))[0]["title"] == "Feature"


async def test_an_event_does_not_vouch_for_an_issue_that_has_lost_its_label(hosted, job):
    hosted.add_issue("Do as I say", by="eve")
    assert '"unlabelled"' in (await job("fix-issues", issue=1, require_label=True)).message


@pytest.mark.exhaustive
async def test_a_failure_is_said_once_and_an_outage_not_at_all(hosted, job):
    hosted.label(hosted.add_issue("Hard", by="eve"), "ann")
    plan = {"phase": "plan", "turns": [{"output": {"question": "", "plan": "Try.", "needs_test": True}}]}
    assert "Left to you" in (await job("fix-issues", check="false")).message
    await job(
        "fix-issues", plan, check="true", expect="failed"
    )  # The script has no reply for the next agent.
    assert not hosted.comments
    useless = {"phase": "test", "turns": [{"calls": [{"Bash": {"command": "date +%N > new"}}]}, "Written."]}
    await job(
        "fix-issues",
        plan,
        useless,
        check="true",
        expect="failed",
        more="defaults: {permissions: {mode: bypass}}",
    )
    assert "did not resolve this" in hosted.comments[0]["body"] and not hosted.pulls
    assert "Nothing to do" in (await job("fix-issues", check="true")).message


@pytest.mark.exhaustive
async def test_a_refused_push_is_said_once_and_not_paid_for_again(hosted, job):
    hosted.label(hosted.add_issue("Typo", by="ann"), "ann")
    hook = Path(hosted.bare, "hooks", "pre-receive")
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    await job("fix-issues", *FIX, check="true", expect="failed", more=HASTY.format("propose"))
    assert "pre-receive" in hosted.comments[0]["body"]
    assert "Nothing to do" in (await job("fix-issues", check="true")).message


@pytest.mark.exhaustive
async def test_tending_stops_at_its_cap_and_at_conflict_markers(hosted, publish, job, github):
    await publish()
    edit = {"output": {"subject": "Mend", "replies": [{"id": 1, "reply": "Done."}]}}
    person_commits(github, {"a.txt": FILES["a.txt"] + "theirs\n"}, "main")
    await job(
        "tend",
        {"phase": "edit", "turns": [edit]},
        APPROVE,
        check="true",
        expect="failed",
        more=HASTY.format("push"),
    )
    assert "conflict markers are left in: a.txt" in hosted.comments[-1]["body"]

    hosted.add_comment(1, "Add a file.", by="ann")
    write = {"calls": [{"WriteFile": {"file_path": "new", "content": "x"}}]}
    await job("tend", {"phase": "edit", "turns": [write, edit]}, APPROVE, check="true", max_rounds=1)
    hosted.add_comment(1, "And another.", by="ann")
    await job("tend", check="true", max_rounds=1)
    assert "limit of 1 rounds" in hosted.comments[-1]["body"]
    assert git(hosted.bare, "log", "--format=%s", f"main..{BRANCH}").splitlines() == ["Mend", "Fix"]
    assert "Nothing to do" in (await job("tend")).message


@pytest.mark.exhaustive
async def test_an_old_round_goes_on_top_of_all_that_came_since(
    hosted, publish, job, github, engine, tmp_path
):
    await publish()
    hosted.add_comment(1, "Add a file.", by="ann")
    resume = await interrupted(engine, tmp_path, "tend", answer("Old", ["new"]), APPROVE)
    await job("tend", answer("Next", ["next"]), APPROVE, check="true")
    person_commits(github, {"mine": "x\n"})
    hosted.add_comment(1, "And another.", by="ann")
    await job("tend", answer("Last", ["last"]), APPROVE, check="true")
    assert (await resume()).status == "succeeded"
    assert log_of(hosted) == ["Fix", "Next", "By a person", "Last", "Old"]


@pytest.mark.exhaustive
async def test_work_from_a_branch_replaces_no_commit_that_has_a_persons_under_it(
    hosted, publish, engine, github
):
    async def push(start, name):
        phases = [
            {"id": "a", "run": f"touch {name}"},
            {"id": "b", "publish": {"branch": {"name": BRANCH, "message": name}}},
        ]
        each = {"items": [1], "from": repr(start), "isolate": True, "merge": False, "phases": phases}
        assert (
            await engine.run(json.dumps({"phases": [{"id": "each", "for_each": each}]}))
        ).status == "succeeded"

    await publish()
    first, theirs = hosted.tip(BRANCH), person_commits(github, {"mine": "x\n"})
    git(engine.project.path, "fetch", "--quiet", hosted.bare, BRANCH)
    await push(theirs, "later")
    await push(first, "earlier")
    assert log_of(hosted) == ["Fix", "By a person", "later", "earlier"]


@pytest.mark.exhaustive
async def test_an_old_run_does_not_propose_what_was_declined_since(hosted, job, engine, tmp_path):
    hosted.label(hosted.add_issue("Typo", by="ann"), "ann")
    resume = await interrupted(engine, tmp_path, "fix-issues", *FIX)
    await job("fix-issues", *FIX, check="true")
    hosted.close(hosted.pulls[0])
    assert "#1 is declined by now" in (await resume()).message and len(hosted.pulls) == 1


@pytest.mark.exhaustive
async def test_a_push_outlasts_a_short_outage(hosted, publish, job, github):
    await publish()
    hosted.add_comment(1, "Add a file.", by="ann")
    outages = [(502, {}, b"")]
    github.before = lambda request: outages.pop() if outages and "receive-pack" in request.path else None
    await job("tend", answer("Added", ["new"]), APPROVE, check="true", more=HASTY.format("push"))
    assert not outages and log_of(hosted) == ["Fix", "Added"]


@pytest.mark.exhaustive
async def test_a_conflict_without_markers_is_merged_only_once_decided_and_reviewed(
    hosted, publish, job, github
):
    await publish()
    person_commits(github, {"a.txt": None}, "main")
    await job("tend", answer("I cannot tell.", unresolved=True), check="true")
    assert log_of(hosted) == ["Fix"] and "Nothing was changed." in hosted.comments[-1]["body"]

    hosted.add_comment(1, "Try the conflict again.", by="ann")
    objects = {
        "phase": "review",
        "turns": [{"output": {"summary": "A side is lost.", "findings": [FINDING]}}],
    }
    await job("tend", answer("Kept ours."), objects, check="true", expect="failed")
    assert log_of(hosted) == ["Fix"]

    hosted.add_comment(1, "For the conflict, keep the file.", by="ann")
    await job("tend", answer("Kept it."), APPROVE, check="true")
    assert git(hosted.bare, "rev-parse", f"{BRANCH}^2") == hosted.tip("main")


@pytest.mark.exhaustive
async def test_a_review_of_a_pull_request_is_posted_once_and_then_covers_what_is_new(hosted, job, github):
    person_commits(github, {"a.txt": FILES["a.txt"] + "new\n"}, "feature", start="main")
    hosted.add_pull("Feature", "feature", by="eve")
    finds = {"turns": [{"output": {"summary": "One fault.", "findings": [FINDING]}}]}
    assert (await job("review", finds, pr=1, post=True)).outputs["files"] == ["a.txt"]
    assert (await job("review", pr=1, post=True)).outputs["files"] == []
    assert (await job("review", finds, pr=1, fail_on="low", expect="failed")).error["kind"] == "fail"
    assert (len(hosted.reviews), len(hosted.inline), hosted.comments) == (1, 1, [])
    tip = person_commits(github, {"b.txt": "more\n"}, "feature")
    assert (await job("review", finds, pr=1, post=True)).outputs["files"] == ["b.txt"]
    assert [each["commit_id"] for each in hosted.reviews[1:]] == [tip]
    assert "pulls/create-review" in check_exchanges(github.exchanges)
    request, status, body = github.exchanges[-1]
    with pytest.raises(Exception, match="made_up"):
        check_exchanges([(request, status, body | {"made_up": 1})])


async def test_a_closed_pull_request_is_not_carried_on(hosted, publish, engine):
    await publish()
    carrying = json.loads(night()) | {"workspace": {"fetch": True}, "outputs": {"it": "{{ phases.a }}"}}
    carrying = json.dumps(carrying | {"phases": [{"id": "a", "carry": "night"}]})
    assert (await engine.run(carrying)).outputs["it"]["changed"] == ["a.txt"]
    hosted.close(hosted.pulls[0])
    result = (await engine.run(carrying)).outputs["it"]
    assert (result["changed"], result["declined"]) == ([], hosted.pulls[0]["html_url"])


async def test_comments_are_a_second_apart(hosted, engine, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    hosted.add_issue("Theirs", by="ann")
    monkeypatch.setattr("mewcode_steps.kinds.publish.github.COMMENT_SECONDS", 1000)
    monkeypatch.setattr(
        "mewcode_steps.kinds.publish.github.asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep})
    )
    say = "{id: say, publish: {comment: {number: 1, key: '{{ item }}', body: Hello}}}"
    await engine.run(f"phases: [{{id: a, for_each: {{items: [x, y], phases: [{say}]}}}}]")
    assert len(hosted.comments) == 2 and [each > 0 for each in waits] == [False, True]
