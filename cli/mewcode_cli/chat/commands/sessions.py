"""`/clear`, `/new`, `/fork`, `/resume` and `/session`."""

import shlex
from collections.abc import Iterator

from mewcode.base.errors import UsageError
from mewcode.engine.launch import Launch, checked_id
from mewcode.engine.resume import Resume
from mewcode.journal.budget import Budget
from mewcode.journal.records import SESSION
from mewcode_cli.chat import catalogue
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.actions import Action, with_actions
from mewcode_cli.chat.commands.registry import Command
from mewcode_cli.chat.frontend import Cleared, Dialog, Listed
from mewcode_cli.chat.sessions import forking, returning, starting, todays_workflow

MOST_LISTED = 20
LONGEST_NAME = 60


def commands(chat: Chat) -> Iterator[Command]:
    yield Command("clear", "Start a new chat on an empty screen", clear)
    yield Command("new", "Start a new chat", new)
    yield Command("fork", "Go on in a copy of this chat", fork, "[ID]")
    yield Command("resume", "Go on with an earlier chat", resume, "[ID|NAME]")
    yield with_actions(
        "session",
        "List, save or switch chats",
        Action("list", "Show this project's chats", _list, "[all]", only_reads=True),
        Action("save", "Name this chat, and keep it from gc", _save, "[NAME]"),
        Action("switch", "Go on with another chat", resume, "[ID|NAME]"),
    )


async def clear(chat: Chat, arguments: str) -> None:
    await new(chat, arguments)
    chat.frontend.show(Cleared(""))


async def new(chat: Chat, arguments: str) -> None:
    """With the model, mode, inputs and caps of this one."""
    if arguments:
        raise UsageError("This command takes no arguments. To name a chat, use /session save NAME.")
    run = chat.run
    given = Budget.model_validate(run.journal.need(SESSION).data["given"])
    definition = todays_workflow(chat.context.definition, chat.directory, has_budget=bool(given.caps))
    inputs = {name: value for name, value in run.header["inputs"].items() if name in run.header["given"]}
    launch = Launch(definition, chat.directory, inputs, given, run.options, fallback=chat.allowance)
    entry = await chat.store.entry(run.id)
    is_kept = entry and (await catalogue.summary_of(chat.store, entry)).is_kept
    way_back = f" To go back: /resume {run.id}" if is_kept else ""
    chat.leave(starting(launch), lambda: chat.say(f"This is a new chat.{way_back}", "info"))


async def fork(chat: Chat, arguments: str) -> None:
    source, run_id = chat.run.id, checked_id(arguments) if arguments else None
    if run_id and await chat.store.entry(run_id):
        raise UsageError(f"The id {run_id} is taken. Give another, or none.")
    chat.leave(
        forking(chat, source, Resume(allowance=chat.allowance), run_id),
        lambda: chat.say(f"This is {chat.run.id}, a copy. To go back: /resume {source}", "info"),
    )
    chat.frontend.show(Cleared(""))


async def resume(chat: Chat, arguments: str) -> None:
    if arguments:
        run_id = await catalogue.find_session(chat.store, chat.directory, arguments)
    else:
        sessions = await catalogue.sessions_of(chat.store, chat.directory, catalogue.MOST_TO_PICK)
        if not (options := [each.option for each in sessions if each.id != chat.run.id]):
            raise UsageError("This project has no other chat.")
        if (choice := await chat.decide(Dialog("pick", "Go on with which chat?", options))) is None:
            return
        run_id = choice.value
    if run_id == chat.run.id:
        raise UsageError("That is this chat.")
    await catalogue.require_free(chat.store, run_id)
    chat.leave(returning(chat, run_id, Resume(allowance=chat.allowance)))
    chat.frontend.show(Cleared(""))


async def _list(chat: Chat, arguments: str) -> None:
    if arguments not in ("", "all"):
        raise UsageError("Write: /session list [all]")
    sessions = await catalogue.sessions_of(chat.store, chat.directory, None if arguments else MOST_LISTED + 1)
    if not sessions:
        chat.say("This project has no chats yet.", "info")
        return
    rows = [
        (each.id, "this one" if each.id == chat.run.id else each.age, str(each.messages), each.label)
        for each in (sessions if arguments else sessions[:MOST_LISTED])
    ]
    chat.frontend.show(Listed("", ("Id", "Used", "Messages", "About"), rows))
    if len(rows) < len(sessions):
        chat.say("For older ones: /session list all", "info")


async def _save(chat: Chat, arguments: str) -> None:
    run = chat.run
    name = run.secrets.redact_text(" ".join(arguments.split())) or run.id
    if len(name) > LONGEST_NAME and name != run.id:
        raise UsageError(f"A name may have {LONGEST_NAME} characters. Choose a shorter one.")
    other = await catalogue.saved_as(chat.store, chat.directory, name) or await chat.store.entry(name)
    if other and other.id != run.id:
        raise UsageError(f"'{name}' already stands for {other.id}. Choose another name.")
    await catalogue.describe(chat.store, run.id, name=name)
    chat.say(f"Saved. To come back: mewcode --resume {shlex.quote(name)}", "info")
