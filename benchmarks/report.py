"""Turns results into Markdown tables, and puts them into the manual."""

import os
import platform
import re
import sqlite3
import subprocess
from importlib.metadata import version
from pathlib import Path

import peers
import psutil
from harness import CACHE, ROOT

PAGE = ROOT / "docs" / "performance.md"


def setting():
    described = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", described.read_text()) if described.exists() else None
    disks = [each for each in psutil.disk_partitions(all=True) if CACHE.is_relative_to(each.mountpoint)]
    disk = max(reversed(disks), key=lambda each: len(each.mountpoint)).fstype
    git = subprocess.run(["git", "--version"], capture_output=True, text=True, check=True).stdout.split()[2]
    libraries = ", ".join(f"{name} {version(name)}" for name in ("anthropic", "openai"))
    return {
        "Hardware": f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB of memory, {disk}, {platform.system()}",
        "Versions": f"MewCode {version('mewcode')} with {libraries}; Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}, git {git}",
        "Peers": peers.versions(),
    }


def tables(lines, results):
    """By name. Lines of one class make one table."""
    found = {}
    for line in lines:
        rows = found.setdefault(type(line).__name__.lower(), [line.HEADINGS, ["---"] * len(line.HEADINGS)])
        rows.append(line.cells)
    texts = {name: "\n".join(f"| {' | '.join(row)} |" for row in rows) for name, rows in found.items()}
    facts = dict.fromkeys(f"- {name}: {fact}." for each in results for name, fact in each.setting.items())
    rounds = sorted({max(map(len, each.samples.values()), default=0) for each in results} - {0, 1}) or [1]
    return texts | {"setting": "\n".join([f"- Rounds: {' or '.join(map(str, rounds))}.", *facts])}


def rewritten(page, texts):
    """The page with each table between `<!-- NAME -->` and `<!-- end -->`."""
    for name, text in texts.items():
        before, marker, rest = page.partition(f"<!-- {name} -->\n")
        _, end, after = rest.partition("<!-- end -->")
        if not end:
            raise SystemExit(f"{PAGE} has no place for a table. Add <!-- {name} --> and <!-- end --> lines.")
        page = f"{before}{marker}\n{text}\n\n{end}{after}"
    return page
