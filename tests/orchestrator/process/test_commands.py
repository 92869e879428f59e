import asyncio
import os
import re
import sys
import tracemalloc

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.process.commands import CannotStart, Completed, Processes
from mewcode.process.pipes import BoundedOutput


@pytest.fixture(params=["pidfd", "thread"])
def either_watcher(request, monkeypatch):
    if request.param == "thread":
        monkeypatch.delattr(os, "pidfd_open", raising=False)


async def test_streams_and_exit_code(shell, either_watcher):
    assert await shell.run("echo a; echo b >&2; exit 3") == Completed(3, "a\n", "b\n", False, False)
    assert (await shell.run("echo a; echo b >&2; echo c", merge_stderr=True)).stdout == "a\nb\nc\n"
    assert (await shell.run("kill -9 $$")).exit_code == 137


async def test_own_session_and_no_terminal(shell):
    probe = "import os; print(os.getsid(0) == os.getpgrp() == os.getpid()); open('/dev/tty')"
    done = await shell.run(f'exec {sys.executable} -S -c "{probe}"')
    assert done.stdout == "True\n"
    assert "/dev/tty" in done.stderr


async def test_large_input_is_echoed_or_ignored(shell):
    data = "é".encode() * 1_000_000
    assert (await shell.run("cat", stdin=data, max_output=len(data))).stdout.encode() == data
    assert (await shell.run("echo no", stdin=data)).stdout == "no\n"
    assert (await shell.run("cat")).stdout == ""


async def test_huge_output_stays_small(shell):
    tracemalloc.start()
    try:
        done = await shell.run("echo first; head -c 200000000 /dev/zero; echo last")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert done.truncated
    assert done.stdout.startswith("first\n") and done.stdout.endswith("last\n")
    assert "[... 199,990,011 bytes omitted ...]" in done.stdout
    assert peak < 5_000_000


@given(st.text("aé猫🐈", max_size=60), st.integers(0, 80), st.integers(1, 9))
def test_a_cut_keeps_characters_whole_and_counts_the_rest(text, limit, step):
    data, output = text.encode(), BoundedOutput(limit)
    for start in range(0, len(data), step):
        output.add(data[start : start + step])
    if len(data) <= limit:
        assert output.text() == text and not output.truncated
        return
    head, missing, tail = re.split(r"\n\[\.\.\. (\d+) bytes omitted \.\.\.\]\n", output.text())
    assert text.startswith(head) and text.endswith(tail)
    assert limit - 6 <= len((head + tail).encode()) == len(data) - int(missing) <= limit


async def test_a_cut_falls_between_lines(shell):
    lines = (await shell.run("seq 100000 199999", max_output=1001)).stdout.splitlines()
    assert [line for line in lines if len(line) != 6] == ["[... 699,006 bytes omitted ...]"]


async def test_output_is_streamed_in_whole_characters(shell):
    pieces = []

    def on_output(text):
        pieces.append(text)
        (shell.folder / "go").touch()

    script = r"printf 'a\303'; until [ -e go ]; do sleep 0.01; done; printf '\251\377'"
    done = await shell.run(script, on_output=on_output, timeout=20)
    assert pieces == ["a", "é\ufffd"]
    assert done.stdout == "aé\ufffd"


async def test_a_failing_listener_ends_the_command(shell):
    with pytest.raises(ZeroDivisionError):
        await shell.run("echo $$ > pids; echo hello; sleep 60", on_output=lambda text: 1 / 0)
    assert not psutil.pid_exists(int((shell.folder / "pids").read_text()))


async def test_timeout_ends_everything_and_keeps_the_output(shell, either_watcher):
    script = "trap 'echo bye; exit 7' TERM; echo hello; ./sleeper & ./sleeper & wait"
    task = asyncio.create_task(shell.run(script, timeout=0.7))
    await shell.started(2)
    done = await task
    assert (done.timed_out, done.exit_code, done.stdout) == (True, 7, "hello\nbye\n")
    assert not shell.survivors()


@pytest.mark.exhaustive
async def test_what_ignores_term_is_killed(shell):
    done = await shell.run("trap '' TERM; ./sleeper & wait", timeout=0.5)
    await shell.started(1)
    assert (done.timed_out, done.exit_code) == (True, 137)
    assert not shell.survivors()


async def test_cancelling_ends_what_escaped_and_spares_other_commands(shell):
    other = asyncio.create_task(shell.run("until [ -e go ]; do sleep 0.02; done; echo spared"))
    script = "(./detach ./sleeper &); ./detach env -i ./sleeper & (set -m; env -i ./sleeper &); wait"
    task = asyncio.create_task(shell.run(script))
    await shell.started(3)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not shell.survivors()
    (shell.folder / "go").touch()
    assert (await other).stdout == "spared\n"


async def test_cancelling_again_during_clean_up(shell, either_watcher):
    task = asyncio.create_task(shell.run("trap '' TERM; echo $$ >> pids; ./sleeper & ./sleeper"))
    await shell.started(3)
    while not task.done():
        task.cancel()
        await asyncio.sleep(0)
    assert task.cancelled()
    assert not shell.survivors()


@pytest.mark.parametrize("steps", range(3))
async def test_cancelling_around_the_spawn_leaves_nothing(shell, steps):
    before = psutil.Process().children(), psutil.Process().num_fds()
    task = asyncio.create_task(shell.run("sleep 60", stdin=b"x" * 200_000))
    for _ in range(steps):
        await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (psutil.Process().children(), psutil.Process().num_fds()) == before


async def test_background_children_end_with_the_command(shell):
    done = await shell.run("./sleeper & until [ -s pids ]; do sleep 0.01; done; echo done")
    await shell.started(1)
    assert done == Completed(0, "done\n", "", False, False)
    assert not shell.survivors()


async def test_an_escaped_writer_does_not_hold_the_call(shell):
    done = await shell.run("./detach sh -c 'echo $$ > pids; exec yes' & until [ -s pids ]; do :; done")
    await shell.started(1)
    assert (done.exit_code, done.timed_out) == (0, False)


async def test_output_through_process_substitution_arrives(shell):
    assert (await shell.run("exec > >(sort); echo b; echo a")).stdout == "a\nb\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": {"SMALL": "x", "BIG": "x" * 5_000_000}}, "variable BIG, at 5,000,000 bytes.*stdin"),
        ({"env": {"TEXT": "a\0b"}}, "variable TEXT holds a NUL.*stdin"),
        ({"env": {"TEXT": "\ud800"}}, "variable TEXT holds a character"),
        ({"env": {"A=B": ""}}, "'A=B' cannot be the name"),
        ({"env": {"PATH": "no-such-folder"}}, "bash: the program.*not found.*PATH"),
        ({"cwd": "no-such-folder"}, "no-such-folder is missing"),
    ],
)
async def test_spawn_errors_name_cause_and_remedy(shell, options, message):
    with pytest.raises(CannotStart, match=message):
        await shell.run("true", **options)


async def test_nothing_runs_unlisted(shell):
    shell.processes = Processes(shell.folder / "sleeper" / "processes")
    with pytest.raises(CannotStart, match="cannot be written"):
        await shell.run("touch ran")
    assert not (shell.folder / "ran").exists()
