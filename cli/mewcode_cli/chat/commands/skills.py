"""`/skill`, `/skill-register`, and each skill as a command."""

from functools import partial
from typing import TYPE_CHECKING

from mewcode.base.errors import UsageError
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.actions import (
    Action,
    Words,
    flag_words,
    flags_and_words,
    with_actions,
)
from mewcode_cli.chat.commands.output import short, show_table, show_text
from mewcode_cli.chat.commands.registry import Command, all_commands
from mewcode_steps.features.skills.manager import as_command, install_skill, list_skills, skill_info

if TYPE_CHECKING:
    from mewcode_steps.features.skills.library import SkillSet

REGISTER_FLAGS = {
    "--project": "For this project, not for your user",
    "--replace": "Overwrite a skill of that name",
    "--name NAME": "Which skill, if there are several",
    "--ref REF": "A repository's branch, tag or commit",
}


def commands(chat: Chat) -> list[Command]:
    library = _library(chat)
    if chat.is_open:
        _known(chat, library)
    managing = with_actions(
        "skill",
        "List, inspect, run or reload skills",
        Action("list", "Show the skills", _list, only_reads=True),
        Action("info", "Show a skill's settings and text", _info, "NAME", only_reads=True, complete=_names),
        Action(
            "run", "Run a skill, even if a command has its name", _run, "NAME [ARGUMENTS]", complete=_names
        ),
        Action("reload", "Say what has changed on disk", _reload, only_reads=True),
    )
    registering = Command(
        "skill-register",
        "Install a skill from a path or URL",
        _register,
        "PATH",
        complete=lambda chat, typed: flag_words(REGISTER_FLAGS, typed),
        details=list(REGISTER_FLAGS.items()),
    )
    own = [
        Command(each.name, each.description, partial(_invoke, each.name), each.argument_hint, is_custom=True)
        for each in library.skills.values()
        if each.user_invocable
    ]
    return [managing, registering, *own]


def _known(chat: Chat, library: "SkillSet") -> dict[str, str]:
    """The skills' digests at the session's first command, or at the last reload."""
    return chat.run.shared("skills at last reload", lambda: _digests(library))


def _digests(library: "SkillSet") -> dict[str, str]:
    return {name: skill.digest for name, skill in library.skills.items()}


async def _invoke(name: str, chat: Chat, arguments: str) -> str:
    from mewcode_cli.chat.features.skill_commands import choose_for_reply

    choose_for_reply(chat.context, as_command(chat.directory, name, arguments))
    return f"Use the skill {name}" + (f": {arguments}" if arguments else ".")


async def _run(chat: Chat, arguments: str) -> str:
    name, *rest = arguments.split(maxsplit=1)
    return await _invoke(name, chat, "".join(rest))


async def _list(chat: Chat, arguments: str) -> None:
    library = _library(chat)
    taken = _taken_names(chat)
    rows = [
        (_command_of(name, skill.user_invocable, taken), skill.source, short(chat, skill.description))
        for name, skill in sorted(library.skills.items())
    ]
    show_table(chat, ("Skill", "From", "Description"), rows)
    _show_faults(chat, library)


def _command_of(name: str, is_invocable: bool, taken: set[str]) -> str:
    if not is_invocable:
        return f"{name} (no command)"
    return f"/skill run {name}" if name in taken else f"/{name}"


def _taken_names(chat: Chat) -> set[str]:
    others = (each for each in all_commands(chat) if each.file or not each.is_custom)
    return {name for each in others for name in (each.name, *each.aliases)}


async def _info(chat: Chat, name: str) -> None:
    facts = skill_info(chat.directory, name)
    allowed = facts["allowed_tools"]
    command = _command_of(facts["name"], facts["user_invocable"], _taken_names(chat))
    rows = {
        "Description": facts["description"],
        "From": f"{facts['source']}, {facts['path']}",
        "Command": f"{command} {facts['argument_hint']}",
        "Runs": "as a sub-agent" if facts["context"] == "fork" else "in the conversation",
        "Model": facts["model"],
        "Model may load it": "yes" if facts["model_invocable"] else "no",
        "Allowed tools": "all" if allowed is None else ", ".join(allowed) or "none",
        "Disallowed tools": ", ".join(facts["disallowed_tools"]),
        "Files": short(chat, ", ".join(facts["files"]), 500),
        "Overrides": ", ".join(facts["overrides"]),
    }
    show_table(chat, ("Skill", facts["name"]), [(key, value.strip()) for key, value in rows.items() if value])
    # As it is written: Markdown would hide comments, which the model does read.
    show_text(chat, facts["body"])
    for warning in facts["warnings"]:
        show_text(chat, warning, "warning")


async def _reload(chat: Chat, arguments: str) -> None:
    library = _library(chat)
    before, now = _known(chat, library), _digests(library)
    news = {
        "New": now.keys() - before.keys(),
        "Changed": {name for name in now.keys() & before.keys() if now[name] != before[name]},
        "Gone": before.keys() - now.keys(),
    }
    said = [f"{title}: {', '.join(sorted(names))}." for title, names in news.items() if names]
    before.clear()
    before.update(now)
    chat.say(" ".join([f"Read {len(now)} skill(s).", *said]), "info")
    _show_faults(chat, library)


def _show_faults(chat: Chat, library: "SkillSet") -> None:
    warnings = (f"{skill.name}: {text}" for skill in library.skills.values() for text in skill.warnings)
    for fault in (*library.broken, *warnings):
        show_text(chat, str(fault), "warning")


async def _register(chat: Chat, arguments: str) -> None:
    flags, words = flags_and_words(arguments, REGISTER_FLAGS)
    if not words:
        raise UsageError("Write it as /skill-register PATH, with a folder, SKILL.md, archive or URL.")
    installed = await install_skill(
        " ".join(words),
        chat.directory,
        name=flags.get("name"),
        ref=flags.get("ref"),
        project="project" in flags,
        replace="replace" in flags,
    )
    name = installed.skill.name
    command = _command_of(name, installed.skill.user_invocable, _taken_names(chat))
    use = f" Run it with {command}" if installed.skill.user_invocable else ""
    show_text(chat, f"{installed}\nAgents will follow it, so read it: /skill info {name}.{use}", "info")


def _names(chat: Chat, typed: str) -> Words:
    skills = {} if " " in typed.lstrip() else _library(chat).skills
    return [(name, skill.description) for name, skill in skills.items()]


def _library(chat: Chat) -> "SkillSet":

    return list_skills(chat.directory, chat.run.config.settings.other_agents if chat.is_open else None)
