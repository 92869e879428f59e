import json

import pytest


@pytest.fixture
def flow(project, tmp_path):
    """Runs a built-in workflow with these replies. A model call that they do not cover fails the run."""

    def run(name, replies, *flags, expect=0, cwd=None, window=200_000, **inputs):
        script = tmp_path / "script.json"
        replies = replies or [{"phase": "no_such_phase", "turns": ["unused"]}]
        script.write_text(json.dumps({"replies": replies, "context_window": window}))
        given = [part for key, value in inputs.items() for part in ("-i", f"{key}={value}")]
        command = ["flow", "run", name, "--model", f"script:{script}", *given, *flags]
        return project.run(*command, expect=expect, cwd=cwd or project.path)

    return run
