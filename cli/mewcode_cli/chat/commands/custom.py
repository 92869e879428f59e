"""Each Markdown file in a `commands/` folder, as a command."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mewcode import paths
from mewcode.errors import InvalidFile, UsageError
from mewcode_cli.chat.commands.command_files import CommandFile, fill_in, read_folder
from mewcode_cli.chat.commands.registry import Command

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat


def commands(chat: "Chat") -> Iterator[Command]:
    """The project's come first, and so win a name."""
    for level, folder, confined_to in _folders(chat.directory):
        seen: dict[str, Path] = {}
        for found in read_folder(folder, confined_to):
            if isinstance(found, InvalidFile):
                chat.warn_once(f"A command is skipped: {found}")
            elif (first := seen.setdefault(found.name, found.file)) != found.file:
                chat.warn_once(f"A command is skipped: {found.file} has the same name as {first}.")
            else:
                yield Command(
                    found.name,
                    f"{found.description} ({level})",
                    partial(_send, found),
                    found.argument_hint,
                    is_custom=True,
                    file=found.file,
                )


def _folders(directory: Path) -> list[tuple[str, Path, Path | None]]:
    root = paths.project_root(directory).resolve()
    settings, user = root / paths.PROJECT_FOLDER, ("user", paths.home() / "commands", None)
    is_users = settings in (paths.home(), Path("~/.mewcode").expanduser().resolve())
    return [user] if is_users else [("project", settings / "commands", root), user]


async def _send(found: CommandFile, chat: "Chat", arguments: str) -> str:
    if found.ignored:
        chat.warn_once(f"{found.file}: only a skill can set {', '.join(found.ignored)}, so that is ignored.")
    if not (message := fill_in(found.body, arguments).strip()):
        raise UsageError(f"/{found.name} needs arguments: without them its prompt is empty.")
    return message
