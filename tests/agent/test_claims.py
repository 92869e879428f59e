from mewcode_cli.display.summary import summary_lines
from support.repos import make_repo


async def test_work_that_is_only_claimed_is_named(engine, project):
    make_repo(project.path, {"a.txt": ""})
    write = {"calls": [{"WriteFile": {"file_path": "b.txt", "content": "b"}}]}
    replies = [{"phase": "does", "turns": [write, "Done."]}, {"turns": ["I edited and tested it."]}]
    outcome = await engine.run(
        "phases: [{id: does, execute: Go.}, {id: says, execute: Go.}]",
        model=engine.script({"replies": replies}),
    )
    assert (outcome.status, outcome.to_json()["unchanged"]) == ("succeeded", ["says"])
    assert "  No file was changed by: says" in summary_lines(outcome)
