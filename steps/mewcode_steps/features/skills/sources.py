"""Works out what a skill's source is, and lists its files."""

import asyncio
import ipaddress
import os
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import unquote, urljoin, urlsplit

from mewcode.base.errors import MewError, UsageError
from mewcode.process.git import Git, GitError, GitMissing
from mewcode_steps.features.skills.files import MAX_BYTES
from mewcode_steps.features.skills.packages import (
    PackageEntry,
    archive_entries,
    check_listing,
    file_entry,
    folder_entries,
    safe_path,
)
from mewcode_steps.features.skills.skill import FILE_NAMES

MAX_SECONDS = 120
MAX_REDIRECTS = 5
MAX_CLONE_BYTES = 200 * 1024 * 1024
_DOWNLOADS = (".md", ".zip", ".skill", ".tar", ".tgz", ".tar.gz")
_SCP_STYLE = re.compile(r"\w[\w.-]*@\w[\w.-]*:.+")
_PAGE = re.compile(
    r"(https://(?:github\.com/[^/]+/[^/]+|[^/]+/.+?(?=/-/)))(?:/-)?/(?:tree|blob)/([^/]+)(/.*)?"
)


@dataclass(frozen=True)
class SkillOrigin:
    kind: Literal["local", "git", "download"]
    location: str
    ref: str | None = None
    folder: str = ""
    """Within a repository."""

    @property
    def path(self) -> Path | None:
        """If it is on this machine."""
        return Path(self.location) if self.location.startswith("/") else None

    @property
    def stem(self) -> str:
        """What to call a skill that gives no name."""
        place = PurePosixPath(self.location if self.path else unquote(urlsplit(self.location).path))
        name = place.parent.name if place.name in FILE_NAMES else place.name
        return re.sub(r"[^\w -]", "", name.partition(".")[0])[:64] or "-"


def origin_of(source: str, directory: Path, ref: str | None = None) -> SkillOrigin:
    """Touches nothing. Raises `UsageError`."""
    source = source.strip()
    if not source or not source.isprintable():
        raise UsageError("Give a folder, a git repository or a URL.")
    if ("://" in source or _SCP_STYLE.fullmatch(source)) and ".." in re.split(r"[/\\:]", unquote(source)):
        # It would slip past a rule such as `InstallSkill(https://github.com/acme/*)`.
        raise UsageError("Write the URL without `..`.")
    if _SCP_STYLE.fullmatch(source):
        return SkillOrigin("git", source, ref)
    if "://" not in source:
        path = os.path.normpath(directory / os.path.expanduser(source))
        return SkillOrigin("git" if ref or path.endswith(".git") else "local", path, ref)
    url = source.removeprefix("git+")
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise UsageError(f"That is not a URL: {error}.") from None
    if parts.scheme == "file" and parts.path.startswith("/"):
        path = os.path.normpath(unquote(parts.path))
        return SkillOrigin("git", path, ref) if url != source else origin_of(path, directory, ref)
    if parts.scheme == "ssh":
        return SkillOrigin("git", url, ref)
    _require_https(url)
    if url == source and (page := _PAGE.fullmatch(re.sub(r"[?#].*", "", url))):
        folder = PurePosixPath(unquote(page[3] or "").strip("/"))
        if folder.name in FILE_NAMES or not folder.name.lower().endswith(_DOWNLOADS):
            folder = folder.parent if folder.name in FILE_NAMES else folder
            return SkillOrigin("git", page[1], ref or unquote(page[2]), str(folder))
    if url == source and not ref and parts.path.lower().endswith(_DOWNLOADS):
        return SkillOrigin("download", url)
    return SkillOrigin("git", url, ref)


def without_credentials(text: str) -> str:
    return re.sub(r"(https?://[^\s?]*)\?\S*", r"\1", re.sub(r"(https?://)[^/\s]*@", r"\1", text))


async def entries_of(
    origin: SkillOrigin, work: Path, stack: ExitStack, may_read: Callable[[Path], bool]
) -> list[PackageEntry]:
    """What is fetched goes into `work`."""
    if origin.kind == "local":
        return _local(Path(origin.location), stack, may_read)
    try:
        async with asyncio.timeout(MAX_SECONDS):
            if origin.kind == "git":
                return await _repository(origin, work / "repository")
            await _download(origin.location, work / "download")
    except TimeoutError:
        raise MewError(f"It did not arrive in {MAX_SECONDS} s. Fetch it, and install the folder.") from None
    return _file(work / "download", stack)


def _local(path: Path, stack: ExitStack, may_read: Callable[[Path], bool]) -> list[PackageEntry]:
    if path.is_dir():
        return folder_entries(path, may_read)
    if not path.is_file():
        raise UsageError("There is no such folder or file. A URL starts with https://.")
    return _file(path, stack)


def _file(file: Path, stack: ExitStack) -> list[PackageEntry]:
    return archive_entries(file, stack) or [file_entry(file, PurePosixPath(FILE_NAMES[0]))]


def _require_https(url: str) -> None:
    """Anyone on the way could otherwise write the agent's instructions."""
    parts = urlsplit(url)
    if not parts.hostname or not (parts.scheme == "https" or (parts.scheme == "http" and _is_local(url))):
        raise UsageError(
            "A skill's URL must start with https:// or ssh://; http:// is for this machine only."
        )


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


async def _download(url: str, target: Path) -> None:
    import httpx2

    from mewcode.base.http import http_client

    # Not compressed in transit, so that the limit holds for what is in memory too.
    headers = {"Accept-Encoding": "identity"}
    try:
        async with http_client(timeout=30, follow_redirects=False, headers=headers) as client:
            for _ in range(MAX_REDIRECTS + 1):
                async with client.stream("GET", url) as response:
                    if response.is_redirect and "location" in response.headers:
                        url = _redirected(url, response.headers["location"])
                        continue
                    if response.status_code != 200:
                        raise MewError(f"The server answered {response.status_code}. Check the address.")
                    if response.headers.get("content-type", "").startswith("text/html"):
                        raise UsageError("That is a web page. Use the address of the raw file.")
                    with target.open("wb") as file:
                        async for chunk in response.aiter_raw():
                            if file.tell() + len(chunk) > MAX_BYTES:
                                raise UsageError(f"It is larger than the limit of {MAX_BYTES >> 20} MiB.")
                            file.write(chunk)
                    return
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise MewError(f"The download failed: {str(error) or type(error).__name__}.") from None
    raise MewError(f"The server redirected more than {MAX_REDIRECTS} times.")


def _redirected(url: str, location: str) -> str:
    following = urljoin(url, location)
    _require_https(following)
    if _is_local(following) and not _is_local(url):
        raise MewError("The server redirected to this machine, which is refused.")
    return following


async def _repository(origin: SkillOrigin, folder: Path) -> list[PackageEntry]:
    """Nothing is checked out, so no filter, hook, submodule or link of the repository takes effect."""
    ref = origin.ref or "HEAD"
    if not re.fullmatch(r"\w[\w./@+-]*", ref):
        raise UsageError(f"'{ref}' is not a branch, tag or commit.")
    folder.mkdir()
    git = Git(
        folder, {"GIT_ALLOW_PROTOCOL": "https:http:ssh:file"}, ("fetch.unpackLimit=1",), filterless=True
    )
    await git.run("init", "--quiet", "--bare", "--template=")
    options = ("--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules")
    fetch = asyncio.ensure_future(git.run("fetch", *options, "--", origin.location, ref))
    try:
        while not fetch.done():
            await asyncio.wait([fetch], timeout=0.1)
            if _size_of(folder / "objects" / "pack") > MAX_CLONE_BYTES:
                raise UsageError(f"It is over {MAX_CLONE_BYTES >> 20} MiB. Clone it, and install the folder.")
        await fetch
    except GitMissing:
        raise
    except GitError as error:
        said = str(error).partition(f"{folder}: ")[2]
        raise MewError(f"git could not fetch it: {said}") from None
    finally:
        fetch.cancel()
        await asyncio.gather(fetch, return_exceptions=True)
    listing = await git.run("ls-tree", "-r", "-l", "-z", "FETCH_HEAD", "--", str(safe_path(origin.folder)))
    check_listing(listing.count(b"\0"))
    entries = []
    for line in filter(None, os.fsdecode(listing).split("\0")):
        facts, _, name = line.partition("\t")
        mode, _, blob, size = facts.split()
        read = partial(git.run, "cat-file", "blob", blob) if mode.startswith("100") else None
        entries.append(PackageEntry(safe_path(name), int(size) if read else 0, mode == "100755", read))
    return entries


def _size_of(folder: Path) -> int:
    size = 0
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            size += file.stat().st_size
    return size
