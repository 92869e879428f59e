"""Paths as the model gives them, and as it is shown them."""

import difflib
import itertools
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from mewcode_steps.agent.tool import ToolContext, ToolError
from mewcode_steps.tools.lookalikes import typed_name

MAX_NAMES_COMPARED = 2000


def _check_system_text(text: str) -> str:
    if "\0" in text:
        raise ValueError("cannot contain a NUL character")
    os.fsencode(text)
    return text


SystemText = Annotated[str, AfterValidator(_check_system_text)]
"""Text that the operating system accepts as a path or an argument."""


def locate(path: str, directory: Path) -> Path:
    """The one reading of a path, for `access` and `run` alike. Symlinks are left as they are."""
    place = Path(os.path.normpath(directory / os.path.expanduser(path)))
    return _lookalike(place) if len(path) < 1024 and re.search("[ '\"\x80-\uffff]", path) else place


def _lookalike(place: Path) -> Path:
    """A screenshot's name on macOS has a narrow space, which a model types as a plain one."""
    if os.path.lexists(place):
        return place
    folder, wanted = _lookalike(place.parent), typed_name(place.name)
    with suppress(OSError, ValueError):
        if len(alike := [name for name in os.listdir(folder) if typed_name(name) == wanted]) == 1:
            return folder / alike[0]
    return folder / place.name


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def printable(name: str) -> str:
    """A name on one line, in valid Unicode."""
    name = os.fsencode(name).decode(errors="replace")
    return re.sub(r"[\x00-\x1f\x7f]", lambda match: repr(match[0])[1:-1], name)


def show(path: Path, context: ToolContext) -> str:
    """A form that `locate` reads back, relative where it can be."""
    name = str(path.relative_to(context.directory) if path.is_relative_to(context.directory) else path)
    return printable(f"./{name}" if name.startswith("~") else name)


def missing(path: Path, context: ToolContext) -> ToolError:
    message = f"{show(path, context)} does not exist."
    if near := [show(each, context) for each in _near_misses(path, context) if context.may_read(each)]:
        return ToolError(f"{message} Did you mean {' or '.join(near)}?")
    return ToolError(f"{message} Relative paths start at {context.directory}. Glob finds a file by name.")


def require_folder(path: Path, context: ToolContext) -> None:
    if not path.exists():
        raise missing(path, context)
    if not path.is_dir():
        raise ToolError(f"{show(path, context)} is not a folder. Use ReadFile to read a file.")


def _near_misses(path: Path, context: ToolContext) -> list[Path]:
    """Existing paths with one name spelled differently, or with another starting point."""
    folder = next(parent for parent in (*path.parents, path) if os.path.isdir(parent))
    wrong, *rest = path.relative_to(folder).parts
    try:
        with os.scandir(folder) as entries:
            names = {each.name.lower(): each.name for each in itertools.islice(entries, MAX_NAMES_COMPARED)}
    except OSError:
        names = {}
    close = difflib.get_close_matches(wrong.lower()[:255], names, cutoff=0.75)
    close += sorted(name for name in names if Path(name).stem == Path(wrong.lower()).stem)
    candidates = [folder.joinpath(names[name], *rest) for name in close]
    candidates += [context.root.joinpath(wrong, *rest), context.directory.joinpath(*rest or [wrong])]
    return [each for each in dict.fromkeys(candidates) if os.path.exists(each)][:3]
