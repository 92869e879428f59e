import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mewcode.base.errors import InvalidFile

A = "phases:\n  - id: a\n"
RUN = A + "    run: x\n"
VALID = """\
inputs:
  n: {type: integer, default: 2, choices: [1, 2]}
x-env: &env {A: "{{ inputs.n }}"}
defaults: {max_turns: 5, permissions: {deny: ["ReadFile(.env)"]}}
budget: {usd: 1, tokens: 4M, time: 5m}
phases:
  - id: a
    run: echo 1
    env: {<<: *env, B: b}
    retry: {max: 2, delay: 1s}
    output: {type: object, properties: {x: {type: array, items: {type: string}}}, required: [x]}
  - id: b
    loop:
      until: phases.c.output.approved
      max: 3
      phases:
        - {id: c, review: "{{ previous.c.text }}", diff: {base: main}}
  - id: d
    parallel:
      - {id: e, set: {v: 1}}
      - {id: f, needs: [e], agent: go, tools: [Grep], permissions: {mode: plan}, conversation: c}
  - id: g
    for_each: {items: phases.a.output.x, as: x, phases: [{id: h, stop: "{{ x }}"}]}
finally:
  - {id: i, if: not phases.a.ok, fail: no}
outputs: {v: "{{ phases.e.output.v }}"}
"""


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("phase:\n  - {id: a, run: x}", 1, "Did you mean 'phases'?"),
        ("input: {n: {}}\n" + A + "    agent: '{{ inputs.n }}'", 1, "Did you mean 'inputs'?"),
        ("budgt: {usd: 1}\n" + A + "    loop: {until: budget, phases: [{id: b, run: x}]}", 1, "'budget'?"),
        ("budget:\n" + A + "    loop: {until: budget, phases: [{id: b, run: x}]}", 4, "needs a budget"),
        ("budget: {usd: 1}\nbudget: {usd: 2}\n" + RUN, 2, "lines 1 and 2"),
        (RUN + "  - {id: a, run: y}", 4, "lines 2 and 4"),
        (A + "    rn: x", 3, "Did you mean 'run'?"),
        (A + "    for_each: {item: [1], phases: [{id: b, agent: '{{ item }}'}]}", 3, "'items'?"),
        (RUN + "    output: {type: objct}\n  - {id: b, stop: '{{ phases.a.output.x }}'}", 4, "'object'?"),
        (RUN + "    output: {properties: {a: string}}", 4, "{type: string}"),
        (RUN + "    output: {$schema: [1]}", 4, "'$schema'"),
        ("phases:\n  - {id: my-id, run: x}\n  - {id: b, stop: '{{ phases.my-id.ok }}'}", 2, "Try 'my_id'"),
        (A + "    agent: @alice look", 3, 'agent: "@alice look"'),
        (A + "    agent: *.py", 3, 'agent: "*.py"'),
        (A + "    agent: {{ run.id }}", 3, 'agent: "{{ run.id }}"'),
        (A + "    agent: Note: this", 3, 'agent: "Note: this"'),
        (A + "    run: [ -f x ] && echo y", 3, "needs quotes"),
        (RUN + "    env: {A: {{ run.id }}, B: ${HOME}}", 4, '{A: "{{ run.id }}", B: "${HOME}"}'),
        (A + "    agent: x\n    permissions:\n\t  mode: plan", 5, "tab"),
        (A + "    agent: |\n      One\n      {{ run.idd }}\n", 5, "Did you mean 'id'?"),
        (A + "    agent: CI uses ${{ github.sha }}", 3, "{% raw %}"),
        (A + "    agent: '{{ run.id | uper }}'", 3, "Did you mean 'upper'?"),
        (A + "    agent: \"{% include 'x' %}\"", 3, "{file: PATH}"),
        (A + "    agent: {file: absent.md}", 3, "relative to the workflow"),
        (A + "    run: echo {{ inputs.x }}", 3, 'env: {VALUE: "{{ inputs.x }}"}'),
        (RUN + "    if: a && b", 4, "and, or and not"),
        (RUN + "    if: no", 4, "true or false"),
        (RUN + "    if: phases.b.ok\n  - {id: b, run: x}", 4, "must come earlier"),
        (RUN + "    budget: {tokens: 1e308k}", 4, "not a token count"),
        pytest.param(RUN + "    if: 1" + "0" * 5000, 4, "too long", id="long number"),
        ((A + "    agent: café").encode("cp1252"), 3, "Save it as UTF-8"),
        ("x-a: &shared {A: b}\n" + RUN + "    env: *shard", 5, "Did you mean 'shared'?"),
        ("name:\u00a0a\n" + RUN, 2, "U+00A0"),
        (RUN + "    retry: {delay: }", 4, "'delay' is empty"),
        ("", 1, "mewcode flow new"),
    ],
)
def test_one_mistake_makes_one_error_with_its_line_and_remedy(problems, text, line, said):
    (problem,) = problems(text)
    assert (problem.file, problem.line) == ("flow.yaml", line)
    assert said in str(problem)
    assert problem.text or not text


def test_syntax_structure_and_names_are_reported_together(project):
    project.write(
        "f.yaml", A + "    run: touch ran\n    timout: 5s\n  - id: b\n    agent: @x {{ phases.aa.ok }}"
    )
    shown = project.run("flow", "run", "f.yaml", expect=2).stderr
    assert re.findall(r"f\.yaml:(\d+):", shown) == ["4", "6", "6"]
    assert "4 | timout: 5s" in shown
    assert not (project.path / "ran").exists()


ALIASES = "x-0: &a0 [x]\n" + "".join(f"x-{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("#" * 2**20 + "\n", "1 MiB"),
        ("x: " + "[" * 100_000, "64 levels"),
        (ALIASES, "100,000 values"),
        (RUN + "x-a: &a [*a]", "alias"),
        (RUN + "    if: " + "(" * 5000 + "1" + ")" * 5000, "nested too deeply"),
    ],
    ids=["size", "nesting", "aliases", "cycle", "expression"],
)
def test_limits(problems, text, said):
    assert re.search(said, problems(text)[0].message)


def test_the_file_that_is_mutated_is_valid(load):
    assert len(load(VALID).phases) == 9


PIECES = re.findall(r"\{[^{}]*\}|\[[^\[\]]*\]|\w+|\W", VALID)
WORDS = re.findall(r"\w+|\W", VALID)
JUNK = [
    "",
    "null",
    "[]",
    "{}",
    "[[1]]",
    "{a: 1}",
    "-1",
    "1.5",
    "true",
    "'{{ x }}'",
    "{{",
    "\t",
    "\n",
    "*",
    "é",
]


@pytest.mark.exhaustive
@settings(max_examples=300)
@given(st.sampled_from([PIECES, WORDS]), st.randoms(use_true_random=False))
def test_a_mutated_file_loads_or_is_refused_with_lines(load, pieces, random):
    pieces = list(pieces)
    values = [index for index, piece in enumerate(pieces) if len(piece) > 1]
    for _ in range(random.randint(1, 3)):
        pieces[random.choice(values)] = random.choice(random.choice([JUNK, pieces]))
    try:
        found = load("".join(pieces)).warnings
    except InvalidFile as error:
        found = error.problems
        assert found
    assert all(problem.line and problem.message for problem in found)
