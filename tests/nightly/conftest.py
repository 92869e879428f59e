import json

import pytest

APPROVED = {"phase": "review", "turns": [{"output": {"summary": "Sound.", "findings": []}}]}


@pytest.fixture
def night(project, tmp_path):
    """Runs a job whose agent writes these files. With none, a model call fails the run."""

    def run(job, files=None, *, expect=0, replies=(), **inputs):
        calls = [
            call
            for name, text in (files or {}).items()
            for call in (
                {"ReadFile": {"file_path": name}},
                {"WriteFile": {"file_path": name, "content": text}},
            )
        ]
        edit = [{"phase": "edit", "turns": [{"calls": calls}, "Edited."]}] if files else []
        script = tmp_path / "script.json"
        script.write_text(json.dumps({"replies": [*replies, *edit, APPROVED]}))
        given = [part for name, value in inputs.items() for part in ("-i", f"{name}={value}")]
        return project.run("flow", "run", job, "--model", f"script:{script}", *given, expect=expect)

    return run
