"""The environment of unattended runs: a private file of keys, and the PATH that was stored."""

import os
import re
import shlex
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.files.text import read_text

SECRET_NAMES = "MEWCODE_SECRETS"
# What cron, systemd and launchd give a job.
_BARE = ("HOME", "USER", "LOGNAME", "LANG", "PATH", "MEWCODE_HOME")
_RESERVED = ("HOME", "PATH", "MEWCODE_HOME", SECRET_NAMES)
_LINE = re.compile(
    r"""(?:export\s+)?([A-Za-z_]\w*)\s*=\s*(?:'([^'\0]*)'|"([^"\0]*)"|([^\s'"\0]*))(?:\s+#.*)?""", re.ASCII
)


def keys_file() -> Path:
    return paths.home() / "schedules.env"


def read_keys() -> dict[str, str]:
    """No error quotes a line of it."""
    file = keys_file()
    if not file.exists():
        return {}
    about = file.stat()
    if about.st_uid != os.getuid() or about.st_mode & 0o077 or not stat.S_ISREG(about.st_mode):
        raise UsageError(
            f"{file} holds keys, so it must be a file of yours that nobody else can read or write. "
            f"Run: chmod 600 {shlex.quote(str(file))}"
        )
    keys = {}
    for number, line in enumerate(map(str.strip, read_text(file, str(file)).split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise UsageError(f"{file}:{number}: write NAME=value, in quotes if the value has spaces.")
        if match[1] in _RESERVED:
            raise UsageError(f"{file}:{number}: {match[1]} cannot be set here. Remove the line.")
        keys[match[1]] = match[2] or match[3] or match[4] or ""
    return keys


def absolute_path() -> str:
    """A relative entry would find programs in whatever a project holds that night."""
    entries = os.environ.get("PATH", os.defpath).split(os.pathsep)
    return os.pathsep.join(dict.fromkeys(filter(os.path.isabs, entries))) or os.defpath


def enter_environment(search_path: str | None) -> None:
    """For a process that does nothing but this run."""
    keys = read_keys()
    os.environ.update(keys)
    os.environ[SECRET_NAMES] = " ".join([*os.environ.get(SECRET_NAMES, "").split(), *keys])
    os.environ["MEWCODE_HOME"] = str(paths.home())
    os.environ["PATH"] = search_path or absolute_path()


@contextmanager
def without_the_shell() -> Iterator[None]:
    before = dict(os.environ)
    for name in before.keys() - _BARE:
        del os.environ[name]
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


@contextmanager
def as_at_night(search_path: str | None) -> Iterator[None]:
    with without_the_shell():
        enter_environment(search_path)
        yield


def with_remedy(message: str) -> str:
    """`export` in a shell never reaches a scheduled run."""
    message = re.sub(r"Run:? (?=`?export \w+=)", lambda _: f"Put this line in {keys_file()}: ", message)
    return re.sub(r"\bexport (?=\w+=)", "", message)
