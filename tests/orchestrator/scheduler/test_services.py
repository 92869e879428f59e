import plistlib
import re
import subprocess

import pytest

from mewcode.base.errors import MewError
from mewcode.scheduler.services import Service

ODD = 'a b\'s "100%" $HOME'


@pytest.fixture
def program(project, monkeypatch):
    """Only stand-ins are on PATH, and HOME is a scratch folder."""

    def write(name, script):
        file = project.write(f"bin/{name}", f"#!/bin/sh\n{script}\n")
        file.chmod(0o755)
        return str(file)

    monkeypatch.chdir(project.path)
    monkeypatch.setenv("HOME", str(project.path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("MEWCODE_HOME", str(project.path / ODD))
    monkeypatch.setenv("PATH", f"{project.path / 'bin'}:relative")
    return write


def test_the_crontab_keeps_its_other_lines_and_ours_works(project, program):
    program("crontab", 'if [ "$1" = -l ]; then /bin/cat table; else /bin/cat > table; fi')
    project.write("table", "0 0 * * * mine")
    service = Service("cron", [program(ODD, 'echo "$1|$MEWCODE_HOME|$PATH"')])
    service.install()
    service.install()
    mine, ours = project.lines("table")
    assert mine == "0 0 * * * mine"
    assert not re.search(r"(?<!\\)%", ours)
    subprocess.run(["/bin/sh", "-c", ours.removeprefix("* * * * * ").replace("\\%", "%")], env={}, check=True)
    assert service.log.read_text() == f"tick|{project.path / ODD}|{project.path / 'bin'}\n"


def test_a_crontab_that_cannot_be_read_is_left_alone(project, program):
    program("crontab", 'if [ "$1" = -l ]; then echo denied >&2; exit 1; fi; echo > table')
    with pytest.raises(MewError, match="left alone: denied"):
        Service("cron", ["/m"]).install()
    assert not project.lines("table")


def test_systemd(project, program):
    program("systemctl", 'echo "$2" >> calls')
    Service("systemd", [f"/{ODD}"]).install()
    (unit,) = (project.path / ".config/systemd/user").iterdir()
    assert 'ExecStart=/usr/bin/env "/a b\'s \\"100%%\\" $$HOME" "daemon"\n' in unit.read_text()
    assert f'Environment="MEWCODE_HOME={project.path}/a b\'s \\"100%%\\" $HOME"\n' in unit.read_text()
    assert project.lines("calls") == ["daemon-reload", "enable", "restart"]


def test_launchd(project, program):
    program("launchctl", 'echo "$1" >> calls')
    Service("launchd", ["/<m> & co"]).install()
    (file,) = (project.path / "Library/LaunchAgents").iterdir()
    assert plistlib.loads(file.read_bytes())["ProgramArguments"] == ["/<m> & co", "daemon"]
    assert project.lines("calls") == ["bootout", "enable", "bootstrap", "print"]
