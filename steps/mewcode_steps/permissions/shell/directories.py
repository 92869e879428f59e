"""Follows `cd`."""

import os

from mewcode_steps.permissions.shell.script import ShellCommand

Directories = frozenset[str | None]
"""Everywhere that the shell may be. None stands for anywhere."""

MAY_REMOVE_FOLDERS = frozenset({"rm", "rmdir", "mv", "chmod", "ln"})


def destinations(command: ShellCommand) -> Directories:
    """Where a `cd` or `pushd` leads."""
    operands = [word for word in command.arguments if word.text not in ("--", "-L", "-P")]
    if len(operands) != 1 or not operands[0].known or operands[0].text.startswith(("-", "+")):
        return frozenset({None})
    target = operands[0].text
    searched = os.environ.get("CDPATH") and target.split("/")[0] not in (".", "..")
    if not os.path.isabs(target) and (searched or command.directory is None):
        return frozenset({None})
    path = os.path.join(command.directory or "/", target)
    by_name, by_links = os.path.normpath(path), os.path.realpath(path)
    # `cd link/..` goes by name or through the link, depending on options and on what exists.
    return frozenset({by_name} if os.path.realpath(by_name) == by_links else {by_name, by_links})


def after(command: ShellCommand, earlier: list[ShellCommand]) -> tuple[Directories, Directories]:
    """Where the shell is if the command succeeds, and if it fails."""
    here = frozenset({command.directory})
    first = command.words[0].text
    if first in ("cd", "pushd"):
        there = destinations(command)
        certain = (
            len(command.words) == 2
            and all(path and os.path.isdir(path) and os.access(path, os.X_OK) for path in there)
            and os.path.isdir(os.path.join(command.directory or "/", command.words[1].text))
            and not any(other.name in MAY_REMOVE_FOLDERS for other in earlier)
        )
        return there, frozenset() if certain else here
    in_this_shell = command.assignments or first in ("command", "builtin", "time", "eval", "popd")
    if in_this_shell and any({"cd", "pushd", "popd"} & {*text.split()} for text in command.expanded):
        return here | {None}, here | {None}
    return here, here
