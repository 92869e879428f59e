"""The words that a backlog needs: `skip`, `merge`, `from`, `budget_each`, `model` on `call`, and `extends`."""

import pytest

from mewcode.base.errors import InvalidFile
from mewcode.spec.loader import load_named
from support.repos import commit, git, make_repo


async def test_skip_ends_one_item_or_iteration(engine):
    outcome = await engine.run(
        """
        phases:
          - id: each
            for_each:
              items: [1, 2, 3]
              phases:
                - {id: both, parallel: [{id: even, if: item == 2, skip: "{{ item }} is even"}]}
                - {id: kept_on, set: {n: "{{ item }}"}}
          - id: rounds
            loop:
              until: phases.last.ok and iteration > 1
              phases: [{id: second, if: iteration == 2, skip: null}, {id: last, set: {}}]
        outputs:
          items: "{{ phases.each.results | map(attribute='kept_on.output.n') }}"
          why: "{{ phases.each.results | map(attribute='skipped') }}"
          rounds: "{{ phases.rounds.results | map(attribute='skipped') }}"
        """
    )
    assert outcome.outputs == {
        "items": [1, None, 3],
        "why": [None, "2 is even", None],
        "rounds": [None, "No reason was given.", None],
    }


@pytest.mark.parametrize(
    ("phase", "words"),
    [
        ("skip: why", "not inside a loop"),
        ("for_each: {items: [], merge: false, phases: [{id: b, set: {}}]}", "needs `isolate: true`"),
        (
            "for_each: {items: [], isolate: true, from: item, phases: [{id: b, set: {}}]}",
            "and `merge: false`",
        ),
        ("for_each: {items: [], max_failures: lots, phases: [{id: b, set: {}}]}", "or 'unlimited'"),
    ],
)
async def test_mistakes(engine, phase, words):
    with pytest.raises(InvalidFile, match=words):
        await engine.run(f"phases: [{{id: a, {phase}}}]")


@pytest.mark.parametrize(("start", "first"), [("", "mine"), ("from: \"'HEAD~'\"", "old")])
async def test_items_that_are_not_merged_publish_on_their_own(engine, project, start, first):
    make_repo(project.path, {"CHANGES": "old\n"})
    commit(project.path, {"CHANGES": "mine\n"})
    outcome = await engine.run(
        f"""
        phases:
          - id: each
            for_each:
              items: [a, b]
              isolate: true
              merge: false
              {start}
              phases:
                - {{id: edit, run: echo $NAME >> CHANGES, env: {{NAME: "{{{{ item }}}}"}}}}
                - {{id: out, publish: {{branch: {{name: "for-{{{{ item }}}}"}}}}}}
        """
    )
    assert outcome.status == "succeeded" and project.read("CHANGES") == "mine\n"
    assert [git(project.path, "show", f"for-{name}:CHANGES").split() for name in "ab"] == [
        [first, "a"],
        [first, "b"],
    ]


async def test_each_item_has_its_own_budget_and_any_number_may_fail(engine):
    outcome = await engine.run(
        """
        phases:
          - id: each
            for_each:
              items: [90000, 90000, 1]
              budget_each: {tokens: 40k}
              max_failures: unlimited
              phases: [{id: a, agent: "{{ 'word ' * item }}"}]
        outputs: {failed: "{{ phases.each.failed | map(attribute='error.kind') }}"}
        """,
        model=engine.script(["Done."]),
    )
    assert (outcome.status, outcome.outputs) == ("succeeded", {"failed": ["budget", "budget"]})


@pytest.mark.exhaustive
def test_the_morning_brings_every_question_and_one_answer_does_for_all(project):
    make_repo(project.path, {"a": "a"})
    project.write(
        "../plans.yaml",
        """
        phases:
          - id: each
            for_each: {items: [x, y, z], isolate: true, phases: [{id: go, ask: "{{ item }}?", choices: [yes, no]}]}
        outputs: {said: "{{ phases.each.results | map(attribute='go.text') }}"}
        """,
    )
    waiting = project.run("flow", "run", "../plans.yaml", "--json", expect=3).json["waiting"]
    assert [each["text"] for each in waiting] == ["x?", "y?", "z?"]
    assert "answer --all" in project.run("flow", "answer", "yes", expect=2).stderr
    assert project.run("flow", "answer", "--all", "yes", "--json").json["outputs"] == {"said": ["yes"] * 3}


async def test_a_call_chooses_the_model_unless_the_run_does(engine, project):
    project.write("../child.yaml", "phases: [{id: a, agent: Go, model: nowhere}]")
    own = project.write("../own.yaml", "[From the call.]")
    calling = f"phases: [{{id: c, call: child, model: 'script:{own}'}}]"
    assert (await engine.run(calling)).last_text == "From the call."
    assert (await engine.run(calling, model=engine.script(["From the flag."]))).last_text == "From the flag."


async def test_extends_overrides_by_id_and_resumes_without_its_parent(engine, project):
    project.write("../base/prompt.md", "Say {{ inputs.word }}")
    parent = project.write(
        "../base/parent.yaml",
        """
        inputs: {word: {default: one, description: What to say}}
        phases:
          - {id: gate, ask: Ready?}
          - id: rounds
            loop: {max: 5, stall: 0, phases: [{id: say, if: false, agent: {file: prompt.md}}]}
        outputs: {rounds: "{{ phases.rounds.iterations }}", said: "{{ phases.say.text }}"}
        """,
    )
    child = """
        extends: base/parent.yaml
        inputs: {word: {default: two}}
        phases: {rounds: {loop: {max: 2}}, say: {if: null}}
    """
    await engine.run(child, model=engine.script({"replies": [{"when": "Say two", "turns": ["Two."]}]}))
    parent.unlink()
    assert (await engine.answer("yes")).outputs == {"rounds": 2, "said": "Two."}


def test_a_workflow_extends_the_built_in_of_its_own_name(project, monkeypatch):
    monkeypatch.setenv("MEWCODE_TRUST", "1")
    file = project.write(
        ".mewcode/workflows/sync-docs.yaml", "extends: sync-docs\nphases: {night: {model: opus}}"
    )
    definition = load_named("sync-docs", project.path)
    assert definition.path == file and definition.phases["night"].model == ["opus"]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("extends: reveiw", 1, "Did you mean 'review'"),
        ("extends: review\nphases:\n  logic: {}\n  secuirty: {}", 4, "Did you mean 'security'"),
        ("extends: review\nphases:\n  style:\n    effort: low\n    modle: opus", 5, "Did you mean 'model'"),
        ("extends: review\nphases:\n  - id: logic", 2, "maps a phase's id"),
    ],
)
async def test_an_error_in_an_override_names_its_line(engine, text, line, words):
    with pytest.raises(InvalidFile, match=words) as caught:
        await engine.run(text)
    assert caught.value.problems[0].line == line
