"""Runs a command, and writes down its times and peak memory: launch.py REPORT COMMAND...

Linux starts a child's peak at its parent's. So the parent must be this small process, not the harness.
"""

import os
import sys
import time

report, *command = sys.argv[1:]
started = time.monotonic()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
ended = time.monotonic()
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
with open(report, "w") as file:
    print(started, ended, peak, os.waitstatus_to_exitcode(status), file=file)
