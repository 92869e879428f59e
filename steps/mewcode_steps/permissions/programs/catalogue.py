"""Says what a command would touch, as far as its program is known."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from mewcode_steps.permissions.programs.effects import Effects, Walk
from mewcode_steps.permissions.programs.git import changes_configuration, read_git, split_git
from mewcode_steps.permissions.programs.languages import find_tops
from mewcode_steps.permissions.programs.readers import READERS
from mewcode_steps.permissions.programs.variables import is_script_variable, may_reveal_secret
from mewcode_steps.permissions.shell.directories import destinations
from mewcode_steps.permissions.shell.script import ShellCommand, Word

REMOVERS = frozenset({"rm", "unlink", "shred"})
WRITERS = frozenset({"tee", "touch", "mkdir", "rmdir", "truncate"})
OWNERS = frozenset({"chmod", "chown", "chgrp"})
COPIERS = frozenset({"cp", "mv", "ln", "install"})
INTERPRETERS = r"python[\d.]*|node|deno|bun|perl|ruby|php|[gm]?awk"
NOT_A_PATH = r"--?(exclude|exclude-dir|ignore|not|i?name|i?path|glob|message)|-[gIxe]|-a?m"
CHANGES_MEWCODE = r"(trust|init|schedule (add|remove|install)|flow (new|answer))\b"


def effects_of(command: ShellCommand) -> Effects:
    effects = _known_effects(command)
    trusted = command.assignments or command.is_standard
    if effects.read_only and (not trusted or any(map(may_reveal_secret, (*command.words, command.stdin)))):
        return replace(effects, read_only=False)
    return effects


def _known_effects(command: ShellCommand) -> Effects:
    name, arguments = command.name, command.arguments
    if command.assignments:
        settings = [word.text.partition("=") for word in command.words[: command.assignments]]
        alone = len(settings) == len(command.words)
        return Effects(
            read_only=alone and all(is_script_variable(variable) for variable, _, _ in settings),
            mentions=[Word(value) for _, _, value in settings if value],
        )
    if name in ("cd", "pushd"):
        places = [Word(path) if path else Word("$OLDPWD", known=False) for path in destinations(command)]
        return Effects(read_only=command.words[0].text == "cd", reads=places)
    if name == "git":
        return _git(command)
    if name in READERS and (effects := READERS[name](arguments)):
        return effects
    return _changes(command) or _unknown(command)


def _git(command: ShellCommand) -> Effects:
    call = split_git(command.arguments)
    if effects := read_git(call):
        return replace(effects, read_only=call.plain)
    subcommand = call.words[0].text if call.words else ""
    paths = _possible_paths(call.words[1:], None)
    paths += [Word(word.text.rpartition(":")[2]) for word in paths if word.known and ":" in word.text]
    staging = subcommand in ("add", "commit")
    return Effects(
        reads=[word for word in paths if word.known] if staging else (),
        mentions=() if staging else paths,
        writes=_output_files(call.words, r"--output"),
        removes=_operands(call.words[1:]) if subcommand in ("rm", "mv") and call.plain else (),
        changes_settings=changes_configuration(call),
        directory=call.directory,
    )


def _operands(arguments: Sequence[Word]) -> list[Word]:
    texts = [word.text for word in arguments]
    end = texts.index("--") if "--" in texts else len(texts)
    return [word for word in arguments[:end] if not word.text.startswith("-")] + [*arguments[end + 1 :]]


def _has_flag(arguments: Sequence[Word], pattern: str) -> bool:
    return any(re.match(pattern, word.text) for word in arguments)


def _changes(command: ShellCommand) -> Effects | None:
    name, arguments = command.name, command.arguments
    operands = _operands(arguments)
    recursive = _has_flag(arguments, r"-[a-zA-Z]*[rRa]|--(rec|arc)")
    if name in REMOVERS or (name in OWNERS and recursive):
        return Effects(removes=operands)
    if name in WRITERS | OWNERS:
        return Effects(writes=operands)
    if name in COPIERS and operands:
        folders = _output_files(arguments, r"--t[a-z-]*|-[a-zA-Z]*?t")
        target = folders[0] if folders else operands[-1] if len(operands) > 1 else Word(".")
        sources = [word for word in operands if word != target]
        into_folder = os.path.isdir(os.path.join(command.directory or "/", target.text))
        copies = [
            Word(os.path.join(target.text, os.path.basename(s.text.rstrip("/"))), target.known)
            for s in sources
        ]
        writes = copies if into_folder else [target]
        if name in ("mv", "ln"):
            # A link is another name by which its target can be changed.
            return (
                Effects(writes=writes, removes=sources)
                if name == "mv"
                else Effects(writes=writes, mentions=sources)
            )
        return Effects(reads=sources, writes=writes, walk=Walk(sources) if recursive else None)
    if name == "dd":
        return Effects(reads=_output_files(arguments, "if"), writes=_output_files(arguments, "of"))
    if name in ("sed", "perl") and _has_flag(arguments, r"-[nErsuzplaw0]*[iI]|--i"):
        files = [
            word for word in operands if os.path.lexists(os.path.join(command.directory or "/", word.text))
        ]
        return Effects(writes=files, mentions=_possible_paths(arguments, None))
    return None


def _unknown(command: ShellCommand) -> Effects:
    name, arguments = command.name, command.arguments
    code = [*arguments, command.stdin] if re.fullmatch(INTERPRETERS, name) else []
    mentions = _possible_paths(arguments, " ".join(word.text for word in code if word))
    if "/" in command.words[0].text and not command.is_standard:
        mentions.append(command.words[0])
    line = " ".join(word.text for word in _operands(arguments))
    deletes = name == "find" and "-delete" in command.expanded
    searches = name == "rg" or (name.endswith("grep") and _has_flag(arguments, r"-[a-zA-Z]*[rRd]|--(rec|d)"))
    return Effects(
        reads=[word for word in arguments if not word.known] if name in READERS else (),
        mentions=mentions,
        writes=[
            *(_output_files(arguments, r"--o[a-z]*|-[a-zA-Z]*?o") if name in ("sort", "tree") else ()),
            *(_output_files(arguments, r"-f(print[0f]?|ls)") if name == "find" else ()),
            *(find_tops(arguments) if deletes else ()),
            *(_operands(arguments)[1:][-1:] if name == "uniq" else ()),
        ],
        walk=Walk([Word("."), *(word for word in _operands(arguments)[1:] if word.known)])
        if searches
        else None,
        changes_settings=name == "mewcode" and re.match(CHANGES_MEWCODE, line) is not None,
    )


def _output_files(arguments: Sequence[Word], option: str) -> list[Word]:
    """The values of an option, attached or following."""
    found = []
    for word, following in zip(arguments, [*arguments[1:], None], strict=False):
        if match := re.fullmatch(rf"(?:{option})=?(?P<value>.*)", word.text, re.DOTALL):
            found += (
                [Word(match["value"], word.known)] if match["value"] else [following] if following else []
            )
    return found


def _possible_paths(arguments: Sequence[Word], code: str | None) -> list[Word]:
    found = []
    for before, word in zip([Word(""), *arguments], arguments, strict=False):
        name, equals, value = word.text.partition("=")
        # The value of `--exclude` or `-m` says what not to touch, or is prose.
        if re.fullmatch(NOT_A_PATH, name if equals else before.text) or word.text.startswith("!"):
            continue
        texts = {word.text, value.lstrip("@"), word.text.lstrip("@"), re.sub(r"^-\w", "", word.text)}
        found += [Word(text, word.known) for text in sorted(texts) if text]
    strings = re.findall(r"""['"]([\w./~-]+)['"]""", code or "")
    # Programs often list these two among the folders to skip.
    return found + [Word(os.path.expanduser(text)) for text in strings if text not in (".git", ".mewcode")]
