"""Finds out whether bubblewrap works here, and builds its command line."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mewcode import paths

PROBE_SECONDS = 20
# No --new-session: every command already leads a session without a terminal, and must stay in its group.
_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
# All in the sandbox die when this exits, so it gives a helper such as `> >(tee log)` time to finish.
_SUPERVISOR = """\
exec 3>&2 2>/dev/null
(exec "$@" 2>&3 3>&-)
code=$?
for _ in 1 2 3 4 5 6 7 8 9 10; do kill -0 -1 || break; sleep 0.025; done
exit $code"""


@dataclass(frozen=True)
class Bubblewrap:
    program: str
    env: str | None
    """An `env` that can shield bubblewrap from TERM, which would otherwise cut the command's grace short."""

    def command(self, options: Sequence[str], argv: Sequence[str], *, network: bool) -> list[str]:
        shield = [self.env, "--ignore-signal=TERM"] if self.env else []
        unshield = [self.env, "--default-signal=TERM"] if self.env else []
        isolation = [*_ISOLATION, *(["--share-net"] if network else [])]
        inside = ["/bin/sh", "-c", _SUPERVISOR, "sandbox", *unshield, *argv]
        return [*shield, self.program, *isolation, *options, "--", *inside]


@dataclass(frozen=True)
class Unavailable:
    reason: str
    remedy: str


def find_bubblewrap(directory: Path) -> Bubblewrap | Unavailable:
    """Never one from inside the project, where an agent could have put it."""
    project = paths.project_root(directory.resolve())
    folders = [
        folder
        for folder in os.get_exec_path()
        if os.path.isabs(folder) and (project == Path("/") or not Path(folder).is_relative_to(project))
    ]
    return _probe(os.pathsep.join(folders))


@cache
def _probe(search_path: str) -> Bubblewrap | Unavailable:
    if sys.platform != "linux":
        return Unavailable("it needs Linux", "Run MewCode in a Linux container or virtual machine.")
    if not (program := shutil.which("bwrap", path=search_path)):
        return Unavailable("bwrap is not on PATH", "Install bubblewrap, as with `apt install bubblewrap`.")
    failure = ""
    for env in ("/usr/bin/env", None):
        candidate = Bubblewrap(os.path.realpath(program), env)
        options = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
        argv = candidate.command(options, ["/bin/sh", "-c", ":"], network=False)
        try:
            done = subprocess.run(
                argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=PROBE_SECONDS, check=False
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            failure = type(error).__name__
            continue
        if done.returncode == 0:
            return candidate
        failure = done.stderr.decode(errors="replace").strip()[:200] or f"exit code {done.returncode}"
    remedy = "Allow it to create user namespaces; docs/security.md says where they are forbidden."
    return Unavailable(f"bwrap does not work here ({failure})", remedy)
