import pytest

ECHO = """{id: step, run: 'echo "$N"', env: {N: "{{ iteration }}"}}"""
TALK = """{id: talk, agent: "Round {{ iteration }}", max_turns: 1}"""


async def loop(engine, options, body=ECHO, *, outer="", **run):
    outcome = await engine.run(
        f"""
        phases:
          - id: repeat
            {outer}
            loop: {{{options}{", " * bool(options)}phases: [{body}]}}
          - {{id: after, run: touch after}}
        outputs: {{loop: "{{{{ phases.repeat }}}}"}}
        """,
        **run,
    )
    return outcome, outcome.outputs["loop"]


@pytest.mark.parametrize(
    ("options", "status", "iterations", "reason"),
    [
        ("until: phases.step.text == '3'", "succeeded", 3, "until"),
        ("until: '{{ iteration == 2 }}', max: 2", "succeeded", 2, "until"),
        ("until: false, max: 2", "failed", 2, "max"),
        ("until: false", "failed", 25, "max"),
        ("max: 4", "succeeded", 4, "max"),
        ("until: iteration == 27, max: unlimited", "succeeded", 27, "until"),
        ("stall: 2, progress: iteration == 2", "succeeded", 4, "stall"),
        ("until: false, stall: 1, progress: false", "failed", 1, "stall"),
    ],
)
async def test_how_a_loop_ends(engine, options, status, iterations, reason):
    outcome, result = await loop(engine, options)
    assert (outcome.status, result["iterations"], result["reason"]) == (status, iterations, reason)
    assert [each["step"]["text"] for each in result["results"]] == [str(n + 1) for n in range(iterations)]


async def test_names_inside_and_after_a_loop(engine):
    outcome = await engine.run("""
        phases:
          - id: repeat
            loop:
              max: 3
              phases:
                - {id: once, if: iteration == 1, set: {n: 1}}
                - id: step
                  set:
                    n: "{{ iteration }}"
                    seen: ["{{ previous.step.output.n }}", "{{ history | length }}", "{{ phases.once.ok }}"]
        outputs:
          seen: "{{ phases.repeat.results | map(attribute='step.output.seen') }}"
          last: "{{ phases.step.output.n }}"
    """)
    assert outcome.outputs == {"seen": [[None, 0, True], [1, 1, False], [2, 2, False]], "last": 3}


@pytest.mark.parametrize(("body", "iterations"), [(TALK, 4), ("{id: work, execute: Improve it.}", 3)])
async def test_an_agent_that_gets_nowhere_stalls(engine, body, iterations):
    _, result = await loop(engine, "", body, model=engine.script(["The same again."]))
    assert (result["reason"], result["iterations"]) == ("stall", iterations)


@pytest.mark.parametrize("own", [False, True])
async def test_until_budget_absorbs_the_refusal_and_later_phases_run(engine, own):
    outcome, result = await loop(
        engine,
        "until: budget, stall: 0",
        TALK,
        outer="budget: {tokens: 50k}" * own,
        budget="tokens=1M" if own else "tokens=50k",
        model=engine.script(["Done."]),
    )
    assert (outcome.status, result["reason"]) == ("succeeded", "budget")
    assert result["iterations"] > 25 and outcome.usage.tokens <= 50_000
    assert (engine.project.path / "after").exists()


async def test_until_budget_without_one_whole_iteration_is_no_success(engine):
    outcome, _ = await loop(
        engine, "until: budget", TALK, budget="tokens=100", model=engine.script(["Done."])
    )
    assert (outcome.status, outcome.exit_code, outcome.usage.tokens) == ("out_of_budget", 4, 0)


@pytest.mark.exhaustive
async def test_until_budget_on_time_cuts_the_iteration_and_goes_on(engine):
    body = """{id: step, run: 'if [ -e once ]; then sleep 60; fi; touch once'}"""
    outcome, result = await loop(engine, "until: budget", body, budget="time=2s")
    assert (outcome.status, result["reason"], result["iterations"]) == ("succeeded", "budget", 1)
    assert (engine.project.path / "after").exists()


async def test_until_budget_that_spends_nothing_still_ends(engine):
    _, result = await loop(engine, "until: budget", "{id: step, set: {a: 1}}", budget="usd=1")
    assert (result["reason"], result["iterations"]) == ("max", 25)


async def test_a_condition_that_the_budget_outlasts_is_out_of_budget(engine):
    outcome, result = await loop(
        engine, "until: false, stall: 0", TALK, budget="tokens=12k", model=engine.script(["Done."])
    )
    assert (outcome.status, result["reason"], result["ok"]) == ("out_of_budget", "budget", False)


@pytest.mark.exhaustive
async def test_a_second_until_budget_loop_gets_no_overtime(engine):
    outcome = await engine.run("""
        budget: {time: 1s}
        phases:
          - {id: one, loop: {until: budget, phases: [{id: a, wait: 50ms}]}}
          - {id: two, loop: {until: budget, phases: [{id: b, wait: 50ms}]}}
    """)
    assert (outcome.status, outcome.error["phase"]) == ("out_of_budget", "two/1")
