"""`/help` and `/exit`."""

from mewcode.base.errors import UsageError
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.actions import Words, words_before
from mewcode_cli.chat.commands.output import short, show_table, show_text
from mewcode_cli.chat.commands.registry import Command, all_commands, always, find_command

KEYS = (
    ("Enter", "Send. During a turn, steer the agent"),
    ("Ctrl+Q", "Queue a follow-up for after the turn"),
    ("Ctrl+J", "Add a line. Also Alt+Enter or Shift+Enter"),
    ("Ctrl+G", "Write the message in $EDITOR"),
    ("Up, Ctrl+R", "Recall or search earlier messages"),
    ("Tab", "Complete a command, argument or path"),
    ("@FILE", "Attach a file, its lines (@FILE:10-20) or an image"),
    ("!COMMAND", "Run a shell command"),
    ("Shift+Tab", "Next permission mode"),
    ("Ctrl+O", "Expand tool details"),
    ("Esc", "Cancel the turn"),
    ("Ctrl+C", "Cancel, then exit"),
    ("Ctrl+D", "Exit"),
)


def commands(chat: Chat) -> list[Command]:
    return [
        Command("help", "Show the commands and keys", _help, "[COMMAND|keys]", ("?",), always, _topics),
        Command("exit", "End the chat", _exit, aliases=("quit",)),
    ]


async def _help(chat: Chat, topic: str) -> None:
    if topic.lower() == "keys":
        return show_table(chat, ("Key", "Does"), KEYS)
    if topic:
        return _explain(chat, topic.removeprefix("/"))
    everything = all_commands(chat)
    for heading, is_custom in (("Command", False), ("Skill or prompt", True)):
        listed = [each for each in everything if each.is_custom == is_custom]
        if rows := [(f"/{each.name}", short(chat, each.description, 60)) for each in listed]:
            show_table(chat, (heading, "Does"), rows)
    show_table(chat, ("Key", "Does"), KEYS)
    return chat.say("/help COMMAND shows a command's arguments.", "info")


def _explain(chat: Chat, name: str) -> None:
    if (found := find_command(chat, f"/{name}")) is None:
        raise UsageError(f"There is no command /{name}. See /help.")
    command = found[0]
    lines = [f"/{command.name} {command.usage}".strip(), command.description]
    lines += [f"Also: {', '.join(f'/{each}' for each in command.aliases)}"] if command.aliases else []
    lines += [f"From: {command.file}"] if command.file else []
    show_text(chat, "\n".join(lines))
    if command.details:
        show_table(chat, ("Arguments", "Does"), command.details)


def _topics(chat: Chat, typed: str) -> Words:
    if words_before(typed):
        return ()
    return [("keys", "The keys"), *((each.name, each.description) for each in all_commands(chat))]


async def _exit(chat: Chat, arguments: str) -> None:
    if arguments:
        raise UsageError("/exit takes no arguments.")
    chat.leave()
