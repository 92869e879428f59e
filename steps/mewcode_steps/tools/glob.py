"""Glob: finds files by name."""

from pathlib import Path

from pydantic import Field

from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolOutput
from mewcode_steps.tools.paths import SystemText, locate, require_folder, show
from mewcode_steps.tools.patterns import GlobPattern
from mewcode_steps.tools.results import fit
from mewcode_steps.tools.search import find_files

MAX_FILES = 500


class GlobArguments(ToolArguments):
    pattern: SystemText = Field(
        description="Relative to path, such as src/**/*.{ts,tsx}. With no slash, as in *.py, any depth."
    )
    path: SystemText = Field(default=".", description="The folder to search.")


class Glob(Tool[GlobArguments]):
    name = "Glob"
    description = (
        "Find files by name, and get their sorted paths. Includes dotfiles. Skips what .gitignore excludes; "
        "to look inside an ignored folder, give it as path."
    )
    arguments = GlobArguments
    read_only = True

    def access(self, arguments: GlobArguments, directory: Path) -> Access:
        return Access(reads=(locate(arguments.path, directory),))

    async def run(self, arguments: GlobArguments, context: ToolContext) -> ToolOutput:
        folder = locate(arguments.path, context.directory)
        require_folder(folder, context)
        names = await find_files(folder, GlobPattern(arguments.pattern, folder), None, MAX_FILES + 1, context)
        lines, more = fit((show(folder / name, context) for name in names), MAX_FILES)
        if more:
            lines.append(f"[Cut after the first {len(lines)} files. Narrow the pattern or the path.]")
        return ToolOutput("\n".join(lines) or "No files match. Ignored files and symlinks are not listed.")
