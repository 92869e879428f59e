"""Unified diffs, one a file: read from git, or made from two texts."""

import difflib
import re
from contextlib import suppress
from dataclasses import dataclass

from mewcode.files.encodings import detect_encoding, read_text
from mewcode.process.git import Git, GitError
from mewcode.process.git_names import quote_if_needed, readable, unquote

MAX_WIDE_BYTES = 1_000_000
PATCH_OPTIONS = ("--patch", "--find-renames", "--unified=3", "--submodule=short")
"""What to ask of git's diff commands for `parse_diff`."""


@dataclass(frozen=True)
class FileDiff:
    path: str
    """Relative to the root; after a rename, the new name."""
    patch: str
    """The unified diff with its header."""
    binary: bool
    """Whether the patch only names the file."""


def parse_diff(output: bytes) -> list[FileDiff]:
    # Every line of content has a sign before it, so none can pass for a header.
    sections: dict[bytes, list[bytes]] = {}
    for section in re.split(rb"(?m)^(?=diff --git )", output)[1:]:
        # A file that became a symlink has two sections: its removal and its creation.
        sections.setdefault(_name_in(section), []).append(section)
    return [
        FileDiff(
            readable(name),
            _decoded(b"".join(parts)),
            binary=all(b"\nBinary files " in part for part in parts),
        )
        for name, parts in sections.items()
    ]


def _decoded(patch: bytes) -> str:
    """Only the hunks are in the file's encoding."""
    header, mark, hunks = patch.partition(b"\n@@ ")
    return header.decode(errors="replace") + read_text(mark + hunks)


async def with_wide_text(git: Git, files: list[FileDiff]) -> list[FileDiff]:
    """Git takes UTF-16 for binary. A version that it does not hold is the one on disk."""

    async def version(blob: str, name: str) -> bytes:
        with suppress(GitError):
            is_small = int(await git.text("cat-file", "-s", blob)) < MAX_WIDE_BYTES
            return await git.run("cat-file", "blob", blob) if is_small else b"\0"
        path = git.directory / name
        is_readable = path.is_file() and not path.is_symlink() and path.stat().st_size < MAX_WIDE_BYTES
        return path.read_bytes() if is_readable else b"\0"

    async def shown(file: FileDiff) -> FileDiff:
        texts: list[str | None] = []
        blobs = re.search(r"(?m)^index (\w+)\.\.(\w+)", file.patch) if file.binary else None
        for blob in blobs.groups() if blobs else ():
            content = await version(blob, file.path) if blob.strip("0") else None
            if content and not detect_encoding(content):
                return file
            texts.append(None if content is None else read_text(content))
        return diff_texts(file.path, *texts) if texts and texts[0] != texts[1] else file

    return [await shown(file) for file in files]


def _name_in(section: bytes) -> bytes:
    header = section.partition(b"\n@@ ")[0]
    if renamed := re.search(rb"(?m)^(?:rename|copy) to (.*)", header):
        return unquote(renamed[1])
    # Names may hold spaces, but here the two are equally long.
    both = header.partition(b"\n")[0].removeprefix(b"diff --git ")
    return unquote(both[len(both) // 2 + 1 :]).removeprefix(b"b/")


def split_lines(text: str) -> list[str]:
    """Lines with their endings, counted as git counts them: a form feed or lone CR ends none."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def diff_texts(path: str, before: str | None, after: str | None) -> FileDiff:
    """The diff between two versions, where None is no file. Equal versions give an empty patch."""
    if before == after:
        return FileDiff(path, "", binary=False)
    old, new = quote_if_needed(f"a/{path}"), quote_if_needed(f"b/{path}")
    lines = [f"diff --git {old} {new}\n"]
    if before is None:
        old = "/dev/null"
        lines.append("new file mode 100644\n")
    if after is None:
        new = "/dev/null"
        lines.append("deleted file mode 100644\n")
    before, after = before or "", after or ""
    binary = "\0" in before or "\0" in after
    if binary:
        lines.append(f"Binary files {old} and {new} differ\n")
    else:
        for line in difflib.unified_diff(split_lines(before), split_lines(after), old, new):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return FileDiff(path, re.sub("[\ud800-\udfff]", "\ufffd", "".join(lines)), binary)
