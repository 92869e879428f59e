import json
import re

import pytest

from support.cli import configure
from support.model_server import PROTOCOLS, Call, ModelServer, Say
from support.repos import commit, git, make_repo

BUG = {"file": "src/app.py", "line": 1, "severity": "high", "title": "Division by zero", "detail": "Raises."}
GUESS = BUG | {"severity": "critical", "title": "A wild guess"}


def says(phase, *findings, when=""):
    return {"phase": phase, "when": when, "turns": [{"output": {"summary": "Seen.", "findings": findings}}]}


FINDS_BUG = [says("logic", BUG), says("security", GUESS), says("confirm", BUG, when="wild guess"), says("*")]


@pytest.fixture(autouse=True)
def repository(project):
    make_repo(project.path, {"src/app.py": "x = 1\n"})


@pytest.fixture
def edited(project):
    project.write("src/app.py", "x = 1 / 0\n")


def test_only_confirmed_findings_are_reported(flow, edited):
    assert flow("review.yaml", FINDS_BUG).stdout == (
        "Seen.\n\nsrc/app.py:1: [high] Division by zero\n    Raises.\n\n1 finding: 1 high.\n"
    )


@pytest.mark.exhaustive
def test_a_finding_below_fail_on_passes(flow, edited):
    report = flow("review", FINDS_BUG, format="markdown", fail_on="critical").stdout
    assert "### High: Division by zero" in report


@pytest.mark.exhaustive
def test_fail_on_fails_the_run_and_still_prints_the_report(flow, edited):
    assert flow("review", FINDS_BUG, format="json", fail_on="high", expect=1).json == [BUG]
    sarif = flow("review", FINDS_BUG, format="sarif", fail_on="low", expect=1).json
    assert len(sarif["runs"][0]["results"]) == 1


@pytest.mark.exhaustive
def test_no_changes_cost_no_call_and_give_valid_reports(flow):
    assert flow("review", [], format="json", fail_on="low").json == []
    assert flow("review", [], format="sarif").json["runs"][0]["results"] == []


@pytest.mark.exhaustive
def test_dropping_every_candidate_approves_new_files_seen_from_a_subfolder(flow, project):
    project.write("new.py", "y = 2\n")
    replies = [says("style", GUESS, when="the rounding"), says("confirm", when="wild guess")]
    replies += [says(name, when="y = 2") for name in ("logic", "security", "performance", "maintainability")]
    done = flow("review", replies, "--json", cwd=project.path / "src", focus="the rounding", fail_on="low")
    assert done.json["outputs"] == {
        "findings": [],
        "summary": "Seen.",
        "approved": True,
        "files": ["new.py"],
        "left_out": [],
    }


@pytest.mark.exhaustive
def test_a_branch_is_compared_with_its_base(flow, project):
    git(project.path, "switch", "--quiet", "--create", "topic")
    first = commit(project.path, {"a.py": "a = 1\n"})
    commit(project.path, {"b.py": "b = 1\n"})
    replies = [says("reviewers")]
    outputs = flow("review", replies, "--json").json["outputs"]
    assert (outputs["files"], outputs["summary"]) == (["a.py", "b.py"], "Reviewed 2 changed files.")
    assert flow("review", replies, "--json", base=first).json["outputs"]["files"] == ["b.py"]


@pytest.mark.exhaustive
def test_an_unfinished_review_prints_no_report(flow, edited):
    assert flow("review", [says("logic", BUG), says("reviewers")], format="sarif", expect=1).stdout == ""
    assert flow("review", FINDS_BUG, "--budget", "tokens=100", expect=4).stdout == ""
    outputs = flow("review", [says("logic")], "--json", expect=1).json["outputs"]
    assert (outputs["approved"], outputs["findings"]) == (False, None)


@pytest.mark.exhaustive
def test_a_large_diff_is_split_with_nothing_lost(project):
    project.write("big.py", "".join(f"value_{number} = {number}\n" for number in range(2500)))
    clean = Say(json.dumps({"summary": "Fine.", "findings": []}))
    with ModelServer("chat", lambda request: clean, context_window=24_000) as server:
        configure(providers=[server.provider(max_output_tokens=2000)])
        project.run("flow", "run", "review")
    parts = [request.prompt for request in server.requests if "Your angle is logic" in request.prompt]
    assert len(parts) > 1 and not server.rejections
    assert sorted(map(int, re.findall(r"value_(\d+) =", "".join(parts)))) == list(range(2500))


@pytest.mark.exhaustive
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_review_over_each_wire_format(project, edited, protocol):
    def respond(request):
        if request.tool_results:
            return Say(json.dumps({"summary": "Seen.", "findings": [BUG]}))
        if command := re.search(r"`(git diff .*) PATH`", request.prompt):
            return Say(calls=[Call("Bash", {"command": f"{command[1]} src/app.py"})])
        return Say(calls=[Call("ReadFile", {"file_path": "src/app.py"})])

    with ModelServer(protocol, respond) as server:
        configure(providers=[server.provider()])
        result = project.run("flow", "run", "review", "--json").json
    assert (server.rejections, len(server.requests)) == ([], 12)
    assert "+x = 1 / 0" in str(server.requests[-1].tool_results)
    assert result["outputs"]["findings"] == [BUG]
    assert result["usage"]["output_tokens"] == server.usage.output_tokens
