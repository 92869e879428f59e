"""The example package, really installed, through the command."""

import asyncio
import json
import os
import subprocess
import sys

import jsonschema
import pytest
import yaml

from mewcode.base import paths
from mewcode.journal.history import History
from mewcode.journal.sqlite import SqliteStore
from support import CHECKOUT
from support.repos import make_repo

EXAMPLE = CHECKOUT / "examples" / "plugin"
WORKFLOW = EXAMPLE / "changelog.yaml"
APPEND = "phases: [{id: entry, append: second, file: notes.txt}]\noutputs: {line: '{{ phases.entry.line }}'}"
DIES_AFTER_WRITING = """
import asyncio, os, mewcode
os.fsync = lambda descriptor, sync=os.fsync: (
    os._exit(9) if os.path.samestat(os.fstat(descriptor), os.stat("notes.txt")) else sync(descriptor)
)
asyncio.run(mewcode.run("append.yaml", run_id="cut"))
"""


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    flags = ["-q", "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, "--target", folder, EXAMPLE], check=True)
    return folder


@pytest.fixture(autouse=True)
def installed(target, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(target), prepend=os.pathsep)


@pytest.mark.exhaustive
def test_validate_and_schema_know_the_new_kind(project):
    project.run("flow", "validate", WORKFLOW)
    project.write("typo.yaml", WORKFLOW.read_text().replace("entry.line", "entry.lime"))
    assert "Did you mean 'line'?" in project.run("flow", "validate", "typo.yaml", expect=2).stderr
    schema, workflow = project.run("flow", "schema").json, yaml.safe_load(WORKFLOW.read_text())
    jsonschema.validate(workflow, schema)
    del workflow["phases"][1]["file"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(workflow, schema)


@pytest.mark.exhaustive
def test_a_run_uses_the_kind_the_tool_and_the_callback_and_resumes(project):
    make_repo(
        project.path, {"shop.py": "class Cart:\n    def total(self, tax=0): ...\n", "CHANGELOG.md": "# Log"}
    )
    project.write("../outside.py", "def hidden(): ...\n")
    calls = [{"Outline": {"file_path": name}} for name in ("shop.py", "../outside.py")]
    calls += [{"WriteFile": {"file_path": "new.py", "content": "def broken(:\n"}}]
    script = project.write("../script.json", json.dumps([{"calls": calls}, "Add new.py"]))
    flags = ["-i", "task=Add it.", "--model", f"script:{script}", "--run-id", "one"]
    project.run("flow", "run", WORKFLOW, *flags, expect=3)
    assert project.run("flow", "answer", "one", "yes", "--json").json["outputs"] == {"line": 2, "good": True}
    assert project.read("CHANGELOG.md") == "# Log\n- Add new.py\n"
    told = tool_results("one")
    assert told[0] == "class Cart: lines 1-2\n  def total(self, tax=0): lines 2-2"
    assert told[1].startswith("Permission denied.")
    assert "The file no longer parses: invalid syntax (new.py, line 1)" in told[2]


def tool_results(run_id):
    async def read():
        store = SqliteStore(paths.home())
        try:
            return (await History.load(store, run_id)).records
        finally:
            await store.close()

    results = [record for record in asyncio.run(read()) if record.kind == "result" and "/tool/" in record.key]
    return [block["text"] for each in results for block in (each.data["value"] or {}).get("blocks", ())]


@pytest.mark.exhaustive
@pytest.mark.parametrize("left", ["first\nsecond\n", "first\nsec"])
def test_an_append_that_a_crash_cut_off_happens_once(project, left):
    project.write("append.yaml", APPEND)
    project.write("notes.txt", "first\n")
    assert subprocess.run([sys.executable, "-c", DIES_AFTER_WRITING], cwd=project.path).returncode == 9
    assert project.read("notes.txt") == "first\nsecond\n"
    project.write("notes.txt", left)
    assert project.run("flow", "resume", "cut").stdout == "2\n"
    assert project.read("notes.txt") == "first\nsecond\n"
