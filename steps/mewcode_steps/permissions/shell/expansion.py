"""Brace, tilde and glob expansion. In the text that it works on, a backslash marks what was quoted."""

import os
import re
from fnmatch import fnmatchcase

from mewcode_steps.permissions.shell.script import Word

MAX_ALTERNATIVES = 256
MAX_ENTRIES = 20_000


class Unpredictable(Exception):
    """The expansion is too large, or uses a form that is not imitated here."""


def quoted(text: str) -> str:
    return re.sub(r"([\\*?\[\]{},~])", r"\\\1", text)


def unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)


def _masked(text: str) -> str:
    """The same length, with only the unquoted characters left."""
    return re.sub(r"\\.", "__", text, flags=re.DOTALL)


def expand(text: str, directory: str | None) -> list[Word]:
    try:
        return [word for choice in _braces(text) for word in _glob(_tilde(choice), directory)]
    except Unpredictable:
        return [Word(unquoted(text), known=False)]


def _braces(text: str) -> list[str]:
    done, pending = [], [text]
    while pending:
        text = pending.pop()
        mask = _masked(text)
        group = re.search(r"\{([^{},]*(?:,[^{},]*)+|(0|[1-9]\d{0,2})\.\.([1-9]\d{0,2}))\}", mask)
        if not group:
            braced = re.sub(r"@\{[\w-]+\}", "", mask).partition("{")[2].rpartition("}")[0]
            if "," in braced or ".." in braced:
                raise Unpredictable
            done.append(text)
            continue
        before, after = text[: group.start()], text[group.end() :]
        if "{" in mask[: group.start()] or (group[2] and int(group[2]) > int(group[3])):
            raise Unpredictable
        if group[2]:
            choices = [str(number) for number in range(int(group[2]), int(group[3]) + 1)]
        else:
            parts = re.finditer(r"(?<=[{,])[^{},]*", group[0])
            choices = [text[group.start() + part.start() : group.start() + part.end()] for part in parts]
        pending += [before + choice + after for choice in reversed(choices)]
        if len(done) + len(pending) > MAX_ALTERNATIVES or not all(pending):
            raise Unpredictable
    return done


def _tilde(text: str) -> str:
    if text == "~" or text.startswith("~/"):
        return quoted(os.path.expanduser("~")) + text[1:]
    if re.match(r"~|[A-Za-z_]\w*=(.*:)?~", _masked(text), re.DOTALL):
        raise Unpredictable
    return text


def _is_glob(text: str) -> bool:
    mask = _masked(text)
    return "*" in mask or "?" in mask or "]" in mask.partition("[")[2]


def _glob(text: str, directory: str | None) -> list[Word]:
    if not _is_glob(text):
        return [Word(unquoted(text))]
    if directory is None and not text.startswith("/"):
        raise Unpredictable
    found, budget = [""], MAX_ENTRIES
    for index, part in enumerate(text.split("/")):
        found = [path + "/" for path in found] if index else found
        if not _is_glob(part):
            found = [path + unquoted(part) for path in found]
            continue
        pattern, matches = _for_fnmatch(part), []
        for path in found:
            names = _entries(os.path.join(directory or "/", path), hidden=unquoted(part).startswith("."))
            if (budget := budget - len(names)) < 0:
                raise Unpredictable
            matches += [path + name for name in names if fnmatchcase(name, pattern)]
        found = matches
    existing = sorted(path for path in found if os.path.lexists(os.path.join(directory or "/", path)))
    return [Word(path, pattern=unquoted(text)) for path in existing] or [Word(unquoted(text))]


def _entries(folder: str, *, hidden: bool) -> list[str]:
    try:
        names = os.listdir(folder)
    except OSError:
        return []
    # Before Bash 5.2, as on macOS, `.*` matches `..`.
    return [*names, ".", ".."] if hidden else [name for name in names if not name.startswith(".")]


def _for_fnmatch(part: str) -> str:
    if "[" in re.sub(r"\[[!^]?[\w.-]+\]", "", re.sub(r"\\.", "\0", part, flags=re.DOTALL)):
        raise Unpredictable
    return re.sub(
        r"\\(.)|\[\^",
        lambda match: "[!" if match[1] is None else f"[{match[1]}]" if match[1] in "*?[" else match[1],
        part,
        flags=re.DOTALL,
    )
