"""Takes one skill out of a folder, an archive or a repository, any of which may hold several."""

import gzip
import os
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from mewcode.base.errors import InvalidFile, UsageError, suggest
from mewcode.files.text import MAX_FILE_BYTES
from mewcode_steps.features.skills.files import CLUTTER, check_size
from mewcode_steps.features.skills.skill import FILE_NAMES, Skill, as_name, read_skill

MAX_ENTRIES = 50_000
MAX_UNPACKED_BYTES = 500 * 1024 * 1024
MAX_CANDIDATES = 500
_GZIP = b"\x1f\x8b"
_DAMAGED = (
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    tarfile.TarError,
    zlib.error,
    EOFError,
    NotImplementedError,
    RuntimeError,
)


@dataclass(frozen=True)
class PackageEntry:
    path: PurePosixPath
    size: int
    executable: bool
    read: Callable[[], Awaitable[bytes]] | None
    """None for what is never installed, such as a link or a device."""


def safe_path(name: str) -> PurePosixPath:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or "\0" in name:
        raise UsageError(f"It holds the path {name[:200]!r}, which leads out of its folder.")
    return path


def check_listing(count: int, size: int = 0) -> None:
    if count > MAX_ENTRIES or size > MAX_UNPACKED_BYTES:
        raise UsageError(
            f"It holds more than {MAX_ENTRIES:,} files or {MAX_UNPACKED_BYTES >> 20} MiB. "
            "Install the skill's own folder."
        )


def folder_entries(folder: Path, may_read: Callable[[Path], bool]) -> list[PackageEntry]:
    top, entries = Path(os.path.realpath(folder)), []
    for visited, (parent, folders, names) in enumerate(os.walk(top)):
        folders[:] = sorted(name for name in folders if name not in CLUTTER)
        linked = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        for path in (Path(parent, name) for name in [*names, *linked]):
            real, name = Path(os.path.realpath(path)), PurePosixPath(path.relative_to(top))
            usable = real.is_relative_to(top) and os.path.isfile(real) and may_read(real)
            entries.append(file_entry(real, name) if usable else PackageEntry(name, 0, False, None))
        check_listing(len(entries) + visited)
    return entries


def file_entry(file: Path, path: PurePosixPath) -> PackageEntry:
    status = file.stat()
    read = partial(_read, lambda: file.open("rb"), status.st_size)
    return PackageEntry(path, status.st_size, bool(status.st_mode & stat.S_IXUSR), read)


def archive_entries(file: Path, stack: ExitStack) -> list[PackageEntry] | None:
    """None if it is no archive. Nothing is unpacked yet, and `stack` closes it."""
    entries = []
    with _damage_reported():
        with file.open("rb") as opened:
            start = opened.read(262)
        if start.startswith(b"PK\x03\x04"):
            zipped = stack.enter_context(zipfile.ZipFile(file))
            check_listing(len(zipped.infolist()))
            for info in (each for each in zipped.infolist() if not each.filename.endswith(("/", "\\"))):
                mode = info.external_attr >> 16
                read = partial(_read, partial(zipped.open, info), info.file_size)
                is_file = stat.S_IFMT(mode) in (0, stat.S_IFREG)
                path, runs = safe_path(info.filename), bool(mode & stat.S_IXUSR)
                entries.append(PackageEntry(path, info.file_size, runs, read if is_file else None))
        elif start.startswith(_GZIP) or start[257:] == b"ustar":
            plain = stack.enter_context(_inflated(file) if start.startswith(_GZIP) else file.open("rb"))
            tar = stack.enter_context(tarfile.open(fileobj=plain, mode="r:"))  # noqa: SIM115
            for count, member in enumerate(tar):
                check_listing(count, member.offset_data + member.size)
                if not member.isdir():
                    read = partial(_read, partial(tar.extractfile, member), member.size)
                    path, runs = safe_path(member.name), bool(member.mode & stat.S_IXUSR)
                    entries.append(PackageEntry(path, member.size, runs, read if member.isfile() else None))
        else:
            return None
    return entries


@contextmanager
def _inflated(file: Path) -> Iterator[IO[bytes]]:
    """Beforehand, because tarfile would read a header of any size into memory."""
    with gzip.open(file) as packed, tempfile.TemporaryFile() as plain:
        while chunk := packed.read(1024 * 1024):
            check_listing(0, plain.tell() + len(chunk))
            plain.write(chunk)
        plain.seek(0)
        yield plain


async def unpack(
    entries: Sequence[PackageEntry], name: str | None, fallback: str, work: Path
) -> tuple[Skill, list[str]]:
    """Writes the skill's folder below `work`. Returns the skill, and the paths that were left out.

    `fallback` names a skill that has neither a name nor a folder of its own.
    """
    entries = [each for each in entries if not _is_clutter(each.path)]
    top = await _choose(entries, name, fallback, work)
    inside = [each for each in entries if each.path.is_relative_to(top.path.parent)]
    check_size(len(inside), sum(each.size for each in inside))
    folder, left_out = work / "skill" / (top.path.parent.name or fallback), []
    for entry in inside:
        relative = entry.path.relative_to(top.path.parent)
        if entry.read is None or not relative.parts:
            left_out.append(str(relative))
            continue
        try:
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            with (folder / relative).open("xb") as file:
                file.write(await entry.read())
        except (FileExistsError, NotADirectoryError):
            raise UsageError(f"It holds the path {str(relative)!r} twice.") from None
        (folder / relative).chmod(0o755 if entry.executable else 0o644)
    try:
        return read_skill(folder / top.path.name, ""), left_out
    except InvalidFile as error:
        raise UsageError(str(error).replace(str(folder / top.path.name), str(top.path))) from None


async def _choose(
    entries: Sequence[PackageEntry], name: str | None, fallback: str, work: Path
) -> PackageEntry:
    found = {each.path.parent: each for each in entries if each.path.name in FILE_NAMES and each.read}
    if not found:
        raise UsageError("It holds no SKILL.md.")
    # One inside another is that skill's example or template.
    outer = [each for folder, each in found.items() if not any(top in found for top in folder.parents)]
    if name is None and len(outer) == 1:
        return outer[0]
    by_name: dict[str, PackageEntry] = {}
    candidates = sorted(found.values() if name else outer, key=lambda each: (len(each.path.parts), each.path))
    for entry in candidates[:MAX_CANDIDATES]:
        own = await _name_of(entry, work) or as_name(entry.path.parent.name or fallback)
        if name and as_name(name) in (own, as_name(entry.path.parent.name)):
            return entry
        by_name.setdefault(own, entry)
    if name:
        raise UsageError(f"It holds no skill '{name}'. {suggest(name, by_name)}")
    raise UsageError(f"It holds several skills, so give the name of one. {suggest('', by_name)}")


async def _name_of(entry: PackageEntry, work: Path) -> str | None:
    if entry.read is None or entry.size > MAX_FILE_BYTES:
        return None
    # No skill can take its name from this folder.
    file = work / "-" / entry.path.name
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(await entry.read())
    try:
        return read_skill(file, "").name
    except InvalidFile:
        return None


def _is_clutter(path: PurePosixPath) -> bool:
    return any(part in CLUTTER or part.lower() == ".git" or part.startswith("._") for part in path.parts)


async def _read(opened: Callable[[], IO[bytes] | None], size: int) -> bytes:
    """No more than was declared, since the limits were checked against that."""
    with _damage_reported():
        file = opened()
        assert file is not None
        with file:
            return file.read(size)


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except _DAMAGED as error:
        raise UsageError(f"The archive is damaged or encrypted ({error}). Download it again.") from None
