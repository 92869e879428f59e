"""What works on a run's files works on a worker's copy of them."""

import json

import pytest

pytestmark = pytest.mark.cluster


def test_isolated_branches_survive_a_move_and_their_work_is_published_rewound_and_forked(site):
    site.git("push", "-q", "origin", "main:develop")
    site.project.write(
        "flow.yaml",
        """
        phases:
          - id: both
            parallel:
              isolate: true
              phases:
                - {id: left, run: 'echo "$WORKER" > left; git rev-parse develop'}
                - id: right
                  loop:
                    max: 1
                    until: phases.rest.ok
                    phases:
                      - {id: half, run: 'echo "$WORKER" > right'}
                      - {id: go, ask: "Go on?"}
                      - {id: rest, run: 'echo "$WORKER" >> right'}
          - {id: last, run: 'echo more >> left; cat left right'}
          - {id: out, publish: {branch: {name: result, message: Work}}}
        outputs: {seen: "{{ phases.last.stdout }}"}
        """,
    )
    site.push()
    first = site.start_worker("first")
    site.project.run("flow", "run", "flow.yaml", "--cluster", "--run-id", "job", expect=3)
    first.process.terminate()
    site.start_worker("second")
    seen = site.project.run("flow", "answer", "job", "yes").stdout
    assert seen.split() == ["first", "more", "first", "second"]
    assert site.git("--git-dir=../remote.git", "show", "result:right").split() == ["first", "second"]

    assert site.project.run("flow", "resume", "job", "--from", "last").stdout == seen
    assert site.project.run("flow", "fork", "job", "--from", "last").stdout == seen


def test_the_built_in_review_sees_uncommitted_work_from_inside_the_sandbox(site):
    site.settings["sandbox"] = "auto"
    site.start_worker("first")
    turns = [
        {"calls": [{"Bash": {"command": "git diff"}}]},
        {"output": {"summary": "Sound.", "findings": []}},
    ]
    site.project.write("replies.yaml", json.dumps(turns))
    site.push()
    site.project.write("README.md", "Not committed.\n")
    done = site.project.run(
        "flow", "run", "review", "--cluster", "--model", "script:replies.yaml", "--json"
    ).json
    results = site.history(done["run_id"]).under("reviewers/logic", "result")
    [result] = [each for each in results if each.key.endswith("/tool/0")]
    assert "+Not committed." in str(result.data)
