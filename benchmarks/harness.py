"""Runs the installed command apart from the user's keys, settings and journal."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def run(command, directory, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(directory), "DO_NOT_TRACK": "1", **variables}
    done = subprocess.run(
        command, cwd=directory, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{command[0]} exited with {done.returncode}:\n{done.stdout}\n{done.stderr}")
    return done.stdout


def run_workflow(workflow, provider, directory, home):
    home.mkdir()
    (home / "config.yaml").write_text(json.dumps({"providers": [provider]}))
    (home / "workflow.yaml").write_text(json.dumps(workflow))
    command = [Path(sys.executable).with_name("mewcode"), "flow", "run", home / "workflow.yaml"]
    return run(command, directory, MEWCODE_HOME=str(home))
