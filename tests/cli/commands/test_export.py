import json

import pytest
from markdown_it import MarkdownIt

TRICKY = "```\n# Heading <img src=x> [link](x)\n````\n\x1b]0;title\x07"


@pytest.mark.exhaustive
async def test_export_keeps_every_record_and_keeps_text_as_text(engine, project):
    project.write("notes.txt", "```\n<b>from a tool</b>\n")
    model = engine.script([{"calls": [{"ReadFile": {"file_path": "notes.txt"}}]}, TRICKY])
    await engine.run("phases: [{id: read, agent: Read the notes.}, {id: bad, run: exit 3}]", model=model)

    lines = [json.loads(line) for line in project.run("flow", "export").stdout.splitlines()]
    records = (await engine.history()).records
    assert [(each["kind"], each["key"], each["data"]) for each in lines] == [
        (each.kind, each.key, each.data) for each in records
    ]

    project.run("flow", "export", engine.run_id, "-o", "run.md")
    text = project.read("run.md")
    order = ["Read the notes.", "Call of `ReadFile`", "from a tool", "# Heading", "exited with 3"]
    assert sorted(order, key=text.index) == order
    html = MarkdownIt().render(text)
    assert html.count("<h1>") == 1
    assert not any(markup in html for markup in ("<img", "<a ", "<b>", "\x1b"))


def test_an_unknown_format_is_refused(project):
    assert "Did you mean 'jsonl'?" in project.run("flow", "export", "--format", "json", expect=2).stderr
