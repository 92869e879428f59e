"""Has the system start the scheduler: a systemd user unit, a launchd agent or a crontab line."""

import hashlib
import os
import plistlib
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mewcode.base import paths
from mewcode.base.errors import MewError, UsageError
from mewcode.scheduler.environment import absolute_path
from mewcode.scheduler.workers import GRACE_SECONDS

SYSTEMS = ("systemd", "launchd", "cron")
# Vixie cron cuts a longer command short.
MAX_CRON_LINE = 990


def usual_system() -> str:
    if sys.platform == "darwin":
        return "launchd"
    return "systemd" if shutil.which("systemctl") and os.path.isdir("/run/systemd/system") else "cron"


@dataclass(frozen=True)
class Service:
    system: str
    command: Sequence[str]
    """Absolute, up to the `daemon` or `tick` that follows."""

    @property
    def name(self) -> str:
        """Each MEWCODE_HOME has a scheduler of its own."""
        if paths.home() == Path("~/.mewcode").expanduser().resolve():
            return "mewcode-scheduler"
        return f"mewcode-scheduler-{hashlib.sha256(os.fsencode(paths.home())).hexdigest()[:8]}"

    @property
    def environment(self) -> dict[str, str]:
        return {"MEWCODE_HOME": str(paths.home()), "PATH": absolute_path()}

    @property
    def log(self) -> Path:
        return paths.home() / "logs" / "scheduler.log"

    def text(self) -> str:
        if any(
            re.search(r"[\x00-\x1f\ud800-\udfff]", each)
            for each in (*self.command, *self.environment.values())
        ):
            raise UsageError(
                "PATH, MEWCODE_HOME or MewCode's folder has an unprintable character. Rename it."
            )
        return {"systemd": self._unit, "launchd": self._plist, "cron": self._cron_line}[self.system]()

    def _unit(self) -> str:
        def quoted(word: str) -> str:
            return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'

        # systemd expands `$` in arguments only, and refuses quotes in the program's own path.
        words = ("/usr/bin/env", *(quoted(word).replace("$", "$$") for word in (*self.command, "daemon")))
        lines = [
            "[Unit]",
            "Description=MewCode scheduler",
            "",
            "[Service]",
            f"ExecStart={' '.join(words)}",
            *(f"Environment={quoted(f'{name}={value}')}" for name, value in self.environment.items()),
            "Restart=on-failure",
            "RestartSec=30",
            "KillMode=mixed",
            f"TimeoutStopSec={GRACE_SECONDS + 15}",
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        return "\n".join(lines) + "\n"

    def _plist(self) -> str:
        keys = {
            "Label": self.name,
            "ProgramArguments": [*self.command, "daemon"],
            "EnvironmentVariables": self.environment,
            "RunAtLoad": True,
            "KeepAlive": True,
            "ExitTimeOut": GRACE_SECONDS + 15,
            "StandardOutPath": str(self.log),
            "StandardErrorPath": str(self.log),
        }
        return plistlib.dumps(keys).decode()

    def _cron_line(self) -> str:
        def quoted(word: str) -> str:
            # cron ends the command at a bare %. Some crons keep the backslash, so it stands outside quotes.
            return "\\%".join(map(shlex.quote, word.split("%")))

        settings = [f"{name}={quoted(value)}" for name, value in self.environment.items()]
        command = " ".join([*settings, *map(quoted, self.command)])
        line = f"* * * * * {command} tick >> {quoted(str(self.log))} 2>&1 # {self.name}\n"
        if len(line.encode()) > MAX_CRON_LINE:
            raise UsageError("Your PATH is too long for a crontab line. Run this again with a shorter one.")
        return line

    def install(self) -> str:
        """Returns what was done. Installing again replaces what was there."""
        text = self.text()
        paths.private_folder(self.log.parent)
        if self.system == "cron":
            _run("crontab", "-", stdin=self._other_cron_lines() + os.fsencode(text))
            return "Added a line to your crontab, which runs `mewcode schedule tick` every minute."
        if self.system == "launchd":
            file = _write(self._file, text)
            # Not `load`, which exits with 0 on most failures.
            _run("launchctl", "bootout", self._target, check=False)
            _run("launchctl", "enable", self._target)
            _run("launchctl", "bootstrap", self._target.rpartition("/")[0], str(file))
            _run("launchctl", "print", self._target)
            return f"Wrote {file} and started it. It runs while you are logged in."
        file = _write(self._file, text)
        for action in (["daemon-reload"], ["enable", file.name], ["restart", file.name]):
            _run("systemctl", "--user", *action)
        return f"Wrote {file} and started it. To keep it running after you log out: loginctl enable-linger"

    def uninstall(self) -> str:
        """Returns what was done, which is nothing if it was not installed."""
        if self.system == "cron":
            own = f"# {self.name}".encode()
            listed = _run("crontab", "-l", check=False).stdout if shutil.which("crontab") else b""
            if not any(line.endswith(own) for line in listed.splitlines()):
                return ""
            _run("crontab", "-", stdin=self._other_cron_lines())
            return "Removed the scheduler's line from your crontab."
        if not (file := self._file).exists():
            return ""
        if self.system == "launchd":
            _run("launchctl", "bootout", self._target, check=False)
            file.unlink()
        else:
            _run("systemctl", "--user", "disable", "--now", file.name)
            file.unlink()
            _run("systemctl", "--user", "daemon-reload")
        return f"Stopped the scheduler, and removed {file}."

    @property
    def _target(self) -> str:
        return f"gui/{os.getuid()}/{self.name}"

    @property
    def _file(self) -> Path:
        if self.system == "launchd":
            return Path.home() / "Library/LaunchAgents" / f"{self.name}.plist"
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        return settings / "systemd/user" / f"{self.name}.service"

    def _other_cron_lines(self) -> bytes:
        listed = _run("crontab", "-l", check=False)
        # Any other failure must not pass for an empty crontab, which would then replace the real one.
        if listed.returncode and not re.search(rb"no crontab|can't open .*No such file", listed.stderr):
            raise MewError(f"Your crontab cannot be read, so it is left alone: {os.fsdecode(listed.stderr)}")
        own = f"# {self.name}".encode()
        return b"".join(line + b"\n" for line in listed.stdout.splitlines() if not line.endswith(own))


def _write(file: Path, text: str) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
    return file


def _run(*command: str, stdin: bytes = b"", check: bool = True) -> subprocess.CompletedProcess[bytes]:
    remedy = f"Choose another with --system ({', '.join(SYSTEMS)}), or run: mewcode schedule daemon"
    if not shutil.which(command[0]):
        raise UsageError(f"There is no `{command[0]}` on this machine. {remedy}")
    done = subprocess.run(command, input=stdin, capture_output=True, env=os.environ | {"LC_ALL": "C"})
    if check and done.returncode:
        raise MewError(f"`{shlex.join(command)}` failed: {os.fsdecode(done.stderr).strip()}\n{remedy}")
    return done
