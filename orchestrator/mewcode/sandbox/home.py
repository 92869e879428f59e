"""What the sandbox's empty home folder gets: tools' caches, and their settings without the secrets."""

import os
import pwd
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Each line: the usual place, a variable that moves it, and the part of it to show if not all.
# `+` marks what holds installed software, which is of use even when it cannot be written.
_CACHES = """
    CACHE/uv              UV_CACHE_DIR
    CACHE/pip             PIP_CACHE_DIR
    CACHE/pypoetry        POETRY_CACHE_DIR          artifacts cache +virtualenvs
   +CACHE/pre-commit      PRE_COMMIT_HOME
   +CACHE/prek            PREK_HOME
    DATA/virtualenv       VIRTUALENV_APP_DATA
    ~/.npm                npm_config_cache          _cacache _npx
    CACHE/pnpm            -
    DATA/pnpm             PNPM_HOME                 store +.tools +package-manager-store
    CACHE/yarn            YARN_CACHE_FOLDER
   +~/.yarn/berry         YARN_GLOBAL_FOLDER
    ~/.bun/install/cache  BUN_INSTALL_CACHE_DIR
   +CACHE/node/corepack   COREPACK_HOME
   +CACHE/node-gyp        -
   +CACHE/ms-playwright   PLAYWRIGHT_BROWSERS_PATH
   +CACHE/puppeteer       PUPPETEER_CACHE_DIR
   +CACHE/Cypress         CYPRESS_CACHE_FOLDER
    ~/.cargo              CARGO_HOME                +registry +git
    CACHE/go-build        GOCACHE
    ~/go                  GOPATH                    +pkg
   +-                     GOMODCACHE
    CACHE/golangci-lint   GOLANGCI_LINT_CACHE
    JAVA/.m2              -                         +repository +wrapper
    JAVA/.gradle          GRADLE_USER_HOME          +caches +wrapper +jdks native
    CACHE/ccache          CCACHE_DIR
    CACHE/sccache         SCCACHE_DIR
"""
_SETTINGS = (
    "~/.npmrc CONFIG/pnpm/rc CONFIG/uv/uv.toml CONFIG/pip/pip.conf ~/.pip/pip.conf CONFIG/go/env ~/.yarnrc"
)
# A cache is filed by registry, so a tool must know its registry to find anything in it.
_HARMLESS_LINE = re.compile(
    r"(?im)^[ \t]*(\[[\w.\[\]-]+\]|((@[\w.-]+:)?registry|(extra-)?index-url|url|name|default|explicit"
    r"|native-tls|system-certs|cafile|cert|node-linker|omit-lockfile-registry-resolved|legacy-peer-deps"
    r"|ignore-scripts|manage-package-manager-versions"
    r"|exclude-newer|CGO_ENABLED|CC|CXX|GO(PROXY|FLAGS|PRIVATE|NOSUMDB|TOOLCHAIN))[ \t]*[= ][^?\[\n]*)$"
)
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
# Told so, a tool uses what it has cached instead of waiting for its registry.
OFFLINE = {
    "UV_OFFLINE": "1",
    "npm_config_offline": "true",
    "pnpm_config_offline": "true",
    "COREPACK_ENABLE_NETWORK": "0",
    "CARGO_NET_OFFLINE": "true",
    "PIP_RETRIES": "0",
    "MAVEN_ARGS": "--offline",
}


class Cache(NamedTuple):
    path: Path
    holds_software: bool


def _place(name: str, env: Mapping[str, str], home: Path) -> Path:
    top, _, rest = name.partition("/")
    if top == "JAVA":  # which goes by the account, whatever HOME says
        with suppress(KeyError):
            home = Path(pwd.getpwuid(os.getuid()).pw_dir)
        return home / rest
    usual = {"~": "", "CACHE": ".cache", "DATA": ".local/share", "CONFIG": ".config"}[top]
    return Path(env.get(f"XDG_{top}_HOME") or home / usual) / rest


def caches(env: Mapping[str, str], home: Path) -> Iterator[Cache]:
    """Also those that do not exist yet."""
    for usual, variable, *parts in map(str.split, _CACHES.strip().splitlines()):
        moved = env.get(variable, "").partition(os.pathsep)[0]
        if os.path.isabs(moved) or not usual.endswith("-"):
            top = Path(moved) if os.path.isabs(moved) else _place(usual.lstrip("+"), env, home)
            for part in parts or [""]:
                yield Cache(top / part.lstrip("+"), "+" in (usual[0], part[:1]))


def writable_folders(env: Mapping[str, str], home: Path) -> list[Path]:
    """Where tools expect to write, which variables may have moved out of the home folder."""
    names = ("XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "GRADLE_USER_HOME")
    moved = (Path(env[name]) for name in names if os.path.isabs(env.get(name, "")))
    return [home, *moved, *(_place(name, env, home) for name in ("JAVA/.m2", "JAVA/.gradle"))]


def cache_variables(env: Mapping[str, str], home: Path, root: Path) -> dict[str, str]:
    # Nothing can be hard-linked out of a view. pnpm would answer that with a new store inside the project.
    variables = {"XDG_CACHE_HOME": str(_place("CACHE/", env, home)), "UV_LINK_MODE": "copy"}
    if any((root / f"pnpm-{name}.yaml").exists() for name in ("lock", "workspace")):
        store = str(Path(env.get("PNPM_HOME") or _place("DATA/pnpm", env, home)) / "store")
        variables |= {"npm_config_store_dir": store, "pnpm_config_store_dir": store}
    return variables


def settings_without_secrets(env: Mapping[str, str], home: Path) -> Iterator[tuple[Path, bytes]]:
    for file in (_place(name, env, home) for name in [*_SETTINGS.split(), "JAVA/.m2/settings.xml"]):
        if os.path.isfile(file) and os.access(file, os.R_OK):
            text = file.read_text("utf-8-sig", "replace")
            if file.suffix == ".xml":
                mirrors = re.findall(r"(?s)<mirrors>.*?</mirrors>", re.sub(r"(?s)<!--.*?-->", "", text))
                kept = f"<settings>{''.join(mirrors)}</settings>"
            else:
                kept = "".join(f"{found[0]}\n" for found in _HARMLESS_LINE.finditer(text))
            yield file, _LOGIN.sub("", kept).encode()
