"""What a new worktree gets besides its files: the checkout's dependencies, and `setup` commands."""

import asyncio
import json
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from mewcode.base.errors import PhaseFailure
from mewcode.process.git import Git, GitError
from mewcode.project.folders import VIRTUAL_ENVIRONMENTS
from mewcode.workspace.worktree import Worktree, ignored_in, is_free, remove_folder

if TYPE_CHECKING:
    from mewcode.engine.workspace import Workspace

DEPENDENCY_FOLDERS = ("node_modules", *VIRTUAL_ENVIRONMENTS)
# Ignored files that installing a project makes, and that hold none of its own code.
_MADE_BY_INSTALLS = ("_version.py", "version.py", "*.egg-info", "Cargo.lock", ".pnp.*", "install-state.gz")


async def furnish(workspace: "Workspace") -> None:
    tree, settings = workspace.worktree, workspace.settings
    assert tree
    if settings.fetch and not settings.setup and (tree.path / ".gitmodules").exists():
        await _fill_submodules(tree)
    await link(tree, await _links_for(workspace, tree))
    names = [
        name.rstrip("/") for name in await ignored_in(tree.origin) if _is_made_by_install(tree.origin / name)
    ]
    for pattern in workspace.run.config.settings.worktree.copy_files:
        names += [str(path.relative_to(tree.origin)) for path in sorted(tree.origin.glob(pattern))]
    for name in names:
        if is_free(tree.path / name):
            await asyncio.to_thread(_copy, tree.origin / name, tree.path / name)
            tree.layout.generated.append(name)


def _is_made_by_install(path: Path) -> bool:
    if path.parent.name == ".yarn" and (path.parent.parent / ".pnp.cjs").exists():
        return True
    return any(fnmatchcase(path.name, pattern) for pattern in _MADE_BY_INSTALLS)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


async def package_folders(workspace: "Workspace", tree: Worktree) -> list[Path]:
    """From the top of the repository: those down to where the run started, and those with a manifest."""
    subfolder = workspace.directory.relative_to(tree.path)
    git = Git(tree.path, {"GIT_LITERAL_PATHSPECS": "0"}, filterless=True)
    listed = await git.run("ls-files", "-z", "--", "*/package.json", "*/pyproject.toml")
    nested = [Path(name).parent for name in os.fsdecode(listed).split("\0")[:-1]]
    return list(dict.fromkeys([*reversed(subfolder.parents), subfolder, *nested]))


async def _links_for(workspace: "Workspace", tree: Worktree) -> list[str]:
    configured, names = workspace.run.config.settings.worktree, workspace.settings.symlink
    is_chosen = names is not None or "symlink_directories" in configured.model_fields_set
    # An installer in `setup` would write through the default links into the user's own folders.
    if names == [] or (workspace.settings.setup and not is_chosen):
        return []
    folders = await package_folders(workspace, tree)
    links = [folder / name for folder in folders for name in names or configured.symlink_directories]
    if not is_chosen:
        others = (folder / name for folder in folders for name in VIRTUAL_ENVIRONMENTS)
        links += [each for each in others if (tree.origin / each / "pyvenv.cfg").is_file()]
    return list(map(str, links))


async def link(tree: Worktree, names: Sequence[str]) -> None:
    for name in names:
        place, target = tree.path / name, tree.origin / name
        if target.is_dir() and is_free(place):
            place.parent.mkdir(parents=True, exist_ok=True)
            if place.name == "node_modules":
                await asyncio.to_thread(_link_packages, target, place, tree)
            else:
                place.symlink_to(target)
            tree.layout.links = list(dict.fromkeys([*tree.layout.links, name]))
            await _hide(tree, name)


def _link_packages(source: Path, place: Path, tree: Worktree) -> None:
    """One by one, so that the links of a monorepo's own packages lead into the worktree."""
    place.mkdir()
    for entry in source.iterdir():
        if entry.is_symlink():
            target = entry.readlink()
            final = Path(os.path.normpath(source / target))
            is_inside = final.is_relative_to(tree.origin)
            (place / entry.name).symlink_to(
                tree.path / final.relative_to(tree.origin) if is_inside else final
            )
        elif entry.is_file():
            shutil.copy2(entry, place)
        elif entry.name == ".bin" or entry.name.startswith("@"):
            _link_packages(entry, place / entry.name, tree)
        elif entry.name not in (".cache", ".vite", ".vite-temp", ".tmp"):
            (place / entry.name).symlink_to(entry)


async def remove_dependencies(tree: Worktree, names: Sequence[str]) -> None:
    """Links, or what was installed in their place."""
    for name in names:
        if (path := tree.path / name).is_symlink():
            path.unlink()
        elif path.is_dir() and path.resolve() == path:
            await asyncio.to_thread(remove_folder, path)
    tree.layout.links = [name for name in tree.layout.links if name not in names]


async def _hide(tree: Worktree, name: str) -> None:
    """A pattern like `node_modules/` matches no symlink, and git has no exclude file per worktree."""
    with suppress(GitError):  # raised unless it is ignored already
        asking = Git(tree.path, {"GIT_LITERAL_PATHSPECS": "0"}, filterless=True)
        await asking.run("check-ignore", "--quiet", f"./{name}")
        return
    exclude = tree.path / await tree.git.text("rev-parse", "--git-path", "info/exclude")
    exclude.parent.mkdir(exist_ok=True)
    pattern = re.sub(r"[\\*?\[ ]", r"\\\g<0>", name)
    lines = os.fsencode(f"\n# A symlink in MewCode's worktrees\n/{pattern}\n")
    with exclude.open("ab") as file:
        if lines not in exclude.read_bytes():
            file.write(lines)


async def _fill_submodules(tree: Worktree) -> None:
    """As plain files, where the checkout's submodule has the commit."""
    for entry in os.fsdecode(await tree.git.run("ls-files", "-z", "--stage")).split("\0"):
        about, _, name = entry.partition("\t")
        source, place = tree.origin / name, tree.path / name
        if about.startswith("160000") and (source / ".git").exists() and not any(place.glob("*")):
            with tempfile.TemporaryDirectory(prefix="mewcode-") as scratch, suppress(GitError):
                git = Git(source, {"GIT_INDEX_FILE": f"{scratch}/index"})
                await git.run("read-tree", about.split()[1])
                await git.run("checkout-index", "--all", f"--prefix={place}/")


async def set_up(workspace: "Workspace") -> bool:
    """Whether there was anything to run."""
    run = workspace.run
    workspace.directory.mkdir(parents=True, exist_ok=True)
    inputs = {
        f"MEWCODE_INPUT_{name}": text
        for name, value in run.header["inputs"].items()
        if len(text := value if isinstance(value, str) else json.dumps(value)) < 30_000 and "\0" not in text
    }
    for command in workspace.settings.setup:
        done = await run.processes.run(
            ["bash", "--noprofile", "--norc", "-e", "-o", "pipefail", "-c", "--", command, "setup"],
            cwd=workspace.directory,
            env=workspace.environment(run.secrets.environment() | inputs | {"MEWCODE_RUN_ID": run.id}),
            max_output=100_000,
            merge_stderr=True,
        )
        if done.exit_code:
            tail = "\n".join(done.stdout.strip()[-1000:].splitlines()[-10:])
            message = f"The worktree's setup command `{command.strip()}` exited with {done.exit_code}."
            raise PhaseFailure("setup", f"{message}\n{tail}".strip(), keep_progress=True)
    return bool(workspace.settings.setup)
