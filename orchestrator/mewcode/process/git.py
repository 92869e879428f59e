"""Runs git for MewCode's own purposes: no prompts, and none of the programs that a repository names."""

import asyncio
import os
import signal
from collections.abc import AsyncIterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mewcode.base.errors import MewError

# Hooks, aliases and `rebase --exec` set these for their own repository.
_INHERITED = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_ATTR_SOURCE",
        "GIT_COMMON_DIR",
        "GIT_CONFIG",
        "GIT_CONFIG_PARAMETERS",
        "GIT_DIFF_OPTS",
        "GIT_DIR",
        "GIT_EXTERNAL_DIFF",
        "GIT_GLOB_PATHSPECS",
        "GIT_ICASE_PATHSPECS",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_NAMESPACE",
        "GIT_NOGLOB_PATHSPECS",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_QUARANTINE_PATH",
        "GIT_WORK_TREE",
    }
)
_ENVIRONMENT = {
    "GCM_INTERACTIVE": "never",
    "GIT_ASKPASS": "",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
    "MEWCODE_EMPTY": "",
    "SSH_ASKPASS_REQUIRE": "never",
}
_SETTINGS = (
    "color.ui=false",
    "core.fsmonitor=",
    f"core.hooksPath={os.devnull}",
    "core.quotePath=false",
    "core.safecrlf=false",
    "diff.suppressBlankEmpty=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
_DIFF_COMMANDS = frozenset({"diff", "diff-files", "diff-index", "diff-tree", "log", "show"})
_DIFF_OPTIONS = ("--no-ext-diff", "--no-textconv", "--no-color", "--src-prefix=a/", "--dst-prefix=b/")
# These read no file's content, which saves the process that looks up the filters.
_NEVER_FILTERED = frozenset(
    {
        "check-attr",
        "config",
        "for-each-ref",
        "merge-base",
        "rev-list",
        "rev-parse",
        "symbolic-ref",
        "update-ref",
    }
)
_NO_REPOSITORY = (
    "not a git repository",
    "must be run in a work tree",
    "gitfile does not point to a valid repository",
    "invalid gitfile format",
)


class GitError(MewError):
    """git failed; the message holds its own words."""

    def __init__(self, message: str, exit_code: int | None = None, output: bytes = b"") -> None:
        super().__init__(message)
        self.output = output
        self.exit_code = exit_code

    @property
    def no_repository(self) -> bool:
        """Whether git found no working tree, or only a `.git` that leads nowhere."""
        return any(words in str(self) for words in _NO_REPOSITORY)


class GitMissing(GitError):
    """git is not installed."""


@dataclass(frozen=True)
class Git:
    """git, as run in one directory. Paths among the arguments are literal, never patterns."""

    directory: Path
    env: Mapping[str, str] = field(default_factory=dict)
    settings: tuple[str, ...] = ()
    """Configuration, each as `name=value`."""
    filterless: bool = False
    """The caller knows that no filter can apply, so none is looked up."""

    async def run(self, command: str, *args: str, stdin: bytes | AsyncIterable[bytes] = b"") -> bytes:
        """The command's output. Raises GitError unless it exits with 0."""
        options = [word for setting in (*_SETTINGS, *self.settings) for word in ("-c", setting)]
        if not self.filterless and command not in _NEVER_FILTERED:
            # Unlike -c, --config-env copes with "=" in a filter's name.
            options += [
                f"--config-env=filter.{name}.{key}=MEWCODE_EMPTY"
                for name in await self.filters()
                for key in ("clean", "smudge", "process", "required")
            ]
        if command in _DIFF_COMMANDS:
            args = (*_DIFF_OPTIONS, *args)
        process = await self._start(*options, command, *args)
        stdout, stderr = await _communicate(process, stdin)
        if process.returncode:
            reason = stderr.decode(errors="replace").strip() or f"exit code {process.returncode}"
            raise GitError(f"git {command} failed in {self.directory}: {reason}", process.returncode, stdout)
        return stdout

    async def text(self, command: str, *args: str) -> str:
        """The output without its last newline."""
        return os.fsdecode(await self.run(command, *args)).removesuffix("\n")

    async def ask(self, command: str, *args: str) -> str | None:
        """Like `text`, but None when git exits with 1, its way to say "there is none"."""
        try:
            return await self.text(command, *args)
        except GitError as error:
            if error.exit_code == 1:
                return None
            raise

    async def commit_of(self, ref: str) -> str | None:
        return await self.ask("rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}")

    async def filters(self) -> set[str]:
        """The names of the configured filters, such as `lfs`."""
        keys = await self.ask("config", "-z", "--name-only", "--get-regexp", r"^filter\..+\.")
        return {key.removeprefix("filter.").rpartition(".")[0] for key in (keys or "").split("\0") if key}

    async def _start(self, *args: str) -> asyncio.subprocess.Process:
        inherited = {name: value for name, value in os.environ.items() if name not in _INHERITED}
        try:
            return await asyncio.create_subprocess_exec(
                "git",
                *args,
                cwd=self.directory,
                env={**inherited, **_ENVIRONMENT, **self.env},
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                start_new_session=True,  # a terminal's Ctrl-C is for MewCode to handle
            )
        except OSError as error:
            if isinstance(error, FileNotFoundError) and error.filename == "git":
                raise GitMissing("git was not found. Install it, or add it to PATH.") from None
            raise GitError(f"Could not run git in {self.directory}: {error.strerror}.") from error


async def _communicate(
    process: asyncio.subprocess.Process, stdin: bytes | AsyncIterable[bytes]
) -> tuple[bytes, bytes]:
    assert process.stdin and process.stdout and process.stderr
    ended = asyncio.gather(process.stdout.read(), process.stderr.read(), process.wait())
    try:
        with suppress(BrokenPipeError, ConnectionResetError):  # git gave up; its stderr says why
            if isinstance(stdin, bytes):
                process.stdin.write(stdin)
            else:
                async for chunk in stdin:
                    process.stdin.write(chunk)
                    await process.stdin.drain()
        process.stdin.close()
        stdout, stderr, _ = await asyncio.shield(ended)
    except BaseException:
        if not ended.done():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.stdin.close()
        await asyncio.shield(ended)
        raise
    return stdout, stderr


def inside_repository(directory: Path) -> bool:
    """A quick guess that starts no process; `find_root` is the authority."""
    directory = directory.resolve()
    return any(os.path.lexists(folder / ".git") for folder in (directory, *directory.parents))


async def current_branch(root: Path) -> str | None:
    ref = await Git(root, filterless=True).ask("symbolic-ref", "--quiet", "HEAD")
    return ref and ref.removeprefix("refs/heads/")


async def find_root(directory: Path) -> Path | None:
    """The top of the working tree around `directory`; None outside git, or when git is not installed."""
    if not inside_repository(directory):
        return None
    try:
        return Path(await Git(directory).text("rev-parse", "--show-toplevel"))
    except GitMissing:
        return None
    except GitError as error:
        if error.no_repository:
            return None
        raise
