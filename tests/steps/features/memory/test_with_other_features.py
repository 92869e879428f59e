"""Memory beside sub-agents, worktrees, rollbacks and instructions."""

import pytest

from steps.features.memory.test_agents import FACT, flow, said, script, stored
from support.repos import git, make_repo

WRITE = {"calls": [{"WriteFile": {"file_path": "new.txt", "content": "x"}}]}
LEARN = {"id": "work", "execute": "Go.", "memory": "learn"}


@pytest.mark.parametrize(("mode", "recalls", "extractions"), [("off", 0, 0), ("learn", 1, 1)])
async def test_a_child_recalls_as_its_parent_may_and_never_learns(
    engine, library, sent, mode, recalls, extractions
):
    library.add("Invoices are rounded half up.")
    replies = [
        {"turns": [{"calls": [{"Agent": {"prompt": "Invoices"}}]}, "Done."]},
        {"phase": "~agent", "turns": [{"calls": [{"SearchMemory": {"query": "invoice"}}]}, "Found."]},
        {"phase": "~memory", "turns": [{"output": {"memories": []}}]},
    ]
    await engine.run(flow({"agent": "Go.", "memory": mode}), model=engine.script({"replies": replies}))
    asked = [said(each).count("half up") for each in sent if "~agent" in each[0]]
    assert asked == [recalls, 2 * recalls]
    assert sum("~memory" in path for path, _ in sent) == extractions


async def test_a_rollback_leaves_what_was_learnt(engine, project, library):
    make_repo(project.path, {"a.txt": "1\n"})
    loop = {"loop": {"max": 1, "keep_if": "false", "phases": [LEARN]}}
    await engine.run(flow(loop), model=script(engine, FACT, turns=[WRITE, "Done."]))
    assert stored(library) == [("project", "Tests need Redis.")]
    assert git(project.path, "status", "--porcelain") == ""


@pytest.mark.parametrize("workspace", [{}, {"workspace": "worktree"}])
async def test_what_was_learnt_is_not_published(engine, project, library, workspace):
    make_repo(project.path, {"a.txt": "1\n"})
    workflow = flow(LEARN, {"publish": {"branch": {"name": "night"}}}, **workspace)
    await engine.run(workflow, model=script(engine, FACT, turns=[WRITE, "Done."]))
    assert stored(library) == [("project", "Tests need Redis.")]
    assert git(project.path, "ls-tree", "-r", "--name-only", "night").split() == ["a.txt", "new.txt"]


async def test_a_worktree_within_a_worktree_learns_for_the_checkout(engine, project, library):
    make_repo(project.path, {"a.txt": "1\n"})
    branches = {"parallel": {"isolate": True, "phases": [LEARN]}}
    model = script(engine, FACT, turns=[WRITE, "Done."])
    await engine.run(flow(branches, workspace="worktree"), model=model)
    assert stored(library) == [("project", "Tests need Redis.")]
    assert (await engine.result("p0/work"))["changed"] == ["new.txt"]


async def test_learning_in_a_subfolder_hides_no_instructions(engine, project):
    project.write("MEWCODE.md", "FROM ABOVE")
    project.write("app/a.txt", "")
    for _ in range(2):
        await engine.run(flow(LEARN), model=script(engine, FACT), directory="app")
    assert (project.path / "app/.mewcode/memory").is_dir()
    assert "FROM ABOVE" in (await engine.history()).get("conversation", "work").data["prefix"]


@pytest.mark.parametrize(("others", "is_listed"), [(3, True), (150, False)])
async def test_a_search_lists_the_whole_of_a_small_store(engine, project, sent, others, is_listed):
    project.write(".mewcode/memory/bills.md", "Invoices are rounded half up.")
    for number in range(others):
        project.write(f".mewcode/memory/{number}.md", f"Service number {number} listens on its own port.")
    turns = [{"calls": [{"SearchMemory": {"query": "billing precision"}}]}, "Done."]
    await engine.run(flow({"agent": "Go."}), model=script(engine, turns=turns))
    assert ["half up" in said(each) for each in sent] == [False, is_listed]
