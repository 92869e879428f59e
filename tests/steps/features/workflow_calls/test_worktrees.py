import shutil
from pathlib import Path

import pytest

from mewcode.config.rules import parse_rule
from mewcode.config.worktree import WorktreeSettings
from mewcode.engine.patches import apply_run
from mewcode.engine.run import Host
from mewcode.engine.worktree_cleanup import clean_worktrees
from mewcode.journal.sqlite import SqliteStore
from mewcode_steps.permissions.gate import rules_for_copy
from support.cli import configure
from support.repos import git, make_repo

ONE = "phases: [{id: work, execute: Try it., sandbox: off}]"
ENTER = {"calls": [{"EnterWorktree": {"name": "trial"}}]}


def leave(action, **more):
    return {"calls": [{"ExitWorktree": {"action": action, **more}}]}


def write(name, content="new\n"):
    return {"calls": [{"WriteFile": {"file_path": name, "content": content}}]}


def bash(command):
    return {"calls": [{"Bash": {"command": command}}]}


def replies(**turns):
    return {"replies": [{"phase": phase, "turns": each} for phase, each in turns.items()]}


@pytest.fixture
def repo(project):
    return make_repo(project.path, {"a.txt": "one\n", ".gitignore": "*.log\n"})


def trees(home):
    return [each for each in home.glob("worktrees/*/*") if each.is_dir()]


async def test_merged_work_arrives_and_nothing_is_left_behind(engine, repo, home, results):
    (repo / "mine.txt").write_text("uncommitted\n")
    outside = {"calls": [{"WriteFile": {"file_path": str(repo / "c.txt"), "content": "x"}}]}
    read = {"calls": [{"ReadFile": {"file_path": "mine.txt"}}]}
    turns = [ENTER, read, write("b.txt"), write("x.log"), outside, leave("merge"), write("d.txt"), "Done."]
    outcome = await engine.run(ONE, model=engine.script(turns))
    said = await results("work")
    assert outcome.status == "succeeded"
    assert "uncommitted" in said[1] and "outside the workspace" in said[4]
    assert "Merged 1 changed file(s): b.txt." in said[5] and "x.log" in said[5]
    assert (await engine.result("work"))["changed"] == ["b.txt", "d.txt"]
    assert not trees(home) and len(git(repo, "branch").splitlines()) == 1


async def test_work_left_in_a_worktree_is_reported_kept_and_not_counted(engine, repo, home):
    outcome = await engine.run(ONE, model=engine.script([ENTER, write("b.txt"), "Done.", "I leave it."]))
    assert outcome.last_text == "I leave it."
    assert (await engine.result("work"))["changed"] == [] and not (repo / "b.txt").exists()
    assert any("are not merged" in notice.message for notice in outcome.notices)
    store = SqliteStore(home)
    assert await clean_worktrees(home, store, WorktreeSettings(stale_cutoff_hours=0)) == []
    await store.close()
    assert (trees(home)[0] / "b.txt").exists()


async def test_discarded_files_and_commits_can_be_had_back(engine, repo, home, results):
    commit = bash("echo two > a.txt && git commit -qam Two")
    model = engine.script([ENTER, commit, write("b.txt"), leave("discard"), "Done."])
    outcome = await engine.run(ONE, model=model, permission_mode="bypass")
    said = (await results("work"))[-1]
    assert f"flow apply {outcome.run_id} --saved 1" in said and not trees(home)
    assert not git(repo, "status", "--porcelain")
    branch = said.split("on the branch ")[1].splitlines()[0].rstrip(".")
    assert git(repo, "show", f"{branch}:a.txt").strip() == "two"
    store = SqliteStore(home)
    await apply_run(Host(home, store, print), outcome.run_id, 1)
    await store.close()
    assert (repo / "b.txt").exists() and (repo / "a.txt").read_text() == "two\n"


@pytest.mark.exhaustive
async def test_a_conflict_changes_nothing_until_it_is_resolved(engine, repo, results):
    turns = [ENTER, bash("echo theirs > a.txt"), leave("keep"), bash("echo ours > a.txt"), ENTER]
    turns += [
        leave("merge", resolved=True),
        bash("echo both > a.txt"),
        leave("merge", resolved=True),
        "Done.",
    ]
    await engine.run(ONE, model=engine.script(turns), permission_mode="bypass")
    said = await results("work")
    assert "earlier changes to a.txt" in said[4]
    assert "Nothing was merged" in said[5] and "+ours" in said[5]
    assert (repo / "a.txt").read_text() == "both\n"


@pytest.mark.exhaustive
async def test_a_conversation_stays_in_its_worktree_over_phases_and_sessions(engine, repo, home):
    workflow = """
        phases:
          - {id: first, execute: Begin., conversation: talk}
          - {id: check, ask: "Go on?"}
          - {id: second, execute: Finish., conversation: talk}
    """
    script = replies(
        first=[ENTER, write("b.txt"), "Begun."], second=[write("c.txt"), leave("merge"), "Done."]
    )
    assert (await engine.run(workflow, model=engine.script(script))).status == "waiting"
    shutil.rmtree(trees(home)[0])
    assert (await engine.answer("yes")).status == "succeeded"
    assert (await engine.result("first"))["changed"] == []
    assert (await engine.result("second"))["changed"] == ["b.txt", "c.txt"]
    # The merge is taken back, but not the first phase's work.
    assert (await engine.resume(start_at="second")).status == "succeeded"
    assert (repo / "b.txt").exists() and not trees(home)


@pytest.mark.exhaustive
async def test_an_interrupted_agent_goes_on_in_its_worktree(engine, repo, home):
    model = engine.script([ENTER, write("b.txt"), {"text": "Slow.", "delay": "10m"}])
    await engine.interrupt_when(lambda: any(home.glob("worktrees/*/*/b.txt")), engine.run(ONE, model=model))
    engine.script([ENTER, write("b.txt"), write("c.txt"), leave("keep"), "Done."])
    assert (await engine.resume()).status == "succeeded"
    assert (trees(home)[0] / "c.txt").exists() and not git(repo, "status", "--porcelain")


async def test_keep_if_takes_a_merge_back(engine, repo):
    workflow = (
        "phases: [{id: tries, for_each: {items: [1], keep_if: 'false', phases: [{id: work, execute: Go.}]}}]"
    )
    outcome = await engine.run(
        workflow, model=engine.script([ENTER, write("b.txt"), leave("merge"), "Done."])
    )
    assert outcome.status == "succeeded" and (await engine.result("tries/0/work"))["changed"] == ["b.txt"]
    assert not (repo / "b.txt").exists()


async def test_an_absolute_deny_rule_covers_the_copy(engine, repo, results):
    configure(permissions={"deny": [f"ReadFile({repo}/a.txt)"]})
    read = {"calls": [{"ReadFile": {"file_path": "a.txt"}}]}
    await engine.run(ONE, model=engine.script([ENTER, read, write("b.txt"), leave("merge"), "Done."]))
    assert "Permission denied" in (await results("work"))[1]


@pytest.mark.exhaustive
async def test_sub_agents_work_in_the_worktree_which_stays_while_they_do(engine, repo, results):
    task = {"description": "Write", "prompt": "Write."}
    waited, slow = (
        {"calls": [{"Agent": task | more}]} for more in ({}, {"run_in_background": True, "prompt": "Slow."})
    )
    stop = {"calls": [{"TaskStop": {"id": "agent-2"}}]}
    script = replies(work=[ENTER, waited, slow, leave("discard"), stop, leave("keep"), "Done.", "Done."])
    script["replies"] += [
        {"phase": "~agent", "when": "Slow.", "turns": [{"text": "Late.", "delay": "10m"}]},
        {"phase": "~agent", "turns": [write("b.txt"), "Written."]},
    ]
    await engine.run(
        "phases: [{id: work, agent: Go.}]", model=engine.script(script), permission_mode="bypass"
    )
    said = await results("work")
    assert "still at work here: agent-2" in said[3] and "1 changed file" in said[5]
    assert not git(repo, "status", "--porcelain")


@pytest.mark.parametrize(
    ("rule", "more"),
    [
        ("ReadFile(/srv/app/keys/**)", "ReadFile(./keys/**)"),
        ("EditFile(/srv/*/keys)", "EditFile(./keys)"),
        ("EditFile(/srv/app)", "EditFile(./**)"),
        ("ReadFile(keys/*.pem)", "ReadFile(/srv/app/keys/*.pem)"),
    ],
)
def test_counterparts_of_deny_rules(rule, more):
    assert more in rules_for_copy([parse_rule(rule)], Path("/srv/app"))
    assert "ReadFile(./**)" not in rules_for_copy([parse_rule("ReadFile(/srv/other)")], Path("/srv/app"))


async def test_refusals_say_why(engine, results):
    await engine.run(ONE, model=engine.script([ENTER, leave("merge"), "Done."]))
    entered, left = await results("work")
    assert "needs a git repository" in entered and "none to leave" in left


@pytest.mark.exhaustive
async def test_the_sandbox_follows(engine, repo, results):
    from mewcode.sandbox.bubblewrap import Bubblewrap
    from mewcode.sandbox.choice import choose

    if not isinstance(choose(None, "auto", repo), Bubblewrap):
        pytest.skip("bubblewrap does not work here")
    turns = [ENTER, bash(f"touch in.txt; sh -c 'touch {repo}/out.txt'"), leave("merge")]
    turns += [bash("touch after.txt"), "Done."]
    workflow = "phases: [{id: work, execute: Try it., sandbox: required}]"
    await engine.run(workflow, model=engine.script(turns), permission_mode="bypass")
    assert (await engine.result("work"))["changed"] == ["after.txt", "in.txt"], await results("work")


@pytest.mark.exhaustive
async def test_parallel_agents_with_one_name_get_a_worktree_each(engine, repo, home):
    workflow = (
        "phases: [{id: all, for_each: {items: [1, 2], concurrency: 2, phases: [{id: work, execute: Go.}]}}]"
    )
    outcome = await engine.run(workflow, model=engine.script([ENTER, write("b.txt"), leave("keep"), "Done."]))
    assert outcome.status == "succeeded" and len(trees(home)) == 2
