"""Lists and searches files in a child process: ripgrep if it is installed, else `plain_search`."""

import asyncio
import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mewcode.process.commands import CannotStart, Completed
from mewcode.process.git import Git, GitError
from mewcode_steps.agent.tool import ToolContext, ToolError
from mewcode_steps.tools.files import compute
from mewcode_steps.tools.ignore_rules import Scope, scope_of
from mewcode_steps.tools.paths import real
from mewcode_steps.tools.patterns import GlobPattern

MAX_SECONDS = 30
MAX_OUTPUT_BYTES = 32_000_000
MAX_COLUMNS = 2000
_RIPGREP = ("--no-config", "--no-messages", "--null", "--color=never", "--crlf")
_WALK = ("--hidden", "--glob=!.git", "--no-ignore-dot", "--no-ignore-global", "--no-ignore-messages")
_SCOPES: dict[Scope, tuple[str, ...]] = {
    "repository": (),
    "parents": ("--no-require-git",),
    "folder": ("--no-require-git", "--no-ignore-parent"),
}
_MATCH = re.compile(r"([^\0]+)\0(\d+):([^\n]*)\n")
_versions: dict[str, str] = {}


async def find_files(
    folder: Path, glob: GlobPattern | None, pattern: str | None, limit: int, context: ToolContext
) -> list[str]:
    """The first `limit` files that the agent may read, with a line matching `pattern` if one is given.

    Their names are sorted, and relative to `folder`.
    """
    scope = scope_of(real(folder), real(context.root))
    suffix = glob.suffix if glob else ""
    walk = [*_WALK, *_SCOPES[scope]]
    if suffix:
        # A --glob would also bring back ignored files.
        walk += [f"--type-add=wanted:*{suffix}", "--type=wanted"]
    options = walk + (
        ["--files"] if pattern is None else ["--files-with-matches", f"--regexp={pattern}", "."]
    )
    inherits_rules = scope != "folder" and not (folder / ".git").exists()
    ripgrep = shutil.which("rg")
    if ripgrep and inherits_rules and await _misreads_inherited_rules(ripgrep, context):
        ripgrep = None
    request: dict[str, Any] = {"pattern": pattern, "scope": scope, "suffix": suffix}
    done, more = await asyncio.gather(
        _search(folder, ripgrep, options, request, context), _tracked_yet_ignored(folder, suffix)
    )
    if done.truncated:
        raise ToolError("This folder has too many files to list. Give a narrower path.")
    if ripgrep and pattern and not pattern.isascii():
        # ripgrep reads all as UTF-8. These files have a line that is not.
        others = [*walk, "--files-with-matches", "--invert-match", "--regexp=^.*$", "."]
        more += (await _run([ripgrep, *_RIPGREP, *others], folder, b"", context)).stdout.split("\0")[:-1]
    if more and pattern is not None:
        more = (await _search(folder, None, (), request | {"among": more}, context)).stdout.split("\0")

    def sort() -> list[str]:
        return sorted({name.removeprefix("./") for name in [*done.stdout.split("\0"), *more] if name})

    found: list[str] = []
    for index, name in enumerate(await compute(len(done.stdout), sort), 1):
        if (glob is None or glob.matches(name)) and context.may_read(folder / name):
            found.append(name)
            if len(found) == limit:
                break
        if index % 200 == 0:
            await asyncio.sleep(0)
    return found


async def find_lines(
    folder: Path, files: Sequence[str], pattern: str, limit: int, context: ToolContext
) -> list[tuple[str, int, str]]:
    """The file, number and text of the first `limit` matching lines."""
    # One thread keeps the files in order.
    options = ["--threads=1", "--text", "--with-filename", "--no-heading", "--line-number"]
    options += [f"--max-count={limit}", f"--max-columns={MAX_COLUMNS}", "--max-columns-preview"]
    names = [f"./{name}" for name in files]
    request = {"pattern": pattern, "files": names, "max_count": limit, "max_columns": MAX_COLUMNS}
    options += [f"--regexp={pattern}", *names]
    ripgrep = shutil.which("rg") if pattern.isascii() else None
    done = await _search(folder, ripgrep, options, request, context)
    if ripgrep and "\ufffd" in done.stdout:  # a line that is not UTF-8
        done = await _search(folder, None, options, request, context)
    found: list[tuple[str, int, str]] = []
    position = 0
    # The first `limit` lines are far smaller than the part of the output that is kept.
    while len(found) < limit and (match := _MATCH.match(done.stdout, position)):
        found.append((match[1].removeprefix("./"), int(match[2]), match[3].removesuffix("\r")))
        position = match.end()
    return found


async def _tracked_yet_ignored(folder: Path, suffix: str) -> list[str]:
    """They are part of the project, whatever .gitignore says."""
    try:
        listed = await Git(folder).run("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    except GitError:
        return []
    names = (name for name in map(os.fsdecode, listed.split(b"\0")[:-1]) if name.endswith(suffix))
    return [
        name
        for name in names
        if os.path.realpath(path := real(folder) / name) == str(path) and path.is_file()
    ]


async def _misreads_inherited_rules(ripgrep: str, context: ToolContext) -> bool:
    """Version 14 gets a parent's rule like `src/gen` wrong in a subfolder, and can hide files."""
    if ripgrep not in _versions:
        _versions[ripgrep] = (await _run([ripgrep, "--version"], Path("/"), b"", context)).stdout
    return _versions[ripgrep].startswith("ripgrep 14.")


async def _search(
    folder: Path, ripgrep: str | None, options: Sequence[str], request: dict[str, Any], context: ToolContext
) -> Completed:
    if ripgrep:
        done = await _run([ripgrep, *_RIPGREP, *options], folder, b"", context)
        # 1 is no match, and a silent 2 an unreadable file. Otherwise ripgrep refused the pattern,
        # perhaps for a look-around or a back-reference, which Python has.
        if done.exit_code <= 1 or (done.exit_code == 2 and not done.stderr):
            return done
    # Started away from the searched folder, whose modules must never be imported.
    argv = [sys.executable, "-P", "-m", f"{__package__}.plain_search"]
    done = await _run(argv, Path("/"), json.dumps({**request, "folder": str(real(folder))}).encode(), context)
    if done.exit_code:
        raise ToolError(done.stderr.strip()[-1000:] or f"The search ended with exit code {done.exit_code}.")
    return done


async def _run(argv: Sequence[str], cwd: Path, stdin: bytes, context: ToolContext) -> Completed:
    try:
        done = await context.processes.run(
            argv,
            cwd=cwd,
            env=context.secrets.environment(),
            stdin=stdin,
            timeout=MAX_SECONDS,
            max_output=MAX_OUTPUT_BYTES,
        )
    except CannotStart as error:
        raise ToolError(str(error)) from error
    if done.timed_out:
        raise ToolError(
            f"The search was stopped after {MAX_SECONDS} s. Give a narrower path or a simpler pattern."
        )
    return done
