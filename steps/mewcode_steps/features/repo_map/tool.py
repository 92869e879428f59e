"""RepoMap: outlines a repository, with the definitions that the rest of it leans on first."""

import hashlib
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from mewcode.config.settings import Settings
from mewcode.files.model import ListOf
from mewcode.process.commands import CannotStart
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.features.repo_map.languages import language_of
from mewcode_steps.tools.files import compute
from mewcode_steps.tools.paths import SystemText, locate, require_folder, show
from mewcode_steps.tools.patterns import GlobPattern
from mewcode_steps.tools.search import find_files

MAX_FILES = 30_000
MIN_TOKENS, MAX_TOKENS = 200, 12_000
WINDOW_SHARE = 8
READING_SECONDS, MAX_SECONDS = 15, 120


class RepoMapArguments(ToolArguments):
    path: SystemText = Field(default=".", description="The folder to map.")
    focus: ListOf[SystemText] = Field(
        default_factory=list, max_length=50, description="Files, folders or names to centre the map on."
    )
    max_tokens: int = Field(default=2000, ge=MIN_TOKENS, description="The size of the map.")


class _SourceFiles(GlobPattern):
    def matches(self, path: str) -> bool:
        return language_of(path) is not None


class RepoMap(Tool[RepoMapArguments]):
    name = "RepoMap"
    description = (
        "Get an outline of the repository's code: its classes, functions and types with their signatures and "
        "line numbers, ranked by how much other files use them. Good for an overview of unfamiliar code."
    )
    arguments = RepoMapArguments
    read_only = True
    deferred = True

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        return getattr(options, "kind", "") != "review"

    def access(self, arguments: RepoMapArguments, directory: Path) -> Access:
        return Access(reads=(locate(arguments.path, directory),))

    async def run(self, arguments: RepoMapArguments, context: ToolContext) -> ToolOutput:
        folder = locate(arguments.path, context.directory)
        require_folder(folder, context)
        names = await find_files(folder, _SourceFiles("*", folder), None, MAX_FILES + 1, context)
        if len(names) > MAX_FILES:
            raise ToolError(f"There are over {MAX_FILES:,} source files here. Give a subfolder as path.")
        if not names:
            return ToolOutput("No source files in a language that RepoMap knows. Use ListDir or Glob.")
        window = context.agent.model.info.context_window if context.agent else WINDOW_SHARE * MAX_TOKENS

        def request() -> bytes:
            values = {
                "folder": str(folder),
                "labels": {name: show(folder / name, context) for name in names},
                "focus": _focus(arguments.focus, folder, context),
                "tokens": min(arguments.max_tokens, MAX_TOKENS, max(window // WINDOW_SHARE, MIN_TOKENS)),
                "seconds": READING_SECONDS,
                "cache_file": _cache_file(context),
            }
            return json.dumps(values).encode()

        return ToolOutput(await _build(await compute(1000 * len(names), request), context))


def _focus(given: Sequence[str], folder: Path, context: ToolContext) -> tuple[list[str], list[str]]:
    """The paths, relative to `folder`, and the words."""
    paths, words = [], []
    for each in given:
        places = [locate(each, start) for start in (context.directory, folder)]
        found = [place for place in places if folder in place.parents and os.path.exists(place)]
        if found and context.may_read(found[0]):
            paths.append(str(found[0].relative_to(folder)))
        elif language_of(each) or "/" in each:
            words.append(each)
        else:
            words += each.translate(str.maketrans(".:,()#", "      ")).split()
    return paths, words[:50]


def _cache_file(context: ToolContext) -> str:
    """In the run's own folder, which agents cannot read, and which is removed with the run."""
    workspace = hashlib.sha256(os.fsencode(context.root)).hexdigest()[:12]
    return str(context.phase.run.folder / f"repo-map-{workspace}.json") if context.phase else ""


async def _build(request: bytes, context: ToolContext) -> str:
    # Started away from the repository, whose modules must never be imported.
    argv = [sys.executable, "-P", "-m", f"{__package__}.builder"]
    try:
        done = await context.processes.run(
            argv,
            cwd=Path("/"),
            env=context.secrets.environment(),
            stdin=request,
            timeout=MAX_SECONDS,
            max_output=10 * MAX_TOKENS,
        )
    except CannotStart as error:
        raise ToolError(str(error)) from error
    if done.timed_out:
        raise ToolError(f"The map was not ready after {MAX_SECONDS} s. Give a subfolder as path.")
    if done.exit_code:
        cause = done.stderr.strip().rpartition("\n")[2][:300] or f"exit code {done.exit_code}"
        raise ToolError(f"The map could not be built ({cause}). Try a subfolder, or use Glob and Grep.")
    return done.stdout
