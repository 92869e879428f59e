"""A writer that knows only what its requests hold."""

import json
import re

import pytest

from mewcode_steps.evolution.auto_skills.manager import detail
from mewcode_steps.evolution.failure.decisions import weigh
from support.evolution import RUNS, SKILL, Evolving, draft, git, needs_sandbox, pattern
from support.model_server import Call, ModelServer, Say

CHECK = "grep -qs 42 out.txt || { echo out.txt is stale >&2; exit 1; }"
JOB = json.dumps(
    {
        "name": "job",
        "defaults": {"permissions": {"deny": ["ReadFile(own.txt)"]}},
        "phases": [{"id": "work", "execute": "Update it."}, {"id": "check", "run": CHECK}],
    }
)


def agent(request):
    advice = re.search(r"Always run `(.+?)`", request.prompt)
    call = (
        Call("Bash", {"command": advice[1]}) if advice else Call("ReadFile", {"file_path": "CONTRIBUTING.md"})
    )
    return Say(calls=[call]) if request.turn == 1 else Say("Done.")


def writer(request, look):
    runs = re.findall(r'"run": "(.+?)"', request.prompt)
    if request.turn == 1:
        return Say(calls=[Call(name, {"run": runs[0], **more}) for name, more in look])
    remedy = re.search(r"regenerate with `(.+?)`", "".join(request.tool_results))
    advice = f"Always run `{remedy[1]}`." if remedy else "Try harder."
    return Say(json.dumps(draft(advice, runs, "out.txt is stale")["output"]))


@needs_sandbox
@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("look", "is_kept"),
    [
        ([("ReadRun", {})], True),
        (
            [("ReadSnapshot", {"path": each}) for each in ("./CONTRIBUTING.md", "private.txt", "own.txt")],
            True,
        ),
        ([("ReadSnapshot", {}), ("ReadRun", {"run": "other"})], False),
    ],
)
async def test_the_remedy_is_learnt_only_if_it_reaches_the_writer(engine, project, look, is_kept):
    def respond(request):
        if "ReadRun" in request.tools:
            return writer(request, look)
        patterns = [pattern()] if "CONTRIBUTING.md" in request.prompt else []
        return agent(request) if request.tools else Say(json.dumps({"patterns": patterns, "skill": None}))

    evolving = Evolving(engine)
    project.write("CONTRIBUTING.md", "After a change, regenerate with `sh gen.sh`.\n")
    project.write("gen.sh", "echo 42 > out.txt\n")
    project.write("private.txt", "not for models")
    project.write("own.txt", "not for models")
    git(project, "add", ".")
    with ModelServer("anthropic", respond) as server:
        evolving.configure(providers=[server.provider()], permissions={"deny": ["ReadFile(private.txt)"]})
        evolving.model = server.provider()["name"]
        await evolving.fail(workflow=JOB)
        project.write("CONTRIBUTING.md", "Rewritten since.")
        outcome = await evolving.cycle()

    assert outcome.outputs["kept" if is_kept else "rolled_back"] == [SKILL]
    asked = next(each for each in server.requests if "ReadRun" in each.tools)
    assert asked.prompt.count(json.dumps(CHECK)) == len(RUNS)
    assert asked.prompt.count("out.txt is stale") == 2 * len(RUNS)  # in the command, and once as its error
    assert "not for models" not in json.dumps([each.body for each in server.requests])
    if not is_kept:
        assert "is active" in project.run("evolve", "activate", "wrong-file").stdout
        found = detail(evolving.library, SKILL)
        assert found["skill"]["state"] == "active" and found["text"].count("Try harder.") == 1
        project.run("evolve", "deprecate", SKILL)
        assert "is deprecated" in project.run("evolve", "activate", SKILL, expect=2).stderr


@pytest.mark.parametrize(
    ("before", "after", "tokens", "verdict"),
    [
        (0, 3, 900, "kept"),
        (1, 3, 300, "kept"),
        (2, 3, 170, "kept"),
        (2, 3, 175, "rolled_back"),
        (1, 1, 5, "rolled_back"),
    ],
)
def test_the_threshold_is_on_the_tokens_for_each_passing_run(before, after, tokens, verdict):
    def fork(passed, spent):
        return {"outcome": "passed" if passed else "failed", "tokens": spent}

    forks = [{"without": fork(run < before, 100), "with": fork(run < after, tokens)} for run in range(3)]
    assert weigh(forks, 0.15)[0] == verdict
