"""The folders outside the workspace that programs need in order to run."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from mewcode.sandbox.bubblewrap import PYTHON
from mewcode.sandbox.mounts import real

_SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix/store /gnu/store /snap
    /var/lib/dpkg /var/cache/fontconfig /run/current-system/sw
"""
SYSTEM = tuple(map(Path, _SYSTEM.split()))
_IN_HOME = """
    .pyenv .nvm .rustup .cargo/bin .rbenv .nodenv .asdf .tool-versions .volta
    .sdkman/candidates .local/lib .local/pipx .local/share/pipx .local/share/mise .local/share/fnm
    .local/share/uv/python .local/share/uv/tools .local/share/virtualenvs .virtualenvs
    .yarn/releases .config/yarn/global .bun/bin
"""
_PREFIX_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "RUSTUP_HOME", "JAVA_HOME", "GOROOT")
_SEARCH_VARIABLES = ("PYTHONPATH", "NODE_PATH", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")
_LIBRARIES = ("lib", "lib64", "libexec")


def listed(env: Mapping[str, str], *variables: str) -> list[Path]:
    entries = (entry for name in variables for entry in env.get(name, "").split(os.pathsep))
    return [Path(entry) for entry in dict.fromkeys(entries) if os.path.isabs(entry)]


def toolchain(
    env: Mapping[str, str], home: Path, root: Path, directory: Path, origin: Path
) -> Iterator[Path]:
    """An agent can write in `root`, so what lies there may lead to a Python and to nothing else.

    `origin` is the checkout, whose code a worktree must not run.
    """
    yield from _python_in(PYTHON.parent.parent)
    yield from (home / name for name in _IN_HOME.split())
    cargo = Path(env.get("CARGO_HOME") or home / ".cargo").absolute()
    if not real(cargo).is_relative_to(root):
        yield from (file for file in [cargo / "config.toml"] if "token" not in _text(file))
    programs, prefixes = listed(env, "PATH"), listed(env, *_PREFIX_VARIABLES)
    local = [top / name for top in {root, directory} for name in (".venv", "venv")]
    for environment in {*local, *prefixes, *(folder.parent for folder in programs)}:
        if os.path.isfile(environment / "pyvenv.cfg"):
            yield from _python_of(environment)
            if environment in local and environment.is_symlink():
                yield from (real(environment) / name for name in ("bin", "lib", "lib64", "pyvenv.cfg"))
            if not _within(environment, root):
                yield from (each for each in _editable_installs(environment) if not _within(each, origin))
    yield from (path for path in (*prefixes, *listed(env, *_SEARCH_VARIABLES)) if not _within(path, root))
    for folder in programs:
        if not _within(folder, root) and not any(map(real(folder).is_relative_to, SYSTEM)):
            yield from _installation(folder, home)
            with suppress(OSError):
                for program in filter(os.path.islink, folder.iterdir()):
                    if not _within(real(program), root):
                        yield program
                        yield from _package_of(real(program), home)


def _within(path: Path, root: Path) -> bool:
    return any(real(each).is_relative_to(root) for each in (path, *path.parents))


def _installation(folder: Path, home: Path, *, beside: bool = True) -> Iterator[Path]:
    """A folder of programs, and the prefix around it unless that holds other things as well."""
    prefix, is_usual = folder.parent, folder.name in ("bin", "sbin", "shims")
    if beside or is_usual:
        yield folder
    if is_usual and (libraries := [prefix / name for name in _LIBRARIES if os.path.isdir(prefix / name)]):
        is_shared = real(prefix) in (real(home), real(home / ".local")) or os.path.exists(prefix / ".git")
        yield from libraries if is_shared else [prefix]


def _package_of(program: Path, home: Path) -> Iterator[Path]:
    """What a program needs that was linked onto PATH, as pipx and npm do."""
    if "node_modules" in program.parts:
        yield Path(*program.parts[: program.parts.index("node_modules") + 1])
    yield from _installation(program.parent, home, beside=False)
    yield from _python_of(program.parent.parent)


def _python_of(environment: Path) -> Iterator[Path]:
    for folder in re.findall(r"(?m)^home *= *(/[^\0\n]*?)\s*$", _text(environment / "pyvenv.cfg")):
        yield from _python_in(Path(folder).parent)


def _python_in(prefix: Path) -> Iterator[Path]:
    with suppress(OSError):
        if any(prefix.glob("lib*/*/os.py")):
            yield from (prefix / name for name in ("bin", "include", "ssl", *_LIBRARIES))


def _editable_installs(environment: Path) -> Iterator[Path]:
    for file in environment.glob("lib/python*/site-packages/*.pth"):
        yield from (Path(line.rstrip()) for line in _text(file).splitlines() if line.startswith("/"))


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes()) if file.is_file() else ""
    except OSError:
        return ""
