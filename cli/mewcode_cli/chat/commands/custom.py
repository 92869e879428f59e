"""Each Markdown file in a `commands/` folder, as a command."""

import re
import shlex
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from pydantic import ConfigDict, Field

from mewcode.base import paths
from mewcode.base.errors import InvalidFile, UsageError
from mewcode.config import other_agents
from mewcode.files.folders import MarkdownFolder, fault
from mewcode.files.front_matter import read_markdown
from mewcode.files.model import FileModel, ListOf
from mewcode.files.validation import validate_document
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.registry import Command
from mewcode_cli.chat.mentions import mentioned_files
from mewcode_steps.agent.tool_lists import OTHER_MODELS, read_grants, read_rules
from mewcode_steps.features.skills.limits import Limit
from mewcode_steps.features.skills.skill import as_name

MAX_ENTRIES = 500
_NAME = re.compile(r"[^\W_][\w.:+-]{0,99}")
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
# `$10` and `$1.50` are prices.
_PLACEHOLDER = re.compile(r"(\\?)\$(?:ARGUMENTS(?a:\b)|\{ARGUMENTS\}|([1-9])(?![.,]?\d))")
_FENCED = re.compile(r"^ *(```|~~~).*?^ *\1", re.DOTALL | re.MULTILINE)
_CODE = re.compile(rf"{_FENCED.pattern}|`[^`\n]+`", _FENCED.flags)
_FOR_SKILLS = ("context", "agent", "hooks")
_ABOUT = ("description", "argument-hint")
_KEYS = {key.replace("-", ""): key for key in (*_ABOUT, "allowed-tools", "disallowed-tools", "model")}
_INLINE_COMMAND = re.compile(r"(?<!\S)!`([^`\n]+)`")
# Within these, quotes begin anew or mean nothing.
_NESTED = re.compile(r"\$[('[]|\$\{(?!ARGUMENTS\})|<<|\(\(")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*"|[^\\'"]+|.""")


class _Header(FileModel):
    model_config = ConfigDict(extra="ignore", alias_generator=lambda name: name.replace("_", "-"))

    description: str = ""
    argument_hint: str = ""
    allowed_tools: ListOf[str] | None = None
    disallowed_tools: ListOf[str] = Field(default_factory=list)
    model: str = "inherit"


@dataclass(frozen=True)
class CommandFile:
    name: str
    file: Path
    description: str
    argument_hint: str
    body: str
    ignored: tuple[str, ...]
    """Keys of its front matter that only a skill can honour."""
    limit: Limit | None
    model: str | None
    warnings: tuple[str, ...]


def read_folder(folder: Path, confined_to: Path | None = None) -> Iterator[CommandFile | InvalidFile]:
    """A checkout is `confined_to` itself, so that its links cannot bring in the user's other files."""
    for entry in MarkdownFolder(folder, hidden="._", confined_to=confined_to, max_entries=MAX_ENTRIES):
        if isinstance(entry, InvalidFile):
            yield entry
        elif entry.stem.lower() != "readme":
            yield _look_at(entry, ":".join(entry.relative_to(folder).with_suffix("").parts))


def _look_at(file: Path, name: str) -> CommandFile | InvalidFile:
    try:
        status = file.stat()
    except OSError as error:
        return fault(file, f"cannot be read: {error.strerror}")
    if not stat.S_ISREG(status.st_mode):
        return fault(file, "is not a regular file")
    return _read(file, name, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=2 * MAX_ENTRIES)
def _read(file: Path, name: str, version: tuple[int, ...]) -> CommandFile | InvalidFile:
    try:
        return read_command(file, name)
    except InvalidFile as error:
        return error


def read_command(file: Path, name: str) -> CommandFile:
    """Raises `InvalidFile`."""
    if not _NAME.fullmatch(name := as_name(name)):
        raise fault(file, "cannot name a command. Use up to 100 letters, digits and hyphens")
    document, body = read_markdown(file)
    if not body:
        raise fault(file, "has no prompt. Write it below the front matter")
    if not isinstance(written := document.data or {}, dict):
        raise fault(file, "its front matter is not a list of `key: value` lines")
    given = {
        re.sub(r"[-_\s]", "", str(key)).lower(): key for key, value in written.items() if value or value == []
    }
    document.data = {key: written[given[bare]] for bare, key in _KEYS.items() if bare in given}
    for key in document.data:
        document.root.children[key] = document.place((given[key.replace("-", "")],))
    ignored = tuple(str(given[bare]) for bare in _FOR_SKILLS if bare in given)
    readable, faults = {}, []
    for key, value in document.data.items():
        document.data = {key: value}
        try:
            alone = validate_document(_Header, document)
            read_grants(alone.allowed_tools or [])
            read_rules(alone.disallowed_tools)
            readable[key] = value
        except (InvalidFile, ValueError) as error:
            if key in _ABOUT:
                raise
            # Its prompt is still good, and permissions still judge each call.
            faults.append(f"its {key} is ignored, as it cannot be read: {error}")
    document.data = readable
    header = validate_document(_Header, document)
    allowed, _, warnings = read_grants(header.allowed_tools or [])
    disallowed, _ = read_rules(header.disallowed_tools)
    description = header.description.strip() or body.partition("\n")[0].lstrip("# ")[:100]
    limit = Limit(
        kind="command",
        skill=f"/{name}",
        allowed=None if header.allowed_tools is None else list(allowed),
        disallowed=list(disallowed),
    )
    return CommandFile(
        name,
        file,
        _one_line(description),
        _one_line(header.argument_hint),
        body,
        ignored,
        limit if header.allowed_tools is not None or disallowed else None,
        OTHER_MODELS.get(header.model.lower(), header.model),
        (*faults, *warnings),
    )


def shell_commands(body: str, arguments: str) -> list[str]:
    """Those that the file itself marks. An argument reaches them as a word, and never as shell syntax."""
    words = _words(arguments)

    def filled(piece: re.Match[str]) -> str:
        quote = piece[0][0] if piece[0][0] in "'\"" else ""

        def value(match: re.Match[str]) -> str:
            # In single quotes, $1 is some program's own.
            if match[1] or (match[2] and quote == "'"):
                return match[0]
            chosen = words[int(match[2]) - 1 :][:1] if match[2] else [arguments] if quote else words
            if _NESTED.search(piece.string) and any(
                shlex.quote(word) != word for word in filter(None, chosen)
            ):
                raise UsageError(f"Only plain words can go into `{piece.string}`. Leave symbols out.")
            return f"{quote}{shlex.join(chosen)}{quote}"

        # Text that is copied from a web page has no-break spaces between its words.
        return _PLACEHOLDER.sub(value, piece[0] if quote else piece[0].replace("\xa0", " "))

    prose = _FENCED.sub("", body)
    return list(dict.fromkeys(_QUOTED.sub(filled, each) for each in _INLINE_COMMAND.findall(prose)))


def _words(arguments: str) -> list[str]:
    return ["".join(parts) for parts in _WORD.findall(arguments)]


def fill_in(body: str, arguments: str) -> str:
    """In one pass, so that an argument is never taken for a placeholder. None is dropped."""
    words = _words(arguments)
    unused = set(range(len(words)))

    # Beside $ARGUMENTS, a $1 in a code sample is the shell's.
    samples = [each.span() for each in _CODE.finditer(body)] if re.search(r"\$\{?ARGUMENTS", body) else []

    def value(match: re.Match[str]) -> str:
        if match[2] and not match[1] and any(start <= match.start() < end for start, end in samples):
            return match[0]
        if match[1]:
            return match[0][1:]
        if not match[2]:
            unused.clear()
            return arguments
        unused.discard(index := int(match[2]) - 1)
        return words[index] if index < len(words) else ""

    text = _PLACEHOLDER.sub(value, body)
    return f"{text}\n\nArguments: {arguments}" if unused else text


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())


def commands(chat: Chat) -> Iterator[Command]:
    """The project's come first, and so win a name."""
    with_others = chat.is_open and chat.run.config.settings.other_agents
    for level, folder, confined_to, is_own in command_folders(chat.directory, with_others=with_others):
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
                    spare_name="" if is_own else f"{level}:{found.name}",
                )


def command_folders(directory: Path, *, with_others: bool) -> list[tuple[str, Path, Path | None, bool]]:
    """Each with its level, what it is confined to, and whether it is MewCode's own."""
    root = paths.project_root(directory).resolve()
    settings, user = root / paths.PROJECT_FOLDER, ("user", paths.home() / "commands", None, True)
    is_users = settings in (paths.home(), Path("~/.mewcode").expanduser().resolve())
    own = [user] if is_users else [("project", settings / "commands", root, True), user]
    if not with_others:
        return [*own]
    in_project = [("project", each, root, False) for each in other_agents.in_project("commands", root)]
    return [*own, *in_project, *(("user", each, None, False) for each in other_agents.in_home("commands"))]


async def _send(found: CommandFile, chat: Chat, arguments: str) -> str:
    from mewcode_cli.chat.features.skill_commands import choose_for_reply
    from mewcode_cli.chat.shell import working_context
    from mewcode_steps.agent.model_choice import usable_model

    if found.ignored:
        chat.warn_once(f"{found.file}: only a skill can set {', '.join(found.ignored)}, so that is ignored.")
    for warning in found.warnings:
        chat.warn_once(f"{found.file}: {warning}")
    if not (message := fill_in(found.body, arguments).strip()):
        raise UsageError(f"/{found.name} needs arguments: without them its prompt is empty.")
    model = usable_model(found.model, found.file, chat.context)
    chat.attached = mentioned_files(message, working_context(chat).workspace.directory)
    if (shell := shell_commands(found.body, arguments)) or model or found.limit:
        choose_for_reply(chat.context, {"model": model, "limit": found.limit, "shell": shell})
    return message
