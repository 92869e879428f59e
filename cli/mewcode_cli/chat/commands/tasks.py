"""`/tasks`: the agent's task list, its sub-agents and its background commands."""

from typing import TYPE_CHECKING

from mewcode.base.errors import UsageError, suggest
from mewcode.base.units import format_tokens
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.actions import Action, Words, with_actions
from mewcode_cli.chat.commands.output import cost, short, show_table, show_text
from mewcode_cli.chat.commands.registry import Command
from mewcode_cli.chat.commands.surroundings import conversation_name
from mewcode_cli.chat.partner import partner_phase
from mewcode_steps.tools.background import all_commands

if TYPE_CHECKING:
    from mewcode_steps.features.tasks.board import Task
    from mewcode_steps.features.tasks.manager import Child

UNFINISHED = ("running", "interrupted")


def commands(chat: Chat) -> list[Command]:
    return [
        with_actions(
            "tasks",
            "List, open or stop tasks, sub-agents and background commands",
            Action("list", "Show them all", _list, only_reads=True),
            Action(
                "open",
                "Show a task, a sub-agent's calls and result, or a command's output",
                _open,
                "ID",
                True,
                _ids,
            ),
            # The turn may be waiting for the very sub-agent that is to be stopped.
            Action("stop", "Stop a sub-agent or a command", _stop, "ID|all", True, _unfinished),
        )
    ]


def _everything(chat: Chat) -> tuple[list["Task"], list["Child"]]:
    from mewcode_steps.features.tasks.manager import list_children, list_tasks

    name = conversation_name(chat)
    return list_tasks(chat.run, name), list_children(chat.run, name)


async def _list(chat: Chat, arguments: str) -> None:
    tasks, children = _everything(chat)
    if tasks:
        rows = [(each.id, _state(each, tasks), short(chat, each.subject)) for each in tasks]
        show_table(chat, ("Task", "Status", "Subject"), rows)
    if children:
        _show_children(chat, children)
    if commands := [(e.id, e.status, short(chat, e.command)) for e in all_commands(chat.run).values()]:
        show_table(chat, ("Command", "Status", "Runs"), commands)
    if not (tasks or children or commands):
        chat.say("There are no tasks and no sub-agents.", "info")


def _state(task: "Task", tasks: list["Task"]) -> str:
    waits = [each.id for each in tasks if each.id in task.blocked_by and each.status != "completed"]
    facts = (task.status.replace("_", " "), task.owner, f"waits for {' and '.join(waits)}" if waits else "")
    return ", ".join(filter(None, facts))


def _show_children(chat: Chat, children: list["Child"]) -> None:
    rows = [
        (
            each.id,
            "running in background" if each.in_background and each.status == "running" else each.status,
            short(chat, f"{each.type}: {each.description}"),
            f"{format_tokens(each.spent.tokens)} {cost(each.spent)}".strip(),
        )
        for each in children
    ]
    show_table(chat, ("Sub-agent", "Status", "Work", "Spent"), rows)


async def _open(chat: Chat, name: str) -> None:
    from mewcode_cli.chat.commands.trace import show_calls_at

    tasks, children = _everything(chat)
    if task := next((each for each in tasks if each.id == name.removeprefix("#")), None):
        show_text(chat, f"{task.id} ({_state(task, tasks)}) {task.subject}\n{task.description}".strip())
    elif child := next((each for each in children if each.id == name), None):
        _show_children(chat, [child])
        show_calls_at(chat, child.path)
        show_text(chat, child.result or "It has not finished.", "markdown")
    elif command := all_commands(chat.run).get(name):
        show_text(chat, f"{command.line}\n{command.tail}".rstrip())
    else:
        hint = suggest(name, [each for each, _ in _ids(chat, "")])
        raise UsageError(f"There is no task or sub-agent '{name}'. {hint}".strip())


async def _stop(chat: Chat, name: str) -> None:
    from mewcode_steps.features.tasks.manager import stop_child

    statuses: dict[str, str] = {each.id: each.status for each in _everything(chat)[1]}
    commands = all_commands(chat.run)
    statuses |= {each.id: each.status for each in commands.values()}
    if name in statuses and statuses[name] not in UNFINISHED:
        return chat.say(f"{name} has ended already: {statuses[name]}.", "info")
    names = [each for each, status in statuses.items() if status in UNFINISHED] if name == "all" else [name]
    for each in names:
        if each in commands:
            await commands[each].stop("stopped by the user")
        else:
            await stop_child(chat.run, conversation_name(chat), each)
    return chat.say(f"Stopped {', '.join(names)}." if names else "No sub-agent is at work.", "info")


def _ids(chat: Chat, typed: str) -> Words:
    tasks, children = _everything(chat) if chat.is_open and partner_phase(chat) else ([], [])
    return [*((e.id, e.description) for e in children), *((e.id, e.subject) for e in tasks), *_running(chat)]


def _unfinished(chat: Chat, typed: str) -> Words:
    children = _everything(chat)[1] if chat.is_open and partner_phase(chat) else []
    return [
        *((e.id, e.description) for e in children if e.status in UNFINISHED),
        *_running(chat),
        ("all", "All of them"),
    ]


def _running(chat: Chat) -> Words:
    commands = all_commands(chat.run).values() if chat.is_open else ()
    return [(each.id, short(chat, each.command)) for each in commands if not each.ending]
