import pytest

from mewcode.base import paths
from mewcode.base.events import ToolStarted
from support.repos import make_repo
from support.subagents import ONE_PHASE, call, delegate, family, results, together, write

CHILD = "a/turn/1/~agent/0"


def isolated(prompt="Help"):
    return delegate(prompt, isolation="worktree")


def worktrees(tmp_home):
    return [each for each in tmp_home.glob("worktrees/*/*") if each.is_dir()]


@pytest.fixture
def home():

    return paths.home()


@pytest.mark.exhaustive
async def test_changes_are_merged_and_a_conflict_is_kept(engine, project, home):
    make_repo(project.path, {"a": "old\n"})
    parent = [together(isolated("One"), isolated("Two")), "Done"]
    await engine.run(
        ONE_PHASE, model=family(engine, parent, One=[write("b", "1"), "."], Two=[write("b", "2"), "."])
    )
    reports = await results(engine)
    assert sorted("conflict in b" in each for each in reports) == [False, True]
    [kept] = worktrees(home)
    assert str(kept) in "".join(reports)
    assert {project.read("b"), (kept / "b").read_text()} == {"1", "2"}
    assert (await engine.result("a"))["changed"] == ["b"]


@pytest.mark.exhaustive
async def test_a_worktree_child_resumes_obeys_full_path_rules_and_can_be_continued(
    engine, project, settings, home
):
    make_repo(project.path, {"secret": "hidden\n"})
    settings(permissions={"deny": [f"ReadFile({project.path}/secret)"]})
    parent = [isolated(), call("SendMessage", to="agent-1", message="More"), "Done"]
    child = [write("b"), call("ReadFile", file_path="secret")]
    model = family(engine, parent, Help=[*child, {"delay": "1h"}])
    await engine.interrupt_when(
        lambda: any(isinstance(each, ToolStarted) and each.tool == "ReadFile" for each in engine.events),
        engine.run(ONE_PHASE, model=model),
    )
    assert not (project.path / "b").exists()
    family(engine, parent, More=[write("c"), "."], Help=[*child, "."])
    assert (await engine.resume()).status == "succeeded"
    assert "Permission denied" in (await results(engine, CHILD))[1]
    first, second = await results(engine)
    assert "into your files: b." in first and "into your files: c." in second
    assert (project.read("b"), project.read("c"), worktrees(home)) == ("x", "x", [])


async def test_outside_git_there_is_no_worktree(engine):
    await engine.run(ONE_PHASE, model=engine.script([isolated(), "Done"]))
    assert "needs a git repository" in (await results(engine))[0]


async def test_a_path_of_the_parent_leads_to_the_copy(engine, project):
    make_repo(project.path, {"a": "old\n"})
    top = project.path.resolve()
    child = [
        call("WriteFile", file_path=f"{top}/b", content=f"{top}/a"),
        call("Bash", command=f"cd {top} && ls; echo {top}/a > {top}/c; grep -c {top} {top}/c"),
        call("Glob", pattern=f"{top}/b*"),
        ".",
    ]
    await engine.run(ONE_PHASE, model=family(engine, [isolated(), "Done"], Help=child))
    _, listed, found = await results(engine, CHILD)
    assert listed.split()[:3] == ["a", "b", "1"] and found.strip() == "b"
    assert "merged into your files: b, c." in (await results(engine))[0]
    assert project.read("b") == project.read("c").strip() == f"{top}/a"
    assert (
        f"You work on a copy of {top}" in (await engine.history()).get("conversation", CHILD).data["prefix"]
    )
