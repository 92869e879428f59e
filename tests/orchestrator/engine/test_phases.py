import json

import pytest

from mewcode.base.errors import UsageError
from support.repos import git, make_repo


async def test_results_flow_from_phase_to_outputs(engine):
    outcome = await engine.run(
        """
        inputs: {count: {type: integer}}
        phases:
          - {id: data, run: "echo '{\\"items\\": [1, 2]}'", output: true}
          - {id: never, if: inputs.count > 5, run: touch never}
          - id: values
            set: {total: "{{ phases.data.output.items | sum + inputs.count }}", note: "got {{ phases.data.output }}"}
        outputs:
          values: "{{ phases.values.output }}"
          skipped: ["{{ phases.never.status }}", "{{ phases.never.text }}", "{{ phases.never.ok }}"]
        """,
        {"count": "4"},
    )
    assert outcome.outputs == {
        "values": {"total": 7, "note": 'got {"items": [1, 2]}'},
        "skipped": ["skipped", None, False],
    }
    assert not (engine.project.path / "never").exists()


async def test_a_failure_ends_the_run_unless_it_is_allowed(engine):
    outcome = await engine.run("""
        phases:
          - {id: soft, run: "echo partial; exit 3", allow_failure: true}
          - {id: hard, run: "echo why >&2; false | cat; touch after"}
          - {id: later, run: touch after}
        outputs: {soft: ["{{ phases.soft.ok }}", "{{ phases.soft.exit_code }}", "{{ phases.soft.text }}"]}
    """)
    assert (outcome.status, outcome.exit_code) == ("failed", 1)
    assert outcome.error == {"kind": "command", "message": "The command exited with 1.\nwhy", "phase": "hard"}
    assert outcome.outputs == {"soft": [False, 3, "partial"]}
    assert not (engine.project.path / "after").exists()


async def test_values_reach_a_script_byte_for_byte(engine, monkeypatch):
    monkeypatch.setenv("OTHER", "expanded")
    text = 'it\'s `touch x` $(touch x) $HOME\n"q": {{ 1 + 1 }} 猫\n'
    outcome = await engine.run(
        """
        inputs: {text: {}, list: {type: list}, reference: {}}
        phases:
          - id: write
            run: printf %s "$TEXT" > env; cat > stdin; echo "$LIST $REFERENCE {{.Name}}" > rest
            env: {TEXT: "{{ inputs.text }}", LIST: "{{ inputs.list }}", REFERENCE: "{{ inputs.reference }}"}
            stdin: "{{ inputs.text }}"
        """,
        {"text": text, "list": '["a", 1]', "reference": "${OTHER}"},
    )
    assert outcome.status == "succeeded"
    assert engine.project.read("env") == engine.project.read("stdin") == text
    assert engine.project.read("rest") == '["a", 1] ${OTHER} {{.Name}}\n'
    assert not (engine.project.path / "x").exists()


async def test_large_output_goes_by_stdin_and_is_refused_by_env(engine):
    outcome = await engine.run("""
        phases:
          - {id: big, run: "head -c 5000000 /dev/zero | tr '\\\\0' x"}
          - {id: unaffected, run: "true"}
          - {id: count, run: wc -c, stdin: "{{ phases.big.stdout }}"}
          - {id: too_big, run: "true", env: {BIG: "{{ phases.big.stdout }}"}}
        outputs: {count: "{{ phases.count.text }}"}
    """)
    assert outcome.outputs == {"count": "5000000"}
    assert "BIG" in outcome.error["message"] and "stdin" in outcome.error["message"]


async def test_script_options(engine):
    engine.project.write("sub/file", "")
    long_script = "true\n            " * 30_000
    outcome = await engine.run(f"""
        phases:
          - {{id: where, run: 'basename "$PWD"; ls "$MEWCODE_WORKFLOW_DIR/workflow.yaml" | wc -l', cwd: sub}}
          - id: long
            run: |
              {long_script.replace("true", "  true").strip()}
              echo done
          - {{id: typed, run: "echo 3", output: {{type: string}}, allow_failure: true}}
        outputs:
          all: ["{{{{ phases.where.text.split() }}}}", "{{{{ phases.long.text }}}}", "{{{{ phases.typed.error.kind }}}}"]
    """)
    assert outcome.outputs == {"all": [["sub", "1"], "done", "output"]}


async def test_credentials_reach_only_the_phase_that_names_them_and_never_the_journal(engine, monkeypatch):
    key = "sk-ant-test-0123456789abcdef"
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    outcome = await engine.run("""
        phases:
          - {id: plain, run: 'echo "${ANTHROPIC_API_KEY:-unset}"'}
          - {id: named, run: 'echo "$KEY" | tee seen', env: {KEY: "${ANTHROPIC_API_KEY}"}}
        outputs: {plain: "{{ phases.plain.text }}", named: "{{ phases.named.text }}"}
    """)
    assert outcome.outputs == {"plain": "unset", "named": "[REDACTED:ANTHROPIC_API_KEY]"}
    assert engine.project.lines("seen") == [key]
    assert key not in json.dumps((await engine.history()).records)


async def test_a_missing_variable_is_found_before_anything_runs(engine):
    with pytest.raises(UsageError, match="export NOT_SET_ANYWHERE"):
        await engine.run("""
            phases:
              - {id: first, run: touch ran}
              - {id: second, run: "true", env: {X: "${NOT_SET_ANYWHERE}"}}
        """)
    assert not (engine.project.path / "ran").exists()


@pytest.mark.parametrize(("retries", "status", "runs"), [(1, "failed", 2), (5, "succeeded", 3)])
async def test_retry(engine, retries, status, runs):
    outcome = await engine.run(f"""
        phases:
          - {{id: flaky, run: 'echo x >> marker; [ $(wc -l < marker) -ge 3 ]', retry: {{max: {retries}, delay: 10ms}}}}
    """)
    assert (outcome.status, len(engine.project.lines("marker"))) == (status, runs)


@pytest.mark.exhaustive
async def test_each_attempt_gets_its_own_timeout(engine):
    outcome = await engine.run("""
        phases:
          - {id: slow, run: "echo x >> marker; sleep 60", timeout: 0.5s, retry: 1}
    """)
    assert (outcome.error["kind"], engine.project.lines("marker")) == ("timeout", ["x", "x"])


@pytest.mark.parametrize(
    ("kind", "status", "message"), [("stop", "succeeded", None), ("fail", "failed", "At 2.")]
)
async def test_stop_and_fail_pass_through_retry_and_allow_failure(engine, kind, status, message):
    outcome = await engine.run(f"""
        phases:
          - id: outer
            retry: 2
            allow_failure: true
            loop:
              phases:
                - {{id: mark, run: "echo x >> marker; wc -l < marker"}}
                - {{id: end, if: iteration == 2, {kind}: "At {{{{ iteration }}}}."}}
          - {{id: later, run: "echo later >> marker"}}
        finally:
          - {{id: last, run: 'echo "$STATUS" >> marker', env: {{STATUS: "{{{{ run.status }}}}"}}}}
        outputs: {{mark: "{{{{ phases.mark.text }}}}", later: "{{{{ phases.later.status }}}}"}}
    """)
    assert (outcome.status, outcome.error and outcome.error["message"]) == (status, message)
    assert engine.project.lines("marker") == ["x", "x", status]
    assert outcome.outputs == {"mark": "2", "later": "skipped"}


async def test_every_finally_phase_runs_and_a_failing_one_fails_the_run(engine):
    outcome = await engine.run("""
        phases: [{id: work, run: "true"}]
        finally:
          - {id: broken, run: "false"}
          - {id: still, run: touch cleaned}
    """)
    assert (outcome.status, outcome.error["phase"]) == ("failed", "@finally/broken")
    assert (engine.project.path / "cleaned").exists()


async def test_an_output_that_cannot_be_evaluated_fails_the_run(engine):
    outcome = await engine.run("""
        phases: [{id: data, run: "echo '{\\"count\\": 1}'", output: true}]
        outputs: {good: "{{ phases.data.output.count }}", bad: "{{ phases.data.output.cuont }}"}
    """)
    assert (outcome.status, outcome.outputs) == ("failed", {"good": 1, "bad": None})
    assert "Did you mean 'count'?" in outcome.error["message"]


async def test_a_rendered_option_is_checked(engine):
    outcome = await engine.run(
        "inputs: {limit: {}}\nphases: [{id: a, run: touch ran, timeout: '{{ inputs.limit }}'}]",
        {"limit": "soon"},
    )
    assert "'soon' is not a duration" in outcome.error["message"]
    assert not (engine.project.path / "ran").exists()


async def test_changed_comes_from_snapshots_and_leaves_git_alone(engine):
    repo = make_repo(engine.project.path, {"sub/a": "1", "b": "1", ".gitignore": "*.log\n"})
    (repo / "b").write_text("the user's edit")
    outcome = await engine.run(
        """
        phases:
          - {id: one, run: "echo 2 > a; touch x.log"}
          - {id: two, run: touch ../new}
        outputs: {all: ["{{ phases.one.changed }}", "{{ phases.two.changed }}", "{{ run.changed }}", "{{ run.branch }}"]}
        """,
        directory="sub",
    )
    assert outcome.outputs == {"all": [["sub/a"], ["new"], ["new", "sub/a"], "main"]}
    assert git(repo, "diff", "--cached") == ""


async def test_outside_git_changed_and_review_go_by_the_file_tools(engine):
    model = engine.script("""
        replies:
          - {phase: work, turns: [{calls: [{WriteFile: {file_path: a.py, content: "x = 1"}}]}, done]}
          - {phase: check, when: "+x = 1", turns: [{output: {summary: fine, findings: []}}]}
    """)
    outcome = await engine.run(
        """
        phases:
          - {id: early, review: Anything?}
          - {id: work, execute: Write it.}
          - {id: check, review: Is it good?}
        outputs:
          all: ["{{ phases.early.output.approved }}", "{{ run.changed }}", "{{ phases.check.output.approved }}"]
        """,
        model=model,
    )
    assert outcome.outputs == {"all": [False, ["a.py"], True]}


async def test_a_phase_that_the_inputs_switch_off_needs_no_key(engine):
    workflow = "inputs: {think: {default: false}}\nphases: [{id: a, if: inputs.think, agent: Hi}]"
    assert (await engine.run(workflow)).status == "succeeded"
    with pytest.raises(UsageError, match="ANTHROPIC_API_KEY"):
        await engine.run(workflow, {"think": True})
