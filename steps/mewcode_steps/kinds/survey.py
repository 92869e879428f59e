"""`survey`: lists work that a job could take on. An item's text changes when it deserves another look."""

import os
import re
import textwrap
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from mewcode.base.errors import MewError, PhaseFailure, suggest
from mewcode.config.sandbox import Network
from mewcode.engine.context import Context
from mewcode.expressions.fields import Templated, Text
from mewcode.expressions.shapes import ANYTHING, SCALAR, Shape
from mewcode.process.git import Git, GitError
from mewcode.project.dependencies import install_command, managers
from mewcode.project.folders import MADE_BY_TOOLS
from mewcode.sandbox.home import OFFLINE
from mewcode.spec.phase import Phase
from mewcode.workspace.trees import empty_tree
from mewcode_steps.kinds.check import Script
from mewcode_steps.kinds.upgrade import require_worktree
from mewcode_steps.tools.environment import run_in_project, sandbox_for, set_up

FIRST_LOOK = "HEAD~20"
MAX_REMEMBERED = 500
MAX_NOTES = 10
_NO_MEMORY: dict[str, Any] = {
    "seen": None,
    "branch": None,
    **{name: [] for name in ("done", "failed", "given_up", "notes", "unmerged")},
}
_KINDS_OF_FILE = {
    "tests": r"(^|/)(tests?|specs?|__tests__|testdata|fixtures)/"
    r"|(^|/)(test_[^/]*|conftest\.py|tests?\.[a-z]+)$|[._-](test|spec)\.[a-z]+$|Tests?\.[a-z]+$",
    "docs": r"\.(md|mdx|markdown|rst|adoc)$|(^|/)(docs?|documentation|man)/|(^|/)README[^/]*$",
    "generated": "|".join(MADE_BY_TOOLS.values()),
    "source": r"\.(py|[cm]?js|jsx|ts|tsx|vue|svelte|go|rs|rb|java|kt|scala|swift"
    r"|c|cc|cpp|h|hpp|cs|php|exs?|lua|sh)$",
}
_NOT_SEARCHED = (":!*.lock", ":!*.min.js", ":!vendor", ":!third_party")


def _is(path: str, *kinds: str) -> bool:
    return any(re.search(_KINDS_OF_FILE[kind], path) for kind in kinds)


def outside_of(paths: list[str], scope: str) -> list[str]:
    """A filter: the paths that are not among `docs`, `tests`, `no_tests` or `anything`."""
    if scope not in (scopes := ("anything", "docs", "tests", "no_tests")):
        raise ValueError(f"there is no kind of file '{scope}'. {suggest(scope, scopes)}")
    if scope == "anything":
        return []
    return [path for path in paths if _is(path, scope.removeprefix("no_")) == scope.startswith("no_")]


def settled(survey: dict[str, Any], succeeded: bool, note: str, **more: Any) -> dict[str, Any]:
    """A filter: the survey's `memory` after work on its items. One that has failed twice is given up."""
    memory, items = survey["memory"], survey["items"]
    if succeeded:
        new = {"seen": survey["mark"], "done": (memory["done"] + items)[-MAX_REMEMBERED:]}
    else:
        again = [item for item in items if item in memory["failed"]]
        new = {
            "failed": (memory["failed"] + items)[-MAX_REMEMBERED:],
            "given_up": (memory["given_up"] + again)[-MAX_REMEMBERED:],
        }
    notes = [*memory["notes"], textwrap.shorten(note[:2000], 300, placeholder="...")][-MAX_NOTES:]
    return {**memory, **new, "notes": notes, **more}


class SurveyPhase(Phase):
    kind = "survey"

    survey: Templated[Literal["commit", "code", "sources", "dependencies", "comments"]]
    memory: Templated[dict[str, Any] | None] = None
    limit: Templated[Annotated[int, Field(ge=1)] | None] = None
    markers: Text = "TODO|FIXME|XXX|HACK"
    install: Script = ""
    outdated: Script = ""
    network: Templated[Network] = False

    async def perform(self, context: Context) -> Mapping[str, Any]:
        context.workspace.require_git("A survey")
        memory = _NO_MEMORY | (self.memory or {})
        found = await context.journal.effect(
            context.path("found"), lambda: self._look(context, memory["seen"])
        )
        known = {*memory["done"], *memory["given_up"]}
        return {
            "items": [item for item in found["items"] if item not in known][: self.limit],
            "given_up": [item for item in found["items"] if item in memory["given_up"]],
            "mark": found["mark"],
            "memory": memory,
        }

    async def _look(self, context: Context, since: str | None) -> dict[str, Any]:
        git = Git(context.workspace.directory, {"GIT_LITERAL_PATHSPECS": "0"})
        if not (head := await git.commit_of("HEAD")):
            raise MewError("There is no commit to look at yet. Commit the project first.")
        match self.survey:
            case "commit":
                items = [f"commit {head}"]
            case "dependencies":
                items = await self._outdated(context)
            case "comments":
                # Without line numbers, so that code which only moved is no news.
                mark = await git.run("hash-object", "--stdin", stdin=await self._grep(git))
                lines = (await self._grep(git, "-n")).decode(errors="replace").split("\n")[:-1]
                return {"items": [line[:1000] for line in lines], "mark": mark.decode().strip()}
            case _:
                items = await self._changed_files(git, context, since)
        return {"items": items, "mark": head}

    async def _grep(self, git: Git, *options: str) -> bytes:
        plain = Git(git.directory, git.env, ("grep.lineNumber=false", "grep.column=false"))
        try:
            return await plain.run(
                "grep", "--no-color", "-IwE", *options, "-e", self.markers, "--", ".", *_NOT_SEARCHED
            )
        except GitError as error:
            if error.exit_code == 1:
                return b""
            raise

    async def _changed_files(self, git: Git, context: Context, since: str | None) -> list[str]:
        seen = since and await git.commit_of(since)
        start = (seen and await git.ask("merge-base", seen, "HEAD")) or await git.commit_of(FIRST_LOOK)
        start = start or empty_tree(context.workspace.require_git("A survey"))
        listed = await git.run(
            "diff", "-z", "--raw", "--no-abbrev", "--no-renames", "--relative", start, "HEAD"
        )
        fields, items = os.fsdecode(listed).split("\0")[:-1], []
        for header, name in zip(fields[::2], fields[1::2], strict=True):
            *_, blob, status = header.split()
            is_wanted = self.survey == "code" or (_is(name, "source") and status != "D")
            if is_wanted and not _is(name, "docs", "tests", "generated"):
                items.append(f"{name} ({blob[:10]})")
        return items

    async def _outdated(self, context: Context) -> list[str]:
        workspace, tree = context.workspace, require_worktree(context, "A survey of dependencies")
        if tree.layout.setup:
            tree.layout.setup = None  # a resumed run tries again
        command = self.install.strip() or install_command(workspace.project)
        await set_up(workspace, True, force=True, command=command, network=self.network)
        if tree.layout.setup:
            raise PhaseFailure("setup", f"The dependencies could not be installed, as {tree.layout.setup}")

        async def ask(command: str) -> tuple[int, str, str]:
            sandbox = sandbox_for(workspace, True, self.network)
            # Told that it is offline, a tool would list what its cache knows.
            done = await run_in_project(
                workspace, sandbox, command, env=dict.fromkeys(OFFLINE, ""), merge_stderr=False
            )
            return done.exit_code, done.stdout, done.stderr

        if self.outdated.strip():
            code, stdout, stderr = await ask(self.outdated)
            if code:
                raise PhaseFailure(
                    "command", f"`{self.outdated}` exited with {code}.\n{stderr[-1000:]}".strip()
                )
            return stdout.strip().splitlines()
        if not (found := managers(workspace.project)):
            raise MewError(
                "MewCode cannot list this project's outdated dependencies. Give `outdated` a command."
            )
        return [item for each in found for item in await each.outdated(ask)]

    def result_fields(self) -> Mapping[str, Shape]:
        return {"items": [SCALAR], "given_up": [SCALAR], "mark": SCALAR, "memory": ANYTHING}
