import asyncio
import os
import subprocess
import sys

import psutil

from mewcode.process.commands import Processes
from mewcode.process.descendants import TOKEN_VARIABLE, ProcessList, start_time

OWNER = """
import asyncio, os, pathlib, sys
from mewcode.process.commands import Processes
processes = Processes(pathlib.Path(sys.argv[1]))
if sys.argv[2:]:
    asyncio.run(processes.run(["bash", "-c", sys.argv[2]], cwd=".", env=os.environ, max_output=100))
else:
    print(asyncio.run(processes.end_leftovers()), "psutil" in sys.modules)
"""


async def kill_owner_of(shell, script, count):
    owner = subprocess.Popen([sys.executable, "-c", OWNER, shell.registry, script], cwd=shell.folder)
    try:
        await shell.started(count)
        async with asyncio.timeout(20):
            while not ProcessList(shell.registry).read()[1]:
                await asyncio.sleep(0.01)
    finally:
        owner.kill()
        owner.wait()


async def test_a_killed_owners_children_are_ended(shell):
    await kill_owner_of(shell, "(./detach ./sleeper &); env -i ./sleeper & exec env -i ./sleeper", 3)
    assert len(shell.survivors()) == 3
    assert await Processes(shell.registry).end_leftovers() == 3
    assert not shell.survivors()
    assert await Processes(shell.registry).end_leftovers() == 0


async def test_a_child_without_environment_or_leader_is_ended(shell):
    await kill_owner_of(shell, "env -i ./sleeper & exec ./sleeper", 2)
    [(leader, _)] = ProcessList(shell.registry).read()[1]
    psutil.Process(leader).kill()
    await Processes(shell.registry).end_leftovers()
    assert not shell.survivors()


async def test_a_daemon_lives_until_the_run_ends(shell):
    await shell.run("./detach ./sleeper >/dev/null 2>&1 & until [ -s pids ]; do sleep 0.01; done")
    await shell.started(1)
    assert await Processes(shell.folder / "another-run").end_leftovers() == 0
    assert shell.survivors()
    assert await shell.processes.end_leftovers() == 1
    assert not shell.survivors()


async def test_a_reused_id_is_spared(shell):
    stranger = subprocess.Popen(
        ["bash", "-c", "./sleeper & exec ./sleeper"], cwd=shell.folder, start_new_session=True
    )
    await shell.started(2)
    registry = ProcessList(shell.registry)
    registry.add_owner("earlier")
    registry.add_child(stranger.pid, start_time(stranger.pid) - 5)
    assert await shell.processes.end_leftovers() == 0
    stranger.kill()
    stranger.wait()
    assert await shell.processes.end_leftovers() == 0
    assert len(shell.survivors()) == 1


async def test_a_resume_from_inside_a_command_spares_its_ancestors(shell):
    env = {**os.environ, "OWNER": OWNER}
    done = await shell.run(f'{sys.executable} -c "$OWNER" state/processes | cat; echo alive', env=env)
    assert done.stdout == "0 True\nalive\n"


async def test_nested_runs_keep_the_outer_token(shell):
    done = await shell.run(f"echo ${TOKEN_VARIABLE}", env={**os.environ, TOKEN_VARIABLE: "outer.4"})
    [token] = ProcessList(shell.registry).read()[0]
    assert done.stdout == f"outer.4 {token}.1\n"


def test_no_command_means_no_file_and_no_scan(shell):
    assert subprocess.check_output([sys.executable, "-c", OWNER, shell.registry]) == b"0 False\n"
    assert not shell.registry.parent.exists()


def test_a_torn_record_loses_only_itself(tmp_path):
    registry = ProcessList(tmp_path / "processes")
    registry.add_owner("first")
    assert registry.path.stat().st_mode & 0o777 == 0o600
    intact = registry.path.stat().st_size
    registry.add_child(12345, 678.9)
    whole = registry.path.read_bytes()
    assert registry.read() == ({"first"}, {(12345, 678.9)})
    for size in range(intact, len(whole)):
        registry.path.write_bytes(whole[:size])
        registry.add_owner("second")
        assert registry.read() == ({"first", "second"}, set())
