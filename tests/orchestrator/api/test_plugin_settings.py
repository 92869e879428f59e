"""The settings and the observer of docs/extending.md, as an installed package."""

import os
import re

import pytest

from support import CHECKOUT
from support.cli import configure
from support.repos import write_files

POINTS = "[mewcode.settings]\nbell = bell:BellKeys\n[mewcode.observers]\nbell = bell:Bell\n"


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    page = (CHECKOUT / "docs/extending.md").read_text().partition("## Settings and observers")[2]
    about = {"METADATA": "Metadata-Version: 2.1\nName: bell\nVersion: 1\n", "entry_points.txt": POINTS}
    write_files(tmp_path / "site/bell-1.dist-info", about)
    write_files(tmp_path / "site", {"bell.py": re.search(r"```python\n(.*?)```", page, re.S)[1]})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)


def test_a_plugins_key_is_checked_and_needs_trust_in_a_project(project):
    project.write("../w.yaml", "phases: [{id: a, run: 'true'}]")
    project.write(".mewcode/config.yaml", "bell_file: theirs.log")
    configure(bell_file="mine.log")
    project.run("flow", "run", "../w.yaml")
    assert (project.lines("mine.log"), project.lines("theirs.log")) == (["a succeeded"], [])
    configure(bell_fil="mine.log")
    assert "Did you mean 'bell_file'?" in project.run("config", expect=2).stderr
