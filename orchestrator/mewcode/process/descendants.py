"""Lists, finds and ends the processes that commands started, and no others."""

import asyncio
import functools
import json
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

TOKEN_VARIABLE = "MEWCODE_PROCESS_TOKENS"
"""Holds one `OWNER.COMMAND` word for each MewCode run that a process descends from."""
# A session outlives its leader, whose id may later lead a stranger's session. Ids do not come
# round again this quickly, so a member that started this soon after the command belongs to it.
SAME_SESSION_SECONDS = 2.0
GRACE_SECONDS = 1.0
KILL_SECONDS = 2.0
"""How long to wait for a killed process. One that is stuck in the kernel may never go."""


class ProcessList:
    """Never synced: whatever loses the page cache also ends the processes."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def add_owner(self, token: str) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._append({"token": token})

    def add_child(self, pid: int, started: float) -> None:
        # The command already runs, and its token finds it if this line is lost.
        with suppress(OSError):
            self._append({"pid": pid, "started": started, "boot": boot_id()})

    def read(self) -> tuple[set[str], set[tuple[int, float]]]:
        """Every owner's token, and the id and start time of each child since the machine booted."""
        tokens: set[str] = set()
        children: set[tuple[int, float]] = set()
        try:
            lines = self.path.read_bytes().split(b"\n")
        except (FileNotFoundError, NotADirectoryError):
            lines = []
        for line in filter(None, lines):
            with suppress(ValueError):
                match json.loads(line):
                    case {"token": str(token)} if token:
                        tokens.add(token)
                    case {"pid": int(pid), "started": float(started), "boot": boot} if boot == boot_id():
                        children.add((pid, started))
        return tokens, children

    def _append(self, record: dict[str, object]) -> None:
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        with open(descriptor, "wb") as file:
            # The line break comes first, so that a torn record never spoils the next one.
            file.write(b"\n" + json.dumps(record).encode())


@dataclass(frozen=True)
class FoundProcesses:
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
    return entry.started if (entry := _entry_of(pid)) else None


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
        # `create_time()` adds any change of the clock that this process has lived through.
        started = cast(Any, process)._ident[1] or process.create_time()
        return _Entry(process.ppid(), os.getpgid(pid), os.getsid(pid), started)
    except (OSError, psutil.Error):
        return None


@functools.cache
def boot_id() -> str:
    """Empty on macOS, where start times are dates and need none."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""


def is_running(process: FoundProcesses) -> bool:
    import psutil

    try:
        is_zombie = psutil.Process(process.pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
    return not is_zombie and start_time(process.pid) == process.started


def find_group(group: int) -> set[FoundProcesses]:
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
                members.add(FoundProcesses(pid, started))
    return set(filter(is_running, members))


def find_started(
    tokens: Collection[str], leaders: Collection[tuple[int, float]] = (), session: int | None = None
) -> set[FoundProcesses]:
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
            return set(filter(is_running, (FoundProcesses(pid, table[pid].started) for pid in found)))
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


async def end_processes(find: Callable[[], set[FoundProcesses]]) -> int:
    """Returns how many there were. Cancelling this cuts the grace short; they still end."""
    seen = find()
    if not seen:
        return 0
    try:
        # A stopped process handles TERM only once it runs again.
        _send(seen, signal.SIGTERM, signal.SIGCONT)
        deadline = time.monotonic() + GRACE_SECONDS
        while any(map(is_running, seen)) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
    finally:
        seen |= _kill(find, seen)
    return len(seen)


def _kill(find: Callable[[], set[FoundProcesses]], known: set[FoundProcesses]) -> set[FoundProcesses]:
    """Never yields, so nothing can interrupt it. Looks again until no new child has appeared."""
    killed: set[FoundProcesses] = set()
    deadline = time.monotonic() + KILL_SECONDS
    while left := find() | set(filter(is_running, known | killed)):
        _send(left, signal.SIGKILL)
        killed |= left
        if time.monotonic() > deadline:
            break
        time.sleep(0.002)
    return killed


def _send(processes: Iterable[FoundProcesses], *signals: signal.Signals) -> None:
    # Parents first: a shell that outlived its child would go on to its next command.
    for process in sorted(processes, key=lambda each: (each.started, each.pid)):
        with suppress(ProcessLookupError, PermissionError):
            for number in signals:
                os.kill(process.pid, number)
