import pytest

from mewcode.engine.fork import fork_run
from mewcode.engine.resume import Resume
from support.repos import git


def step(name, word=None, more=""):
    """Logs that it ran, and appends a word to the file `value`."""
    return f"""{{id: {name}, run: 'echo {name} >> "$LOG"; echo {word or name} >> value'{more}}}"""


def own_file(name, word="old", more=""):
    return f"""{{id: {name}, run: 'echo {name} >> "$LOG"; echo {word} >> {name}'{more}}}"""


def workflow(*phases):
    return f"phases: [{', '.join(phases)}]\n"


async def edit(engine, text, **options):
    """Returns the outcome and what ran."""
    engine.project.write("../log", "")
    engine.project.write("../workflow.yaml", text)
    outcome = await engine.resume(**{"edited": True} | options)
    return outcome, engine.project.lines("../log")


@pytest.mark.parametrize(
    ("phases", "ran", "value"),
    [
        ([step("a"), step("b", "B"), step("c")], "b c", "a B c"),
        ([step("a"), step("new"), step("b"), step("c")], "new b c", "a new b c"),
        ([step("a"), step("c")], "c", "a c"),
        ([step("a"), step("b")], "", "a b"),
        ([step("a"), step("b"), step("c"), step("d")], "d", "a b c d"),
        ([step("a"), step("b", more=", if: false"), step("c")], "c", "a c"),
        ([step("a", more=", description: Why, timeout: 1h, retry: 2"), step("b"), step("c")], "", "a b c"),
    ],
)
async def test_phases_rerun_from_the_first_change_on_rewound_files(engine, repo, phases, ran, value):
    await engine.run(workflow(step("a"), step("b"), step("c")))
    repo.write("other", "the user's later edit")
    outcome, log = await edit(engine, "# A comment.\n" + workflow(*phases))
    assert (outcome.status, log, repo.lines("value")[1:]) == ("succeeded", ran.split(), value.split())
    assert repo.read("other") == "the user's later edit"


async def test_without_the_flag_the_change_is_pointed_out_and_ignored(engine, repo):
    await engine.run(workflow("{id: a, run: 'test -e ../go'}", step("b")))
    repo.write("../go", "")
    outcome, _ = await edit(engine, workflow(step("b", "changed")), edited=False)
    assert repo.lines("value") == ["0", "b"] and "--edited adopts" in outcome.notices[-1].message


@pytest.mark.exhaustive
async def test_from_reruns_an_unchanged_phase_also_inside_a_loop(engine, repo):
    text = workflow(f"{{id: l, loop: {{max: 3, phases: [{step('a')}, {step('b')}]}}}}", step("c"))
    await engine.run(text)
    _, log = await edit(engine, text, edited=False, start_at="l/2/b")
    assert (log, repo.lines("value")[1:]) == (list("babc"), list("abababc"))


async def test_a_raised_limit_continues_where_the_old_one_stopped(engine, repo):
    text = workflow(f"{{id: l, loop: {{until: iteration == 3, max: 2, phases: [{step('a')}]}}}}")
    assert (await engine.run(text)).error["kind"] == "max"
    outcome, log = await edit(engine, text.replace("max: 2", "max: 5"))
    assert (outcome.status, log) == ("succeeded", ["a"])


async def test_a_raised_max_turns_and_budget_continue_the_conversation(engine, repo):
    text = "budget: {tokens: 50k}\n" + workflow("{id: a, agent: Go, max_turns: 1}")
    await engine.run(text, model=engine.script([{"calls": [{"ListDir": {}}]}, "Done."]))
    outcome, _ = await edit(engine, text.replace("max_turns: 1", "max_turns: 9").replace("50k", "90k"))
    history = await engine.history()
    assert outcome.last_text == "Done." and history.get("session", "").data["budget"] == {"tokens": 90_000}
    assert len([record for record in history.records if record.kind == "reserve"]) == 2


@pytest.mark.exhaustive
async def test_a_changed_default_prompt_file_or_child_counts_as_a_change(engine, repo):
    repo.write("../child.yaml", workflow(step("b"), step("c")))
    repo.write("../prompt.md", "Old.")
    uses_input = step("a", "$W", more=", env: {W: '{{ inputs.word }}'}")
    text = "inputs: {word: {default: one}}\n" + workflow(
        uses_input, "{id: sub, call: child}", "{id: think, plan: {file: prompt.md}}", step("d")
    )
    await engine.run(text, model=engine.script(["A plan."]))
    repo.write("../prompt.md", "New.")
    assert (await edit(engine, text))[1] == ["d"]
    repo.write("../child.yaml", workflow(step("b"), step("c", "C")))
    assert (await edit(engine, text))[1] == ["c", "d"]
    assert (await edit(engine, text.replace("one", "two")))[1] == list("abcd")
    assert repo.lines("value")[1:] == ["two", "b", "C", "d"]


@pytest.mark.exhaustive
@pytest.mark.parametrize(("isolate", "ran"), [("true", "b c"), ("false", "a b c")])
async def test_siblings_are_reused_if_read_only_or_isolated(engine, repo, isolate, ran):
    def text(word):
        branches = [
            own_file("a"),
            own_file("b", word),
            own_file("c", more=", needs: b"),
            "{id: r, plan: Think}",
        ]
        return workflow(f"{{id: p, parallel: {{isolate: {isolate}, phases: [{', '.join(branches)}]}}}}")

    before = await engine.run(text("old"), model=engine.script(["A plan."]))
    after, log = await edit(engine, text("new"))
    assert (after.status, sorted(log), after.usage) == ("succeeded", ran.split(), before.usage)
    assert [repo.lines(name) for name in "abc"] == [["old"], ["new"], ["old"]]


@pytest.mark.exhaustive
async def test_isolated_items_keep_their_phases_before_the_change(engine, repo):
    def text(word):
        body = """{id: a, run: 'echo a >> "$LOG"; echo a >> $X', env: {X: "{{ item }}"}}"""
        body += ", " + body.replace("id: a", "id: b").replace("echo a >> $X", f"echo {word} >> $X").replace(
            "echo a", "echo b"
        )
        return workflow(f"{{id: e, for_each: {{items: [x, y], isolate: true, phases: [{body}]}}}}")

    await engine.run(text("old"))
    _, log = await edit(engine, text("new"))
    assert (log, repo.lines("x"), repo.lines("y")) == (["b", "b"], ["a", "new"], ["a", "new"])


async def test_a_changed_check_brings_back_the_attempt_that_it_rejected(engine, repo):
    def text(verdict):
        check = f"{{id: check, set: {{good: {verdict}}}}}"
        return workflow(
            f"{{id: l, loop: {{max: 1, keep_if: phases.check.output.good, phases: [{step('a')}, {check}]}}}}"
        )

    await engine.run(text("false"))
    assert repo.lines("value") == ["0"]
    assert ((await edit(engine, text("true")))[1], repo.lines("value")) == ([], ["0", "a"])


async def test_a_fork_reuses_the_start_in_a_worktree_and_pays_only_for_the_rest(engine, repo):
    text = "inputs: {word: {default: old}}\n" + workflow(
        "{id: think, plan: Think}",
        step("a"),
        "{id: b, run: 'echo $W >> value; cat value', env: {W: '{{ inputs.word }}'}}",
    )
    original = await engine.run(text, model=engine.script(["A plan."]))
    how = Resume(start_at="b", inputs={"word": "new"}, moves=True)
    fork = await engine.session(lambda host: fork_run(original.run_id, how, host, engine.interrupt))
    assert (fork.last_text.split(), fork.usage.tokens) == (["0", "a", "new"], 0)
    assert (repo.lines("value"), repo.lines("../log")) == (["0", "a", "old"], ["a"])
    assert f"mewcode/{fork.run_id}" in git(repo.path, "branch")


async def test_a_fix_by_hand_is_not_taken_for_the_failed_phases_work(engine, repo):
    text = workflow("{id: check, run: grep fixed value}") + "outputs: {changed: '{{ phases.check.changed }}'}"
    await engine.run(text)
    repo.write("value", "fixed")
    assert (await engine.resume()).outputs == {"changed": []}
    outcome, _ = await edit(engine, text, start_at="check")
    assert (outcome.status, repo.lines("value")) == ("succeeded", ["fixed"])


async def test_a_rewind_takes_back_the_changes_of_every_attempt(engine, repo):
    flaky = "{id: b, run: 'test -e ../once || { touch ../once; false; }'}"
    text = workflow(f"{{id: l, retry: 1, loop: {{max: 1, phases: [{step('a')}, {flaky}]}}}}")
    await engine.run(text)
    assert repo.lines("value") == ["0", "a", "a"]
    await edit(engine, text, start_at="l")
    assert repo.lines("value") == ["0", "a"]


async def test_a_lowered_max_takes_iterations_back_and_an_unused_child_input_changes_nothing(engine, repo):
    child = workflow(f"{{id: l, loop: {{max: 3, phases: [{step('a')}]}}}}")
    repo.write("../child.yaml", child)
    text = workflow("{id: sub, call: child}")
    await engine.run(text)
    repo.write("../child.yaml", "inputs: {unused: {default: 1}}\n" + child.replace("max: 3", "max: 2"))
    assert ((await edit(engine, text))[1], repo.lines("value")) == ([], ["0", "a", "a"])


async def test_a_raised_timeout_reopens_a_parked_question(engine, repo):
    text = workflow("{id: q, ask: Go on, timeout: 1h}")
    before = (await engine.run(text)).waiting[0]["due"]
    after = (await edit(engine, text.replace("1h", "3h")))[0].waiting[0]["due"]
    assert after - before == pytest.approx(7200)
