"""Works out which changes a review is about."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from mewcode.base.errors import MewError, suggest
from mewcode.process.git import Git
from mewcode.process.git_names import quote_if_needed, readable
from mewcode.project.folders import MADE_BY_TOOLS
from mewcode.workspace.diffs import PATCH_OPTIONS, FileDiff, parse_diff, with_wide_text
from mewcode.workspace.scan import MAX_UNTRACKED_BYTES, without
from mewcode.workspace.snapshots import SnapshotStore

_SETTINGS = (
    f"core.bigFileThreshold={MAX_UNTRACKED_BYTES}",
    "core.ignoreStat=false",
    "core.splitIndex=false",
    "index.sparse=false",
)
MAX_MESSAGES = 4000
_GENERATED = r"^ ?(//|#|/?\*+) *(@generated|Code generated .* DO NOT EDIT)"
# Further down, it is more likely the text that a generator writes.
MARK_WITHIN_LINES = 20
_MANIFESTS = {"vendor": ("go.mod", "composer.json", "Gemfile", "Cargo.toml"), "dist": ("package.json",)}
_USUAL_DEFAULTS = ("main", "master", "trunk", "develop")
# Where GitHub Actions and GitLab CI name the branch that a pull request is for.
_CI_TARGETS = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
_FETCH_ALL = "Run `git fetch --unshallow`, or check out with `fetch-depth: 0` in GitHub Actions."


async def diff_working_tree(root: Path, commit: str | None, leave_out: Sequence[str] = ()) -> list[FileDiff]:
    """Compares with nothing if `commit` is None. Works on a copy of the index, and stores no object."""
    answer = await Git(root).text("rev-parse", "--show-object-format", "--git-path", "index")
    object_format, _, index = answer.partition("\n")
    with tempfile.TemporaryDirectory(prefix="mewcode-") as scratch:
        copy = os.path.join(scratch, "index")
        with suppress(FileNotFoundError):
            shutil.copy2(root / index, copy)  # with its time, by which git knows what to read again
        filters = await Git(root).filters()
        git = Git(root, {"GIT_INDEX_FILE": copy}, _SETTINGS, filterless=not filters)
        await _announce_new_files(git, _empty("blob", object_format), leave_out)
        withheld = await _settle_filtered_files(git, filters) if filters else set()
        command = (
            "diff-index",
            *PATCH_OPTIONS,
            "--ignore-submodules=dirty",
            commit or _empty("tree", object_format),
        )
        files = {file.path: file for file in parse_diff(await git.run(*command, "--"))}
        # Otherwise a branch could hide its change from a review by marking the file `-diff`.
        hidden = [name for name, file in files.items() if file.binary and _is_text(root / name)]
        for start in range(0, len(hidden), 200):
            patch = await git.run(*command, "--text", "--", *hidden[start : start + 200])
            files |= {file.path: file for file in parse_diff(patch)}
    return await with_wide_text(
        Git(root), [_name_only(name) if name in withheld else file for name, file in files.items()]
    )


async def diff_commits(git: Git, old: str, new: str) -> list[FileDiff]:
    command = ("diff-tree", "-r", *PATCH_OPTIONS, old, new)
    files = {file.path: file for file in parse_diff(await git.run(*command, "--"))}
    # As above: attributes must not hide a text file's change.
    for name in [name for name, file in files.items() if file.binary]:
        if b"\0" not in (patch := await git.run(*command, "--text", "--", name)):
            files |= {file.path: file for file in parse_diff(patch)}
    return await with_wide_text(git, list(files.values()))


def _is_text(path: Path) -> bool:
    """By git's own test, and within the size that it would diff."""
    if path.is_symlink() or not path.is_file() or path.stat().st_size > MAX_UNTRACKED_BYTES:
        return False
    with path.open("rb") as file:
        return b"\0" not in file.read(8000)


def _empty(kind: str, object_format: str) -> str:
    return hashlib.new(object_format, f"{kind} 0\0".encode()).hexdigest()


def _joined(names: Iterable[bytes]) -> bytes:
    return b"".join(name + b"\0" for name in names)


async def _announce_new_files(git: Git, empty_blob: str, leave_out: Sequence[str]) -> None:
    """An entry without file times makes git read the file itself."""
    names = (await git.run("ls-files", "-z", "--others", "--exclude-standard")).split(b"\0")[:-1]
    entries = [
        b"100644 %b\t%b" % (empty_blob.encode(), name)
        for name in without(names, [os.fsencode(path) for path in leave_out])
        if not name.endswith(b"/")  # a nested repository
    ]
    if entries:
        await git.run("update-index", "-z", "--index-info", stdin=_joined(entries))


async def _settle_filtered_files(git: Git, filters: set[str]) -> set[str]:
    """Decides, without running the filter, which filtered files changed, and returns those.

    Their content cannot be compared with what is committed, and may be what the filter encrypts.
    """
    suspects = await git.run("diff-files", "-z", "--name-only", "--diff-filter=d", "--ignore-submodules")
    fields = (await git.run("check-attr", "-z", "--stdin", "filter", stdin=suspects)).split(b"\0")[:-1]
    filtered = {
        name for name, value in zip(fields[::3], fields[2::3], strict=True) if os.fsdecode(value) in filters
    }
    unchanged = {name for name in filtered if await _matches_index(git, os.fsdecode(name))}
    if unchanged:
        await git.run("update-index", "--assume-unchanged", "-z", "--stdin", stdin=_joined(unchanged))
    return {readable(name) for name in filtered - unchanged}


async def _matches_index(git: Git, name: str) -> bool:
    reader = Git(git.directory, git.env, git.settings, filterless=True)
    entry = await reader.text("ls-files", "--stage", "--debug", "--", name)
    mode, blob, stage = entry.split()[:3]
    if stage != "0" or not mode.startswith("100"):
        return False
    with suppress(OSError):
        path = git.directory / name
        info = path.lstat()
        times = [int(whole) * 10**9 + int(part) for whole, part in re.findall(r"time: (\d+):(\d+)\n", entry)]
        if times == [info.st_ctime_ns, info.st_mtime_ns]:
            return True
        if path.is_file() and int(await reader.text("cat-file", "-s", blob)) < 1024:
            pointer = await reader.text("cat-file", "blob", blob)
            if lfs := re.search(rf"\noid sha256:(\w+)\nsize {info.st_size}$", pointer):
                with path.open("rb") as file:
                    return hashlib.file_digest(file, "sha256").hexdigest() == lfs[1]
    return False


def _name_only(path: str) -> FileDiff:
    old, new = quote_if_needed(f"a/{path}"), quote_if_needed(f"b/{path}")
    return FileDiff(path, f"diff --git {old} {new}\nChanged; not shown, as a git filter stores it\n", True)


@dataclass(frozen=True)
class Changes:
    files: list[FileDiff]
    description: str
    """A phrase, such as "uncommitted changes"."""
    base_commit: str | None
    """What the working tree was compared with; None before the first commit."""
    tip: str | None = None
    """The end of a range of commits, which takes the working tree's place."""
    messages: str = ""
    """Of its commits."""
    unseen: dict[str, str] = field(default_factory=dict)
    """What git shows as changed and no diff holds, each with the reason."""


async def collect_changes(
    root: Path, store: SnapshotStore, source: Literal["uncommitted", "auto"] | None, base: str | None
) -> Changes:
    """A `base` wins over `source`; with neither, `auto` applies."""
    git, changes = Git(root), await _collect(root, store, source, base)
    span = f"{changes.base_commit}..{changes.tip or 'HEAD'}"
    options = ("--no-merges", "--no-commit-header", "--max-count=50", "--format=%B%x00")
    log = await git.run("rev-list", *options, span, "--") if changes.base_commit else b""
    unseen = {} if changes.tip else await _unseen(git, {each.path for each in changes.files})
    messages = [each.strip() for each in log.decode(errors="replace").split("\0") if each.strip()]
    # Shared out, so that one long message does not crowd out the rest.
    most = MAX_MESSAGES if sum(map(len, messages)) <= MAX_MESSAGES else MAX_MESSAGES // len(messages)
    shown = "\n\n".join(each if len(each) <= most else f"{each[:most]} [cut]" for each in messages)
    return replace(changes, messages=shown, unseen=unseen)


def made_by_name(root: Path, paths: Sequence[str]) -> dict[str, str]:
    """A folder such as `vendor` may be anyone's, unless the manifest of a tool lies beside it."""
    found = {}
    for why, names in MADE_BY_TOOLS.items():
        for path, match in ((path, re.search(names, path)) for path in paths):
            manifests = match and _MANIFESTS.get(match[0].strip("/"))
            if match and (
                not manifests or any((root / path[: match.start()] / each).exists() for each in manifests)
            ):
                found[path] = why
    return found


async def made_by_mark(git: Git, base: str, paths: Sequence[str]) -> dict[str, str]:
    """By a mark or an attribute that it had before: a change cannot hide by adding one."""
    found: dict[str, str] = {}
    for start in range(0, len(paths), 200):
        marked = await git.ask("grep", "-nzIE", _GENERATED, base, "--", *paths[start : start + 200]) or ""
        lines = re.findall(r"[^:]*:([^\0]*)\0(\d+)\0.*\n?", marked)
        found |= {path: "generated" for path, number in lines if int(number) <= MARK_WITHIN_LINES}
    if not any(os.path.basename(path) == ".gitattributes" for path in paths):
        asked = _joined(map(os.fsencode, paths))
        answer = await git.run(
            "check-attr", "-z", "--stdin", "linguist-generated", "linguist-vendored", stdin=asked
        )
        fields = os.fsdecode(answer).split("\0")[:-1]
        for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            if value in ("set", "true"):
                found[path] = name.removeprefix("linguist-")
    return found


async def _unseen(git: Git, shown: set[str]) -> dict[str, str]:
    found = {}
    listed = await git.run("status", "--porcelain=v2", "-z", "--no-renames", "--untracked-files=all")
    for entry in map(readable, listed.split(b"\0")[:-1]):
        fields = entry.split(" ", 8)
        if entry.startswith("? ") and entry.endswith("/"):
            found[entry[2:]] = "a nested repository"
        elif entry.startswith("1 ") and fields[2].startswith("S") and fields[2][2:] != "..":
            found[fields[8]] = "changes inside a submodule"
        elif entry.startswith("1 ") and fields[1][0] != "." and fields[8] not in shown:
            # A file that is gone from both was renamed, and is shown under its new name.
            is_renamed = fields[1][0] == "D" and not os.path.lexists(git.directory / fields[8])
            if not is_renamed:
                found[fields[8]] = "staged, but not so on disk"
    return found


async def _collect(
    root: Path, store: SnapshotStore, source: Literal["uncommitted", "auto"] | None, base: str | None
) -> Changes:
    git, leave_out = Git(root), store.own_paths(root)
    head = await git.commit_of("HEAD")
    if base:
        if head is None:
            raise MewError(f"There is no commit yet to compare with {base!r}. Leave `base` out.")
        refs = await _Refs.read(git)
        if ends := re.fullmatch(r"(.*?)\.\.\.?(.*)", base):
            return await _range(refs, ends[1] or "HEAD", ends[2] or "HEAD", head)
        return await _since(refs, await refs.resolve(base), head, leave_out)
    uncommitted = Changes(await diff_working_tree(root, head, leave_out), "uncommitted changes", head)
    # A lock file that an install has touched must not hide the branch's commits.
    paths = [each.path for each in uncommitted.files]
    if len(made_by_name(root, paths)) < len(paths) or source == "uncommitted" or head is None:
        return uncommitted
    with suppress(MewError) if paths else nullcontext():
        if ref := await (refs := await _Refs.read(git)).guess_base():
            return await _since(refs, ref, head, leave_out)
    return uncommitted


async def _since(refs: "_Refs", ref: str, head: str, leave_out: Sequence[str]) -> Changes:
    root, fork = refs.git.directory, await refs.merge_base(ref)
    label = refs.branch or f"commit {head[:7]}"
    description = f"{label} against {_short(ref)} (merge base {fork[:7]})"
    return Changes(await diff_working_tree(root, fork, leave_out), description, fork)


async def _range(refs: "_Refs", old: str, new: str, head: str | None) -> Changes:
    """What the commits of `old..new` changed, as `git log` lists them."""
    tip = await refs.git.commit_of(await refs.resolve(new))
    assert tip
    fork = await refs.merge_base(await refs.resolve(old), tip)
    description = f"the commits {fork[:7]}..{tip[:7]}"
    if tip != head:
        description += f". The files on disk are of another commit, so read with `git show {tip[:12]}:PATH`"
    return Changes(await diff_commits(refs.git, fork, tip), description, fork, tip)


def _short(ref: str) -> str:
    return ref.removeprefix("refs/heads/").removeprefix("refs/remotes/")


@dataclass(frozen=True)
class _Refs:
    git: Git
    branch: str | None
    """None when HEAD is detached."""
    targets: dict[str, str]
    """Every local and remote branch by its full name, with its target if it is symbolic."""
    remotes: list[str]
    """Each as the start of a full name; origin comes first."""

    @classmethod
    async def read(cls, git: Git) -> "_Refs":
        branch = await git.ask("symbolic-ref", "--quiet", "HEAD")
        listing = await git.text(
            "for-each-ref", "--format=%(refname) %(symref)", "refs/heads", "refs/remotes"
        )
        targets = dict(line.split(" ") for line in listing.split("\n") if line)
        names = {ref.split("/")[2] for ref in targets if ref.startswith("refs/remotes/")}
        remotes = [f"refs/remotes/{name}/" for name in sorted(names, key=lambda n: (n != "origin", n))]
        return cls(git, branch and branch.removeprefix("refs/heads/"), targets, remotes)

    def copies_of(self, branch: str) -> list[str]:
        return [start + branch for start in ("refs/heads/", *self.remotes) if start + branch in self.targets]

    async def resolve(self, base: str) -> str:
        if base.startswith("-") or not base.isprintable():
            raise MewError(f"The base {base!r} is not a branch, tag or commit. Give one, such as main.")
        if await self.git.commit_of(base):
            return base
        if copies := self.copies_of(base):
            return copies[0]
        hint = _FETCH_ALL if await self._is_shallow() else suggest(base, map(_short, self.targets))
        raise MewError(f"The base {base!r} is not in this repository; if it is remote, fetch it. {hint}")

    async def guess_base(self) -> str | None:
        """None on the default branch when it has no upstream."""
        if not self.branch:
            for variable in _CI_TARGETS:
                if target := os.environ.get(variable):
                    return await self.resolve(target)
        names = [self.targets.get(f"{remote}HEAD", "").removeprefix(remote) for remote in self.remotes]
        names += [*_USUAL_DEFAULTS, await self.git.ask("config", "init.defaultBranch") or ""]
        default = next((name for name in names if self.copies_of(name)), None)
        if default is None:
            raise MewError(
                f"Nothing is uncommitted, and no branch was found to compare {self.branch or 'HEAD'} with. "
                "Give `base` a branch, tag or commit, after fetching it if need be."
            )
        copies = self.copies_of(default)
        if self.branch == default:
            upstream = await self.git.text("for-each-ref", "--format=%(upstream)", copies[0])
            return next((ref for ref in (upstream, *copies[1:]) if ref in self.targets), None)
        if not self.branch:
            copies = [ref for ref in copies if ref.startswith("refs/remotes/")] or copies
        # Either copy may be stale, and would pass off others' commits as this branch's.
        ahead = {ref: int(await self.git.text("rev-list", "--count", f"{ref}..HEAD", "--")) for ref in copies}
        return min(copies, key=ahead.__getitem__)

    async def merge_base(self, ref: str, tip: str = "HEAD") -> str:
        if fork := await self.git.ask("merge-base", ref, tip):
            return fork
        if await self._is_shallow():
            raise MewError(
                f"This clone is too shallow to show where {tip[:12]} left {_short(ref)}. {_FETCH_ALL}"
            )
        raise MewError(
            f"{tip[:12]} shares no history with {_short(ref)}. Give `base` a commit that it grew from."
        )

    async def _is_shallow(self) -> bool:
        return await self.git.text("rev-parse", "--is-shallow-repository") == "true"
