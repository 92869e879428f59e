"""What each package manager is told, to list a project's outdated dependencies and to upgrade them."""

import json
import re
import shlex
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mewcode.base.errors import MewError
from mewcode.project.project import Project
from mewcode.project.toolchains import Toolchain, python_manifests, run_in

Outdated = tuple[str, str, str]
"""A name, its version, and the latest."""
# A night remembers these items, so their form stays as it is.
_ITEM = re.compile(r"(pip|npm): (@?\w[\w./-]*) \S+ -> \S+")
_PYTHON = ("uv", "poetry", "pip")
_LISTS = {
    "uv": "uv tree --frozen --outdated --all-groups --depth=1",
    "poetry": "poetry show --outdated --top-level --no-ansi",
    "pip": "python -m pip list --outdated --exclude-editable --disable-pip-version-check --format=json",
    # Out of reach of their registry, these two would answer from their caches.
    "npm": 'npm outdated --json --cache="$(mktemp -d)"',
    "pnpm": 'pnpm outdated --recursive --format=json --config.cache-dir="$(mktemp -d)"',
    "yarn": "yarn outdated --json",
    # Yarn has had no such command since version 2, so it is asked for each package's latest.
    "berry": "yarn info --all --name-only --json",
}
_INSTALLS = {
    "npm": "npm install --no-audit --no-fund",
    "pnpm": "pnpm install --no-frozen-lockfile",
    "yarn": "yarn install",
    "berry": "yarn install --no-immutable",
}
_UPGRADES = {
    "npm": "npm update --no-audit --no-fund",
    "pnpm": "pnpm update --recursive --no-save",
    "berry": "yarn up --recursive",
    "poetry": "poetry update --no-interaction",
}
_LOCKS = {
    "uv.lock": "uv",
    "poetry.lock": "poetry",
    "pdm.lock": "pdm",
    "Pipfile.lock": "pipenv",
    "bun.lock": "bun",
}
Ask = Callable[[str], Awaitable[tuple[int, str, str]]]
"""Runs a command in the project, and gives its exit code, stdout and stderr."""


@dataclass(frozen=True)
class Manager:
    toolchain: Toolchain
    project: Project

    @property
    def family(self) -> str:
        return "pip" if self.toolchain.name in _PYTHON else "npm"

    def _here(self, command: str) -> str:
        return f"({run_in(self.toolchain.file.parent, self.project.folders, command)})"

    @property
    def install(self) -> str:
        """Installs what the manifests name, and brings the lock file in line with them."""
        name, setup = self.toolchain.name, self.toolchain.commands["setup"]
        if name in _PYTHON or not self._has_lock:
            return f"({setup.replace(' --frozen', '')})"
        return self._here(_INSTALLS[name])

    @property
    def _has_lock(self) -> bool:
        return "lock" in self.toolchain.file.name or "shrinkwrap" in self.toolchain.file.name

    def _names(self, items: Sequence[str]) -> list[str]:
        found = (_ITEM.fullmatch(item) for item in items if self._has_lock)
        return [each[2] for each in found if each and each[1] == self.family]

    def upgrade(self, items: Sequence[str]) -> str:
        """Moves these in the lock file to the newest versions that the manifests allow."""
        name, names = self.toolchain.name, self._names(items)
        if name == "uv" and names:
            return self._here(shlex.join(["uv", "lock", *(f"--upgrade-package={each}" for each in names)]))
        return self._here(f"{_UPGRADES[name]} {shlex.join(names)}") if names and name in _UPGRADES else ""

    def unlock(self, items: Sequence[str]) -> None:
        """For Yarn 1, whose own command would add a workspace's dependency to the top manifest instead."""
        lock = self.toolchain.file
        if self.toolchain.name == "yarn" and (names := self._names(items)) and not lock.is_symlink():
            entry = rf'(?m)^"?({"|".join(map(re.escape, names))})@.*\n( .*\n)*'
            lock.write_bytes(re.sub(entry.encode(), b"", lock.read_bytes()))

    async def outdated(self, ask: Ask) -> list[str]:
        """A listing that cannot be read is an error, since it must never pass for an empty one."""
        command = self._here(_LISTS[self.toolchain.name])
        code, stdout, stderr = await ask(command)
        try:
            if self.toolchain.name == "berry" and not code:
                locators = (json.loads(line).rpartition("@npm:") for line in stdout.splitlines())
                have = {name: version for name, _, version in locators if name}
                command = self._here(
                    shlex.join(["yarn", "npm", "info", "--json", "--fields=name,version", *have])
                )
                code, stdout, stderr = await ask(command) if have else (0, "", "")
                found = [(each["name"], have[each["name"]], each["version"]) for each in _objects(stdout)]
            else:
                found = list(self._read(stdout))
            # Node's tools exit with 1 for a finding too.
            if code and not (found and self.toolchain.name in ("npm", "pnpm", "yarn")):
                raise ValueError
            if not found and re.search("Retrying|Could not fetch URL", stderr):  # pip only warns
                raise ValueError
        except (ValueError, LookupError, TypeError, AttributeError):
            said = (stderr.strip() or stdout.strip())[-1000:]
            raise MewError(f"The outdated dependencies could not be listed by {command}.\n{said}") from None
        items = (f"{self.family}: {name} {old} -> {new}" for name, old, new in found if old and old != new)
        return list(dict.fromkeys(items))

    def _read(self, stdout: str) -> Iterable[Outdated]:
        match self.toolchain.name:
            case "uv":
                return re.findall(r"(?m)^\W+ ([\w.-]+)(?:\[.*?\])? v(\S+) .*\(latest: v(\S+)\)", stdout)
            case "poetry":
                return re.findall(r"(?m)^([\w.-]+) +(?:\(!\) +)?(\d\S*) +(\d\S*)", stdout)
            case "pip":
                # The others follow from those that the project pins or caps.
                text = re.sub(
                    r"(?ms)^\[build-system\].*?(?=^\[|\Z)", "", python_manifests(self.toolchain.file.parent)
                )
                named = set(
                    map(_plain, re.findall(r"([\w.-]+)(?:\[[^\]]*\])? *(?:>=?[\w. ]+, *)?(?:[=~<]=|<)", text))
                )
                listed = (each for each in json.loads(stdout) if _plain(each["name"]) in named)
                return [(each["name"], each["version"], each["latest_version"]) for each in listed]
            case "yarn":
                rows = (
                    row
                    for each in _objects(stdout)
                    if each["type"] == "table"
                    for row in each["data"]["body"]
                )
                return [(row[0], row[1], row[3]) for row in rows if row[3] != "exotic"]
        entries = json.loads(stdout[stdout.index("{") :] if stdout.strip() else "{}").items()
        firsts = ((name, each[0] if isinstance(each, list) else each) for name, each in entries)
        return [(name, each.get("current"), each["latest"]) for name, each in firsts]


def _objects(lines: str) -> Iterator[Any]:
    return (json.loads(line) for line in lines.splitlines() if line.startswith("{"))


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def managers(project: Project) -> list[Manager]:
    """At most one for Python and one for Node.js."""
    found = [
        Manager(each, project)
        for each in project.toolchains
        if each.name in _LISTS and "setup" in each.commands
    ]
    return list({each.family: each for each in reversed(found)}.values())


def install_command(project: Project) -> str:
    found = managers(project)
    for lock, tool in _LOCKS.items():
        if project.folders.nearest(lock) and not any(each.toolchain.name == tool for each in found):
            remedy = (
                f"Put {tool} on PATH"
                if tool in _PYTHON
                else "Give the command that does as the input `install`"
            )
            raise MewError(f"Nothing here keeps {lock} up to date. {remedy}.")
    if not found:
        raise MewError(
            "This project uses none of uv, Poetry, pip, npm, pnpm and Yarn. "
            "Give the inputs `install` and `outdated`, each a command."
        )
    return " && ".join(each.install for each in found)
