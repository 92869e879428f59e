"""Publishes a file, whole or not at all."""

import os
from pathlib import Path

from mewcode.base import disk, paths
from mewcode.workspace.acts import Act
from mewcode_steps.kinds.publish.publication import Publication, Published, refusal
from mewcode_steps.kinds.publish.targets import File


async def publish_file(publication: Publication, target: File) -> Published:
    """A relative path starts where the run was started, since a worktree does not last."""
    directory = Path(publication.context.run.header["directory"]).resolve()
    project, written = paths.project_root(directory), Path(os.path.expanduser(target.path.strip()))
    if "\0" in target.path or written.name in ("", "..") or (directory / written).is_dir():
        raise refusal(f"{target.path!r} does not name a file. Give a path such as reports/night.md.")
    file = (directory / written).parent.resolve() / written.name
    if file.is_relative_to(project):
        name = str(file.relative_to(project))
        if ".git" in name.lower().split("/") or publication.protected([name]):
            raise refusal(
                f"{name} is a protected path. Choose another, or set github.protected_paths.", "blocked"
            )
    elif not written.is_absolute():
        raise refusal(
            f"{written} leads out of the project. To write there, give an absolute path.", "blocked"
        )
    elif publication.rehearsal:
        return Published("skipped", reason="A test writes nothing outside its project.")
    content = publication.redacted(target.content).encode(errors="replace")
    is_plain = file.is_file() and not file.is_symlink()
    if not (is_plain or file.is_symlink()) and file.exists():
        raise refusal(f"{file} is a device or a pipe. Give the path of a file, or use `print`.")
    if not (is_plain and file.read_bytes() == content):
        await publication.intend("write", "updated" if is_plain else "created")
        workspace = publication.context.workspace
        async with workspace.own_act(Act.on_files(workspace.root, file)):
            file.parent.mkdir(parents=True, exist_ok=True)
            disk.replace_file(file, content, draft=f".mewcode-{publication.id}")
    return Published(publication.begun("write") or "unchanged", path=str(file))
