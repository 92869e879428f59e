import pytest

from mewcode.base.errors import UsageError
from mewcode.spec.lookup import find_workflow
from support.cli import configure
from support.engine import Engine
from support.model_server import HttpError, ModelServer, Say
from support.repos import make_repo

INPUTS = {"goal": "Raise the value.", "check": "test ! -e broken", "score": "echo measuring; cat value"}


def tries(number, *turns, when="", **files):
    calls = [{"ReadFile": {"file_path": "value"}}]
    calls += [{"WriteFile": {"file_path": name, "content": f"{text}\n"}} for name, text in files.items()]
    turns = turns or [f"Idea {number}."]
    return {"phase": f"search/{number}/attempt", "when": when, "turns": [{"calls": calls}, *turns]}


@pytest.fixture
def engine(project):
    make_repo(project.path, {"value": "10\n", ".gitignore": "*.log\n"})
    return Engine(project)


@pytest.fixture
def improve(engine, project):
    async def run(*replies, budget=None, **inputs):
        model = engine.script({"replies": replies or [{"phase": "no_such_phase", "turns": ["unused"]}]})
        text = find_workflow("improve", project.path).read_text()
        return await engine.run(text, INPUTS | inputs, budget=budget, model=model)

    return run


@pytest.mark.exhaustive
async def test_only_changes_that_pass_and_beat_the_best_are_kept(improve, project):
    done = await improve(
        tries(1, value=20),
        tries(2, value=15, junk="x", when="The best so far is 20,"),
        tries(
            3, value=99, broken="x", when="1. Kept, score 20: Idea 1.\n2. Undone, 15 is no better: Idea 2."
        ),
        tries(4, value="many", when="3. Undone, the check failed"),
        tries(5, value="20.0", when="4. Undone, the score command gave no number"),
        tries(6, value=20.5),
        max_attempts=6,
    )
    assert done.status == "succeeded", done.error
    assert done.outputs == {
        "improved": True,
        "baseline": 10,
        "best": 20.5,
        "attempts": 6,
        "kept": ["1. Kept, score 20: Idea 1.", "6. Kept, score 20.5: Idea 6."],
        "reason": "max",
        "changed": ["value"],
    }
    assert done.printed.startswith("The score went from 10 to 20.5. Kept 2 of 6 attempt(s).\n\n1. Kept")
    assert project.read("value") == "20.5\n"


@pytest.mark.exhaustive
async def test_lower_scores_with_a_least_gain_down_to_zero(improve, project):
    replies = [
        tries(1, value=0.3),
        tries(2, value=0.25),
        tries(3, value=0.2),
        tries(4, value=0),
        tries(5, value=5),
    ]
    done = await improve(*replies, direction="lower", min_gain=0.1, max_attempts=5)
    assert [line[0] for line in done.outputs["kept"]] == ["1", "3", "4"]
    assert (done.outputs["best"], done.outputs["improved"], project.read("value")) == (0, True, "0\n")


async def test_noise_is_not_an_improvement(improve):
    done = await improve({"turns": ["I see no gain."]}, score="echo >>runs.log; wc -l <runs.log")
    assert done.printed.startswith("Nothing improved on the score of 1. Kept 0 of 3 attempt(s).")
    assert (done.status, done.outputs["improved"], done.outputs["reason"]) == ("succeeded", False, "stall")


@pytest.mark.exhaustive
async def test_an_attempt_that_the_budget_cuts_short_is_rolled_back(improve, engine, project):
    costly = [{"text": "word " * 6000, "calls": [{"Glob": {"pattern": f"{n}*"}}]} for n in range(20)]
    done = await improve(tries(1, value=20), tries(2, *costly, value=99, junk="x"), budget="tokens=70k")
    assert (done.status, done.outputs["reason"], done.outputs["best"]) == ("succeeded", "budget", 20)
    assert any(getattr(event, "subject", "").endswith("junk") for event in engine.events)
    assert (project.read("value"), project.lines("junk")) == ("20\n", [])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"check": "echo boom; false; true"}, "boom\nThe check must pass"),
        ({"score": "echo 3; echo nan"}, "Its last line was: nan"),
        ({"score": "echo 3 of 4"}, "print one number"),
        ({"score": "echo 3; exit 7"}, "exited with 7"),
        ({"score": "echo 1e999"}, "gave no number"),
    ],
)
async def test_a_bad_start_calls_no_model(improve, inputs, message):
    done = await improve(**inputs)
    assert (done.status, done.usage.tokens, done.printed) == ("failed", 0, "")
    assert message in done.error["message"]
    assert (done.outputs["improved"], done.outputs["best"], done.outputs["kept"]) == (False, None, [])


@pytest.mark.parametrize("inputs", [{"score": " "}, {"min_gain": -1}, {"max_attempts": 0}])
async def test_inputs_that_cannot_work_are_refused(improve, inputs):
    with pytest.raises(UsageError, match="must be at least"):
        await improve(**inputs)


async def test_an_agent_that_gives_up_ends_the_search_on_its_best_state(improve, project):
    done = await improve(
        tries(1, value=20), tries(2, {"calls": [{"GiveUp": {"reason": "No data."}}]}, value=99)
    )
    assert (done.error["message"], project.read("value")) == ("The agent gave up: No data.", "20\n")


@pytest.mark.parametrize(
    ("line", "score"), [(r"TOTAL 87.5%%\r\n\n", 87.5), ("p95: -.5e1 ms", -5), (" 007 a.py", 7)]
)
async def test_the_score_is_the_one_number_on_the_last_line(improve, line, score):
    done = await improve({"turns": ["No."]}, score=f"printf '1 2\\n{line}'", max_attempts=1)
    assert done.outputs["baseline"] == score


BLOCKED = [{"calls": [{"Bash": {"command": "touch .git/config"}}]}, "I may not."]
CIRCLES = [{"calls": [{"Glob": {"pattern": "*"}}]}] * 6


@pytest.mark.exhaustive
async def test_an_agent_that_fails_costs_one_attempt(improve, project):
    replies = [tries(1, *CIRCLES, value=99), tries(2, *BLOCKED, when="failed (repetition)")]
    done = await improve(*replies, tries(3, value=11, when="failed (blocked)"), max_attempts=3)
    assert (done.status, done.outputs["best"], project.read("value")) == ("succeeded", 11, "11\n")


async def test_a_run_in_which_no_attempt_finished_fails(improve):
    done = await improve(tries(1, *BLOCKED), max_attempts=1)
    assert done.status == "failed"
    assert "finished no attempt" in done.error["message"]


@pytest.mark.exhaustive
async def test_a_model_that_stops_answering_fails_the_run_until_it_is_back(improve, engine, project):
    cut_off = tries(2, value=99)
    cut_off["turns"].pop()
    done = await improve(tries(1, value=20), cut_off, max_attempts=3)
    assert (done.status, done.outputs["best"], project.read("value")) == ("failed", 20, "20\n")
    engine.script({"replies": [tries(2, value=30), tries(3, value=25)]})
    done = await engine.resume()
    assert (done.status, done.outputs["best"], project.read("value")) == ("succeeded", 99, "99\n")


@pytest.mark.exhaustive
async def test_a_provider_outage_is_not_success(engine, project):
    answers = iter([Say("No gain.")] * 2)
    with ModelServer("anthropic", lambda request: next(answers, HttpError(401))) as server:
        configure(providers=[server.provider()])
        done = await engine.run(find_workflow("improve", project.path).read_text(), INPUTS)
    assert (done.status, done.error["kind"], done.outputs["attempts"]) == ("failed", "provider", 1)


async def test_without_a_sandbox_the_agent_may_run_exactly_the_two_commands(improve, project):
    configure(sandbox="off")
    commands = ["mkdir -p made", "echo run >>runs.log; cat value", "mkdir -p made other"]
    calls = [{"Bash": {"command": command}} for command in commands]
    reply = {"when": f"Check: {commands[0]}\nScore: {commands[1]}\n", "turns": [{"calls": calls}, "Done."]}
    done = await improve(reply, check=commands[0], score="echo run >>runs.log; cat value", max_attempts=1)
    assert [notice.level for notice in done.notices] == ["warning", "denied"]
    assert project.lines("runs.log") == ["run", "run"]
    assert not (project.path / "other").exists()


@pytest.mark.exhaustive
def test_in_a_worktree_the_checkout_is_left_alone(flow, engine, project):
    done = flow(
        "improve", [tries(1, value=20)], "--json", **INPUTS, max_attempts=1, workspace="worktree"
    ).json
    assert (done["outputs"]["best"], project.read("value")) == (20, "10\n")
    project.run("flow", "apply", done["run_id"])
    assert project.read("value") == "20\n"
