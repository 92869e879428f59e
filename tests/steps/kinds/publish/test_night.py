"""Two nights through the scheduler, as a user sets them up."""

import json

import psutil
import pytest

from mewcode.base import paths
from support.cli import finish
from support.github import TOKEN
from support.github_project import BRANCH
from support.repos import git

WORKFLOW = """
workspace: worktree
phases:
  - {id: edit, run: 'echo "$MEWCODE_RUN_ID" | tee b.txt >> "$RUNS"'}
  - {id: out, publish: {pull_request: {title: Fix}}}
"""


@pytest.mark.exhaustive
def test_a_tick_finishes_a_killed_night_and_the_next_one_updates_it(
    hosted, project, github, tmp_path, monkeypatch
):
    monkeypatch.delenv("GITHUB_TOKEN")
    monkeypatch.setenv("RUNS", str(tmp_path / "runs"))
    keys = paths.home() / "schedules.env"
    keys.write_text(f"GITHUB_TOKEN={TOKEN}\n")
    keys.chmod(0o600)
    schedule = {
        "workflow": str(project.write("../job.yaml", WORKFLOW)),
        "cron": "0 2 29 2 *",
        "timezone": "UTC",
    }
    project.run("schedule", "add", project.write("../night.yaml", json.dumps(schedule)))

    def kill(request):
        if request.line != "POST /pulls":
            return None
        command = psutil.Process(first.pid)
        for process in (*command.children(recursive=True), command):
            process.kill()
        return "drop"

    github.after = kill
    first = project.start("schedule", "run", "night", "--slot", "2020-02-29T02:00")
    assert finish(first, None).code == -9
    github.after = lambda request: None
    project.run("schedule", "tick")
    [pull] = hosted.pulls
    assert pull["html_url"] in project.run("schedule", "digest").stdout
    project.run("schedule", "run", "night", "--slot", "2024-02-29T02:00")
    runs = project.lines("../runs")
    assert len(runs) == 2 and hosted.pulls == [pull]
    assert git(hosted.bare, "show", f"{BRANCH}:b.txt") == runs[1]
    assert [request.line for request in github.requests].count("POST /pulls") == 1
