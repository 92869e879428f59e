"""Grep: finds lines by regular expression."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field

from mewcode.files.encodings import SAMPLE_BYTES, marked_encoding
from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.tools.files import open_regular
from mewcode_steps.tools.lookalikes import with_lookalikes
from mewcode_steps.tools.paths import SystemText, locate, missing, show
from mewcode_steps.tools.patterns import GlobPattern
from mewcode_steps.tools.results import count, fit, shorten
from mewcode_steps.tools.search import find_files, find_lines

MAX_MATCHES = 200
MAX_LINE_CHARACTERS = 300
LOOKALIKES = "[These have a special space or a curly quote where the pattern has a plain one.]"
NO_MATCHES = (
    "No matches. Not searched: binary files, symlinks, files that you may not read, and untracked files "
    "that .gitignore excludes. To search one of those, give it as path."
)


class GrepArguments(ToolArguments):
    pattern: SystemText = Field(
        description="A regular expression, matched within one line. Start with (?i) to ignore case."
    )
    path: SystemText = Field(default=".", description="The folder or file to search.")
    glob: SystemText = Field(default="", description="Only files like this, such as *.py or !tests/**.")


class Grep(Tool[GrepArguments]):
    name = "Grep"
    description = (
        "Search the content of files, and get path:line:text for each matching line. Includes dotfiles. "
        "Skips binary files and what .gitignore excludes; to search something ignored, give it as path."
    )
    arguments = GrepArguments
    read_only = True

    def mended(self, given: dict[str, Any]) -> dict[str, Any]:
        """The usual result holds all that these options of other agents ask for."""
        mended = {
            name: value for name, value in super().mended(given).items() if name not in ("-n", "head_limit")
        }
        if mended.get("output_mode") in ("content", "files_with_matches"):
            del mended["output_mode"]
        for name in ("-i", "case_insensitive", "ignore_case"):
            if mended.pop(name, None) and "pattern" in mended:
                mended["pattern"] = f"(?i){mended['pattern']}"
        return mended

    def access(self, arguments: GrepArguments, directory: Path) -> Access:
        return Access(reads=(locate(arguments.path, directory),))

    async def run(self, arguments: GrepArguments, context: ToolContext) -> ToolOutput:
        path = locate(arguments.path, context.directory)
        if "\n" in arguments.pattern:
            raise ToolError("The pattern has a line break, but lines are matched one at a time. Use one.")
        if not path.exists():
            raise missing(path, context)
        lines = await self._search(path, arguments.pattern, arguments.glob, context)
        if not lines and (wider := with_lookalikes(arguments.pattern)) != arguments.pattern:
            lines = await self._search(path, wider, arguments.glob, context)
            if lines:
                lines.append(LOOKALIKES)
        return ToolOutput("\n".join(lines) or (NO_MATCHES if path.is_dir() else "No matches."))

    async def _search(self, path: Path, pattern: str, only: str, context: ToolContext) -> list[str]:
        if path.is_dir():
            folder = path
            glob = GlobPattern(only, folder) if only else None
            names = await find_files(folder, glob, pattern, MAX_MATCHES + 1, context)
        else:
            _check_searchable(path, context)
            folder, names = path.parent, [path.name]
        files = [name for name in names if os.path.exists(folder / name)]
        found = await find_lines(folder, files, pattern, MAX_MATCHES + 1, context) if files else []
        lines, more = fit(
            (
                f"{show(folder / name, context)}:{line}:{shorten(text, MAX_LINE_CHARACTERS, context.secrets)}"
                for name, line, text in found
            ),
            MAX_MATCHES,
        )
        if more:
            lines.append(f"[Cut after the first {len(lines)} matches. Narrow the pattern, path or glob.]")
        if lost := len(names) - len(files):
            lines.append(f"[Not shown: {count(lost, 'matching file')}, removed or not named in UTF-8.]")
        return lines


def _check_searchable(path: Path, context: ToolContext) -> None:
    if not context.may_read(path):
        raise ToolError(f"You may not read {show(path, context)}.")
    with open_regular(path, context) as file:
        sample = file.read(SAMPLE_BYTES) or b""
    if b"\0" in sample and not marked_encoding(sample):
        raise ToolError(f"{show(path, context)} is a binary file. Inspect it with a suitable command.")
