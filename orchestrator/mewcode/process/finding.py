"""Finds the processes that commands started, and no others."""

import functools
import os
import sys
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

TOKEN_VARIABLE = "MEWCODE_PROCESS_TOKENS"
"""Holds one `OWNER.COMMAND` word for each MewCode run that a process descends from."""

# A session outlives its leader, whose id may later lead a stranger's session. Ids do not come
# round again this quickly, so a member that started this soon after the command belongs to it.
SAME_SESSION_SECONDS = 2.0


@dataclass(frozen=True)
class Found:
    """An id with a start time names one process for good."""

    pid: int
    started: float


@dataclass(frozen=True)
class _Entry:
    parent: int
    group: int
    session: int
    started: float


def start_time(pid: int) -> float | None:
    """In seconds, on a clock that is the same for every process until the next boot."""
    if sys.platform == "linux":
        entry = _entry_of(pid)
        return entry.started if entry else None
    import psutil

    try:
        return psutil.Process(pid).create_time()
    except psutil.Error:
        return None


def _entry_of(pid: int) -> _Entry | None:
    if sys.platform == "linux":
        # psutil adds the boot time, which moves whenever the wall clock is set.
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                fields = file.read(4096).rpartition(b")")[2].split()
            started = int(fields[19]) / os.sysconf("SC_CLK_TCK")
        except (OSError, IndexError):
            return None
        return _Entry(int(fields[1]), int(fields[2]), int(fields[3]), started)
    import psutil

    try:
        process = psutil.Process(pid)
        return _Entry(process.ppid(), os.getpgid(pid), os.getsid(pid), process.create_time())
    except (OSError, psutil.Error):
        return None


@functools.cache
def boot_id() -> str:
    """Empty on macOS, where start times are dates and need none."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""


def is_running(process: Found) -> bool:
    import psutil

    try:
        is_zombie = psutil.Process(process.pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
    return not is_zombie and start_time(process.pid) == process.started


def find_group(group: int) -> set[Found]:
    """Costs one system call when the group is empty, as it is after most commands."""
    try:
        os.killpg(group, 0)
    except OSError:
        return set()
    import psutil

    members = set()
    for pid in psutil.pids():
        with suppress(OSError):
            if pid and os.getpgid(pid) == group and (started := start_time(pid)) is not None:
                members.add(Found(pid, started))
    return set(filter(is_running, members))


def find_started(
    tokens: Collection[str], leaders: Collection[tuple[int, float]] = (), session: int | None = None
) -> set[Found]:
    """Whatever carries one of `tokens`, is in `session` or in that of a leader, or descends from those.

    A token is an owner's or a single command's. `leaders` are ids with start times. This looks at
    every process on the machine.
    """
    table = _other_processes()
    starts: defaultdict[int, list[float]] = defaultdict(list)
    for pid, started in leaders:
        starts[pid].append(started)

    def belongs(pid: int, entry: _Entry) -> bool:
        if entry.session == session:
            return True
        if entry.session in starts:
            leader_started = start_time(entry.session)
            if leader_started in starts[entry.session]:
                return True
            if leader_started is None and any(
                0 <= entry.started - started <= SAME_SESSION_SECONDS for started in starts[entry.session]
            ):
                return True
        return _carries(pid, tokens)

    found = {pid for pid, entry in table.items() if belongs(pid, entry)}
    while True:
        # Commands start in new sessions, and nothing can join a session from outside.
        sessions = {table[pid].session for pid in found} & (starts.keys() | found)
        sessions.discard(os.getsid(0))
        related = {pid for pid, entry in table.items() if entry.parent in found or entry.session in sessions}
        if related <= found:
            return set(filter(is_running, (Found(pid, table[pid].started) for pid in found)))
        found |= related


def _other_processes() -> dict[int, _Entry]:
    """All but this process, its ancestors and its pipeline, which a run's own command may have started."""
    import psutil

    table = {pid: entry for pid in psutil.pids() if pid and (entry := _entry_of(pid))}
    pid = os.getpid()
    while pid in table:
        pid = table.pop(pid).parent
    own_group = os.getpgrp()
    return {pid: entry for pid, entry in table.items() if entry.group != own_group}


def _carries(pid: int, tokens: Collection[str]) -> bool:
    import psutil

    try:
        words = psutil.Process(pid).environ().get(TOKEN_VARIABLE, "").split()
    except (OSError, psutil.Error):
        return False
    return any(word in tokens or word.partition(".")[0] in tokens for word in words)
