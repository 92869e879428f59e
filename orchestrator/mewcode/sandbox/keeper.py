"""The first process in a sandbox. It starts each command there, so that they share one set of mounts.

It runs as a script, with only the standard library. As process 1, no command can signal it, and all that is
left ends when it does. Its standard input is a socket of packets:

    hold   stops every process until the next `run` or `go`, and answers `held`
    run    starts a command, with descriptors for the request as JSON, stdin, stdout and stderr
    ports  answers with the TCP ports on which something listens
    dial N answers with a socket that is connected to that port
    serve N answers with a socket that listens on that port

Each but `go` comes with a socket for its answer, as its first descriptor. A command's is `exit CODE OTHERS`,
with the number of processes left, or `errno NUMBER` or `invalid`. A packet on it ends the command.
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
LISTEN = "0A"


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


def listening() -> set[int]:
    ports = set()
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/net/{table}") as file:
            rows = map(str.split, file)
            ports |= {int(row[1].partition(":")[2], 16) for row in rows if row[3] == LISTEN}
    return ports


def dial(port: int) -> socket.socket:
    try:
        return socket.create_connection(("127.0.0.1", port), GRACE_SECONDS)
    except OSError:
        return socket.create_connection(("::1", port), GRACE_SECONDS)


def answer(channel: socket.socket, message: bytes, *descriptors: int) -> None:
    with channel, suppress(OSError):
        socket.send_fds(channel, [message], descriptors)


class Keeper:
    def __init__(self) -> None:
        self.commands: dict[socket.socket, subprocess.Popen[bytes]] = {}
        self.ending: set[socket.socket] = set()
        self.is_held = False

    def serve(self, control: socket.socket) -> None:
        woken, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        control.send(b"ready")
        while True:
            channels = {each.fileno(): each for each in self.commands.keys() - self.ending}
            ready = select.select([woken, control.fileno(), *channels], [], [])[0]
            if woken in ready:
                os.read(woken, 4096)
                self.reap()
            elif channel := channels.get(ready[-1]):
                with suppress(OSError):
                    channel.recv(16)
                self.ending.add(channel)
                end(self.commands[channel].pid.__eq__)
            else:
                message, descriptors, _, _ = socket.recv_fds(control, 16, 5)
                if not message:
                    return
                if self.is_held and message in (b"go", b"run"):
                    self.is_held = False
                    signal_all(signal.SIGCONT)
                if descriptors:
                    self.obey(message, socket.socket(fileno=descriptors[0]), descriptors[1:])

    def obey(self, message: bytes, channel: socket.socket, descriptors: list[int]) -> None:
        try:
            if message == b"run":
                self.commands[channel] = start(*descriptors)
            elif message == b"hold":
                self.is_held = True
                hold()
                answer(channel, b"held")
            elif message == b"ports":
                answer(channel, json.dumps(sorted(listening())[:100]).encode())
            elif message.startswith(b"serve "):
                with socket.create_server(("127.0.0.1", int(message.removeprefix(b"serve ")))) as listener:
                    answer(channel, b"listening", listener.fileno())
            else:
                with dial(int(message.removeprefix(b"dial "))) as connection:
                    answer(channel, b"connected", connection.fileno())
        except OSError as error:
            answer(channel, b"errno %d" % (error.errno or 0))
        except ValueError:
            answer(channel, b"invalid")
        for descriptor in descriptors:
            os.close(descriptor)

    def reap(self) -> None:
        codes = {}
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
        for channel, command in list(self.commands.items()):
            if command.pid in codes:
                code = command.returncode = codes[command.pid]
                del self.commands[channel]
                self.ending.discard(channel)
                answer(channel, b"exit %d %d" % (code if code >= 0 else 128 - code, len(living())))


if __name__ == "__main__" and os.getpid() == 1:
    with suppress(ConnectionError):
        Keeper().serve(socket.socket(fileno=0))
    end(lambda session: True)
