"""Where a project's work goes: its remote, and the GitHub repository behind that."""

import asyncio
import base64
import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from mewcode.base.errors import UsageError, suggest
from mewcode.config.github import REPOSITORY, GitHubSettings
from mewcode.config.variables import expand
from mewcode.process.git import Git, GitError, find_root

PUBLIC_API = "https://api.github.com"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Destination:
    settings: GitHubSettings = field(repr=False)
    root: Path | None
    """None outside git."""
    remote: str | None
    repository: str | None
    """None if the project is not on GitHub."""
    api: str

    def token(self) -> str:
        if not (
            token := self._given_token() or _token_of_gh(urlsplit(web_address(self.api)).netloc, self.root)
        ):
            raise UsageError(
                f"{self.repository} on GitHub needs a token. Run `gh auth login`, or set GITHUB_TOKEN."
            )
        return token

    def _given_token(self) -> str:
        if self.settings.token:
            token = expand(self.settings.token, "github.token")
        elif not (token := os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or ""):
            return ""
        if not re.fullmatch(r"[!-~]+", token.strip()):
            raise UsageError(
                "The GitHub token has spaces or other characters that no token has. Copy it anew."
            )
        return token.strip()

    def require_repository(self, kind: str) -> str:
        if self.repository is None:
            raise UsageError(
                f"For {kind}, the project needs a remote on {web_address(self.api)}. "
                "Add one, or set github.repository in the configuration."
            )
        return self.repository

    def require_root(self) -> Path:
        if self.root is None:
            raise UsageError("Publishing changes needs a git repository. Run `git init` in the project.")
        return self.root

    def git(self) -> Git:
        """git sends the token only to addresses on the configured host. It is never an argument."""
        try:
            token = self._given_token() if self.repository else None
        except UsageError:
            token = None
        if not token:  # git may have credentials of its own, such as gh's
            return Git(self.require_root(), filterless=True)
        scope, login = f"http.{web_address(self.api)}/", base64.b64encode(f"x-access-token:{token}".encode())
        settings = [
            (f"{scope}.extraHeader", ""),  # takes away the header that a CI checkout leaves
            (f"{scope}.extraHeader", f"Authorization: Basic {login.decode()}"),
            (f"{scope}.followRedirects", "false"),
        ]
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        env = {"GIT_CONFIG_COUNT": str(first + len(settings))}
        for index, (name, value) in enumerate(settings, first):
            env |= {f"GIT_CONFIG_KEY_{index}": name, f"GIT_CONFIG_VALUE_{index}": value}
        return Git(self.require_root(), env, filterless=True)

    async def talk(self, command: str, *args: str, patience: float = 600) -> str:
        """A git command that reaches the remote."""
        try:
            async with asyncio.timeout(patience):
                return await self.git().text(command, *args)
        except TimeoutError:
            raise GitError(f"The remote '{self.remote}' did not finish git {command} in time.") from None

    async def heads(self, *names: str, patience: float = 600) -> tuple[str | None, dict[str, str]]:
        """The remote's default branch, and the tips of that and of the named branches."""
        assert self.remote
        refs = [f"refs/heads/{name}" for name in names]
        answer = await self.talk("ls-remote", "--symref", "--", self.remote, "HEAD", *refs, patience=patience)
        default, tips = None, {}
        for value, _, ref in (line.partition("\t") for line in answer.splitlines()):
            if value.startswith("ref: "):
                default = value.removeprefix("ref: refs/heads/") if ref == "HEAD" else default
            elif ref in refs:
                tips[ref.removeprefix("refs/heads/")] = value
            elif ref == "HEAD" and default:
                tips[default] = value
        return default, tips

    async def tips(self, *names: str) -> tuple[str | None, dict[str, str]]:
        """As `heads`, and the commits are then here. No ref moves. Without a remote, the local branches'."""
        git = Git(self.require_root(), filterless=True)
        if not self.remote:
            tips = {name: await git.commit_of(f"refs/heads/{name}") for name in names}
            return None, {name: tip for name, tip in tips.items() if tip}
        default, found = await self.heads(*names)
        await self.fetch(*found.values())
        return default, found

    async def fetch(self, *commits: str) -> None:
        """Those that are not here yet. No ref moves."""
        git = Git(self.require_root(), filterless=True)
        if self.remote and (missing := [each for each in set(commits) if not await git.commit_of(each)]):
            options = (
                "--quiet",
                "--no-tags",
                "--no-write-fetch-head",
                "--no-recurse-submodules",
                "--refmap=",
            )
            await self.talk("fetch", *options, "--", self.remote, *missing)


@cache
def _token_of_gh(host: str, project: Path | None) -> str:
    """Never from a `gh` inside the project, where an agent could have put it."""
    folders = (each for each in map(Path, os.get_exec_path()) if each.is_absolute())
    outside = (str(each) for each in folders if not (project and each.is_relative_to(project)))
    if program := shutil.which("gh", path=os.pathsep.join(outside)):
        with suppress(OSError, subprocess.SubprocessError):
            argv = [program, "auth", "token", "--hostname", host]
            done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=True)
            return found[0].decode() if (found := re.fullmatch(rb"[!-~]+", done.stdout.strip())) else ""
    return ""


async def find_destination(settings: GitHubSettings, directory: Path) -> Destination:
    api, root = _api_address(settings), await find_root(directory)
    remote = await _remote(settings, root) if root else None
    repository = settings.repository and expand(settings.repository, "github.repository")
    if repository and not REPOSITORY.fullmatch(repository):
        raise UsageError(f"github.repository is '{repository}'. Write it as OWNER/NAME.")
    if root and remote and not repository:
        git = Git(root, filterless=True)
        written = await git.ask("config", "--get", f"remote.{remote}.url") or ""
        repository = repository_in(written, api) or repository_in(
            await git.text("remote", "get-url", "--", remote), api
        )
    return Destination(settings, root, remote, repository or None, api)


async def _remote(settings: GitHubSettings, root: Path) -> str | None:
    names = (await Git(root, filterless=True).text("remote")).splitlines()
    if (wanted := settings.remote or "origin") in names:
        return wanted
    if settings.remote:
        hint = suggest(wanted, names) or f"Run: git remote add {wanted} URL"
        raise UsageError(f"github.remote is '{wanted}', and this repository has no such remote. {hint}")
    if len(names) > 1:
        raise UsageError(f"No remote is named origin. Set github.remote to one of: {', '.join(names)}.")
    return names[0] if names else None


def _api_address(settings: GitHubSettings) -> str:
    written = settings.base_url and expand(settings.base_url, "github.base_url")
    address = (written or os.environ.get("GITHUB_API_URL") or PUBLIC_API).strip().rstrip("/")
    try:
        parts = urlsplit(address)
        is_private = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
        if is_private and parts.hostname and parts.port != 0 and not (parts.username or parts.query):
            return address
    except ValueError:
        pass
    raise UsageError(
        "github.base_url must be an https address without a login, such as https://git.example.com/api/v3."
    )


def web_address(api: str) -> str:
    """Where the repositories are. An Enterprise Server has its API under a path of the same host."""
    parts = urlsplit(api)
    return f"{parts.scheme}://{parts.netloc if parts.path else parts.netloc.removeprefix('api.')}"


def repository_in(url: str, api: str) -> str | None:
    """OWNER/NAME, if the remote's URL leads to the GitHub that `api` belongs to."""
    found = re.fullmatch(r"[\w+]+://(?:[^/]*@)?([^/:]+)(?::\d+)?/(.+)", url) or re.fullmatch(
        r"(?:[^/@]*@)?([^/:]+):/?(.+)", url
    )
    host = urlsplit(web_address(api)).hostname
    if not found or found[1].lower() not in (host, f"ssh.{host}", f"www.{host}"):
        return None
    name = found[2].rstrip("/").removesuffix(".git")
    return name if REPOSITORY.fullmatch(name) else None
