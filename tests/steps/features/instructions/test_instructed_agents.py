from mewcode.base import paths
from mewcode_steps.models.tokens import estimate_tokens
from support.cli import configure
from support.repos import make_repo, write_files

ONE = "name: w\nphases:\n  - {id: work, agent: Work.}\n"
RULE = {".mewcode/rules/py.md": "---\nglobs: *.py\n---\nPYTHON RULE", "a.py": "a", "b.py": "b", "c.txt": "c"}


def read(*names):
    return {"calls": [{"ReadFile": {"file_path": name}} for name in names]}


def counts(requests, text):
    return ["\n".join(request).count(text) for request in requests]


async def notices(engine):
    return [record.data["message"] for record in (await engine.history()).under("", "notice")]


async def test_instructions_are_labelled_obey_deny_rules_and_hide_secrets(
    engine, project, requests, monkeypatch
):
    monkeypatch.setenv("GITHUB_TOKEN", "ghp_0123456789abcdefghij")
    configure(permissions={"deny": ["ReadFile(private.md)"]})
    write_files(paths.home(), {"MEWCODE.md": "Be brief. @tone.md", "tone.md": "Be kind."})
    write_files(
        project.path, {"MEWCODE.md": "Use ghp_0123456789abcdefghij\n@private.md", "private.md": "PRIVATE"}
    )
    await engine.run(ONE, model=engine.script(["Done."]))
    system = requests[0][0]
    assert (
        '<instructions source="$MEWCODE_HOME/tone.md" included_by="$MEWCODE_HOME/MEWCODE.md">\nBe kind.'
        in system
    )
    assert '<instructions source="MEWCODE.md">\nUse [REDACTED' in system and "PRIVATE" not in system
    assert await notices(engine) == [
        "MEWCODE.md:2: private.md is not included: a deny rule forbids reading it."
    ]


async def test_instructions_take_an_eighth_of_the_window(engine, project, requests):
    model = engine.script({"context_window": 32_000, "replies": [{"turns": ["Done."]}]})
    await engine.run(ONE, model=model)
    write_files(project.path, {"AGENTS.md": "每个函数都要有测试。\n" * 9000})
    await engine.run(ONE, model=model)
    assert 3800 < estimate_tokens(requests[1][0]) - estimate_tokens(requests[0][0]) <= 4001
    assert "cut to fit this model's window: AGENTS.md" in (await notices(engine))[0]


async def test_a_worktree_gets_ignored_files_from_the_checkout(engine, project, requests):
    make_repo(
        project.path, {".gitignore": "*.local.md\n.mewcode/\n", "MEWCODE.md": "SHARED", "app/a.py": "a"}
    )
    write_files(project.path, {**RULE, "MEWCODE.local.md": "MINE @more.local.md", "more.local.md": "MORE"})
    workflow = "name: w\nworkspace: worktree\nphases:\n  - {id: work, execute: Work.}\n"
    turns = [read("a.py"), {"calls": [{"WriteFile": {"file_path": "new.txt", "content": "x"}}]}, "Done."]
    await engine.run(workflow, model=engine.script(turns), directory="app")
    assert not (project.path / "app/new.txt").exists()
    for name, text in {"MEWCODE.md": "SHARED", "MEWCODE.local.md": "MINE", "more.local.md": "MORE"}.items():
        assert f'source="{name}"' in requests[0][0] and text in requests[0][0]
    assert counts(requests, "PYTHON RULE") == [0, 1, 1]


async def test_a_rule_arrives_once_and_only_for_a_file_really_touched(engine, project, requests):
    write_files(project.path, RULE)
    turns = [read("c.txt", "absent.py"), read("a.py", "b.py"), read("b.py"), "Done."]
    await engine.run(ONE, model=engine.script(turns))
    assert counts(requests, "PYTHON RULE") == [0, 0, 1, 1]
    assert '<instructions source=".mewcode/rules/py.md" applies_to="*.py">' in requests[2][-1]
    assert requests[3][: len(requests[2])] == requests[2]


async def test_a_subfolders_file_and_the_users_rule_arrive_on_a_write(engine, project, requests):
    write_files(paths.home(), {"rules/ts.md": "---\npaths: web/**/*.ts\n---\nUSER RULE"})
    write_files(
        project.path,
        {"web/AGENTS.md": "WEB", "web/CLAUDE.md": "WEB", "web/x.txt": "x", "api/AGENTS.md": "API!"},
    )
    turns = [
        {"calls": [{"WriteFile": {"file_path": "web/a/new.ts", "content": "x"}}]},
        read("web/x.txt"),
        "Done.",
    ]
    await engine.run(ONE, model=engine.script(turns), permission_mode="bypass")
    assert counts(requests, "USER RULE") == counts(requests, "\nWEB\n") == [0, 1, 1]
    assert counts(requests, "API!") == [0, 0, 0]


async def test_a_rule_is_not_repeated_after_resume_or_in_a_later_phase(engine, project, requests):
    write_files(project.path, RULE)
    workflow = "name: w\nphases:\n  - {id: one, agent: Work., conversation: c}\n  - {id: two, agent: More., conversation: c}\n"
    model = engine.script([read("a.py"), {**read("b.py"), "delay": "1h"}])
    await engine.interrupt_when(lambda: len(requests) == 2, engine.run(workflow, model=model))
    write_files(project.path, {".mewcode/rules/py.md": "---\nglobs: *.py\n---\nPYTHON RULE, changed"})
    engine.script([read("a.py"), read("b.py"), "Done."])
    await engine.resume()
    assert requests[2] == requests[1]
    assert counts(requests, "PYTHON RULE") == [0, 1, 1, 1, 1, 1, 1]


async def test_a_rule_outlasts_compaction(engine, project, requests):
    bulk = {f"{number}.txt": f"filler {number} and so on and so on\n" * 300 for number in range(14)}
    write_files(project.path, RULE | bulk)
    turns = [read("a.py"), *map(read, bulk), read("b.py"), "Done."]
    replies = [{"turns": turns}, {"phase": "~compact", "turns": ["THE SUMMARY"]}]
    await engine.run(ONE, model=engine.script({"context_window": 32_000, "replies": replies}))
    assert len(requests) == len(turns)
    assert counts(requests, "THE SUMMARY")[-1] == counts(requests, "PYTHON RULE")[-1] == 1
    assert 0 not in counts(requests, "PYTHON RULE")[1:]


async def test_a_rule_reaches_the_next_phase_if_its_own_was_cut_short(engine, project, requests):
    write_files(project.path, RULE)
    phases = (
        "[{id: one, agent: A, max_turns: 1, allow_failure: true}, {id: two, agent: B}, {id: three, agent: C}]"
    )
    model = engine.script({"replies": [{"phase": "one", "turns": [read("a.py")]}, {"turns": ["Done."]}]})
    await engine.run(f"defaults: {{conversation: c}}\nphases: {phases}", model=model)
    assert counts(requests, "PYTHON RULE") == [0, 1, 1]
