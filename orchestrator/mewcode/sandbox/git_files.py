"""Where git's metadata lies, and the part of git's configuration that a confined command gets."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from mewcode.sandbox.mounts import real

_KEPT = r"^(user\.(name|email)|safe\.directory|core\.(autocrlf|eol|excludesfile)|init\.defaultbranch)$"
_SECRET = re.compile(
    rb"(?im)^[ \t]*(extraheader|password|\w*token)[ \t]*=.*$|((?<=http://)|(?<=https://))[^/\s]+@"
)
MAX_FILE_BYTES = 1_000_000


def _read(file: Path) -> bytes:
    with suppress(OSError, ValueError):
        if file.is_file():
            with file.open("rb") as opened:
                return opened.read(MAX_FILE_BYTES)
    return b""


def git_folders(root: Path) -> list[Path]:
    """The repository's own folder and, for a linked worktree, the one that it shares."""
    folder = root / ".git"
    if pointer := os.fsdecode(_read(folder)).removeprefix("gitdir:").strip():
        folder = real(root / pointer)
    if not os.path.isfile(folder / "HEAD"):
        return []
    common = os.fsdecode(_read(folder / "commondir")).strip()
    return [real(folder / common), folder] if common else [folder]


def submodule_metadata(root: Path) -> Iterator[Path]:
    """An agent can edit .gitmodules, so git's own record of each submodule is read as well."""
    for name in re.findall(rb"(?m)^\s*path\s*=\s*([^\0\n]*?)\s*$", _read(root / ".gitmodules")):
        yield root / os.fsdecode(name) / ".git"
    for top in git_folders(root):
        for folder, inner, files in os.walk(top / "modules"):
            if "HEAD" in files:
                inner[:] = {"modules"} & {*inner}
                for name in re.findall(rb"(?m)^\s*worktree = (.*)$", _read(Path(folder, "config"))):
                    yield Path(folder, os.fsdecode(name).strip('"'), ".git")


def config_without_secrets(file: Path) -> bytes | None:
    """None if it has none. CI systems leave their token in a checkout's configuration."""
    cleaned, count = _SECRET.subn(b"", _read(file))
    return cleaned if count else None


def user_settings(env: Mapping[str, str], directory: Path) -> list[tuple[str, str]]:
    """The user's own file can hold tokens, so only these settings go in."""
    argv = ["git", "config", "--global", "--includes", "--null", "--get-regexp", _KEPT]
    try:
        done = subprocess.run(
            argv, cwd=directory, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    entries = (entry.partition("\n") for entry in os.fsdecode(done.stdout).split("\0") if entry)
    return [(key, value) for key, _, value in entries]


def as_config(settings: list[tuple[str, str]]) -> bytes:
    lines = []
    for key, value in settings:
        section, _, name = key.partition(".")
        quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        lines.append(f'[{section}]\n{name} = "{quoted}"\n')
    return os.fsencode("".join(lines))


def borrowed_objects(root: Path) -> list[Path]:
    """Where a clone made with --shared or --reference keeps its objects."""
    found = []
    for objects in (folder / "objects" for folder in git_folders(root)):
        with suppress(OSError):
            lines = os.fsdecode((objects / "info" / "alternates").read_bytes()).splitlines()
            found += [real(objects / line) for line in lines if line and not line.startswith("#")]
    return [path for path in found if os.path.isdir(path / "pack")]
