"""The first process in a sandbox. It starts each command there, so that they share one set of mounts.

It runs as a script, with only the standard library. As process 1, no command can signal it, and all that is
left ends when it does. Its standard input is a socket of packets:

    run   with four descriptors: the request as JSON, stdin, stdout and stderr
    end   ends the present command
    hold  stops every process until the next `run` or `go`

It answers `ready`, then for each command `exit CODE`, `errno NUMBER` or `invalid`, and `held`.
"""

import json
import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

GRACE_SECONDS = 1.0


def living(but: bytes = b"Z") -> dict[int, tuple[int, int]]:
    """The parent and session of every other process, `but` those in these states."""
    found = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:
            state, parent, _, session = file.read().rpartition(b")")[2].split()[:4]
            if name != "1" and state not in but:
                found[int(name)] = int(parent), int(session)
    return found


def end(belongs: Callable[[int], bool]) -> None:
    """TERM, a short grace, then KILL, for the sessions that `belongs` picks and their descendants."""
    known: set[int] = set()

    def find() -> list[int]:
        table = living()
        while more := {
            pid
            for pid, (parent, session) in table.items()
            if pid not in known and (belongs(session) or parent in known)
        }:
            known.update(more)
        return sorted(known & table.keys())

    for signals in ((signal.SIGTERM, signal.SIGCONT), (signal.SIGKILL,), (signal.SIGKILL,)):
        for pid in find():
            with suppress(OSError):
                for number in signals:
                    os.kill(pid, number)
        deadline = time.monotonic() + GRACE_SECONDS
        while known and find() and time.monotonic() < deadline:
            time.sleep(0.01)


def signal_all(number: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, number)


def hold() -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    while living(but=b"ZTt") and time.monotonic() < deadline:
        signal_all(signal.SIGSTOP)
        time.sleep(0.001)


def start(request: int, stdin: int, stdout: int, stderr: int) -> subprocess.Popen[bytes]:
    argv, cwd, env = json.loads(os.pread(request, os.fstat(request).st_size, 0))
    return subprocess.Popen(
        argv, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
    )


def serve(control: socket.socket) -> None:
    woken, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    command, is_held = None, False
    control.send(b"ready")
    while True:
        if woken in select.select([control.fileno(), woken], [], [])[0]:
            os.read(woken, 4096)
            with suppress(ChildProcessError):
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    if command and ended[0] == command.pid:
                        code = command.returncode = os.waitstatus_to_exitcode(ended[1])
                        control.send(b"exit %d" % (code if code >= 0 else 128 - code))
                        command = None
            continue
        message, descriptors, _, _ = socket.recv_fds(control, 16, 4)
        if not message:
            return
        try:
            if is_held and message != b"hold":
                signal_all(signal.SIGCONT)
            if is_held := message == b"hold":
                hold()
                control.send(b"held")
            elif message == b"run":
                command = start(*descriptors)
            elif message == b"end" and command:
                end(command.pid.__eq__)
        except OSError as error:
            control.send(b"errno %d" % (error.errno or 0))
        except ValueError:
            control.send(b"invalid")
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__" and os.getpid() == 1:
    with suppress(ConnectionError):
        serve(socket.socket(fileno=0))
    end(lambda session: True)
