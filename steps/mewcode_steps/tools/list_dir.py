"""ListDir: the entries of one folder."""

import asyncio
import itertools
import os
from pathlib import Path

from pydantic import Field

from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.tools.ignore_rules import IgnoreRules, scope_of
from mewcode_steps.tools.paths import SystemText, locate, printable, real, require_folder
from mewcode_steps.tools.results import fit

MAX_ENTRIES = 500
MAX_SCANNED = 100_000


class ListDirArguments(ToolArguments):
    path: SystemText = Field(default=".", description="The folder to list.")


class ListDir(Tool[ListDirArguments]):
    name = "ListDir"
    description = (
        "List one folder: subfolders first, each ending in /, then files. Includes dotfiles, and leaves "
        "out what .gitignore excludes. To see deeper, use Glob."
    )
    arguments = ListDirArguments
    read_only = True

    def access(self, arguments: ListDirArguments, directory: Path) -> Access:
        return Access(reads=(locate(arguments.path, directory),))

    async def run(self, arguments: ListDirArguments, context: ToolContext) -> ToolOutput:
        folder = locate(arguments.path, context.directory)
        require_folder(folder, context)
        entries, ignored = await asyncio.to_thread(_scan, real(folder), real(context.root))
        labels = []
        for entry in entries:
            if context.may_read(folder / entry.name):
                labels.append(_label(entry))
            if len(labels) > MAX_ENTRIES:
                break
            await asyncio.sleep(0)
        lines, more = fit(labels, MAX_ENTRIES)
        if more:
            lines.append(f"[Cut after the first {len(lines)} entries. Use Glob to select some.]")
        if ignored:
            lines.append(f"[Not shown: {ignored:,} excluded by .gitignore.]")
        return ToolOutput("\n".join(lines) or "[Nothing to list.]")


def _scan(folder: Path, root: Path) -> tuple[list[os.DirEntry[str]], int]:
    """The entries in order, and how many more are ignored."""
    with os.scandir(folder) as scan:
        entries = [entry for entry in itertools.islice(scan, MAX_SCANNED + 1) if entry.name != ".git"]
    if len(entries) >= MAX_SCANNED:
        raise ToolError(f"This folder has {MAX_SCANNED:,} entries or more. Use Glob to select some.")
    rules = IgnoreRules.for_folder(folder, scope_of(folder, root))
    shown = [each for each in entries if not rules.ignores(each.path, each.is_dir(follow_symlinks=False))]
    shown.sort(key=lambda entry: (not entry.is_dir(follow_symlinks=False), entry.name))
    return shown, len(entries) - len(shown)


def _label(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return printable(f"{entry.name} -> {os.readlink(entry.path)}")
    return printable(entry.name) + ("/" if entry.is_dir() else "")
