"""`/mcp`, and each prompt of an MCP server as a command."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from mewcode.base.errors import MewError, UsageError, suggest
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.actions import (
    Action,
    Words,
    first_word,
    split_words,
    with_actions,
    words_before,
)
from mewcode_cli.chat.commands.output import short, show_table, show_text
from mewcode_cli.chat.commands.registry import Command
from mewcode_steps.features.mcp.settings import McpKeys

if TYPE_CHECKING:
    from mewcode_steps.features.mcp.server import Server
    from mewcode_steps.features.mcp.servers import Report, Servers

Json = dict[str, Any]


def commands(chat: Chat) -> Iterator[Command]:
    yield with_actions(
        "mcp",
        "List, reconnect or disable MCP servers",
        Action("list", "Start the servers and show what they offer", _list, "[SERVER]", True, _names),
        Action("reconnect", "Start a server afresh", _reconnect, "SERVER", complete=_names),
        Action("disable", "Stop a server for this session", _disable, "SERVER", complete=_names),
        Action("enable", "Use a disabled server in this session", _enable, "SERVER", complete=_names),
    )
    for name, _ in _names(chat, ""):
        if _servers(chat).is_enabled(name):
            yield from _prompt_commands(chat, name)


def _servers(chat: Chat) -> "Servers":
    from mewcode_steps.features.mcp.servers import servers_of

    return servers_of(chat.run)


def _server(chat: Chat, name: str) -> "Server":
    return _servers(chat).get(name, chat.context.workspace.root)


def _names(chat: Chat, typed: str) -> Words:
    servers = (
        McpKeys.of(chat.run.config.settings).mcp_servers if chat.is_open and not words_before(typed) else ()
    )
    return [(each.name, each.description or "") for each in servers]


async def _list(chat: Chat, name: str) -> None:
    from mewcode_steps.features.mcp.results import resource_line

    reports = await _servers(chat).survey(chat.context.workspace.root, [name] if name else [])
    if not reports:
        chat.say("No MCP servers are configured. Add them to `mcp_servers` in the configuration.", "info")
        if chat.run.config.notice:
            chat.say(chat.run.config.notice, "warning")
        return
    _show(chat, reports)
    if name:
        (report,) = reports
        rows = [("tool", tool["name"], short(chat, tool["description"])) for tool in report.tools]
        rows += [("resource", short(chat, resource_line(each)), "") for each in report.resources]
        rows += [("prompt", _form(name, each), _about(chat, each)) for each in report.prompts]
        if rows:
            show_table(chat, ("Offers", "Name", "Description"), rows)
        chat.say(f"From {report.source}", "info")


def _show(chat: Chat, reports: Sequence["Report"]) -> None:
    rows = []
    for each in reports:
        _known_prompts(chat)[each.name] = each.prompts
        offers = f"{len(each.tools)} tools, {len(each.resources)} resources, {len(each.prompts)} prompts"
        rows.append((each.name, each.transport, each.status, offers if each.status == "connected" else ""))
    show_table(chat, ("Server", "Transport", "Status", "Offers"), rows)
    for each in reports:
        if each.error:
            show_text(chat, each.error, "error")


async def _reconnect(chat: Chat, name: str) -> None:
    was_enabled = _server(chat, name).is_enabled
    report = await _servers(chat).reconnect(name, chat.context.workspace.root)
    if report.status == "disabled":
        raise UsageError(f"The MCP server '{name}' has neither a command nor a url. See {report.source}")
    _show(chat, [report])
    if not was_enabled:
        chat.notes.append(f"The user enabled the MCP server '{name}'.")


async def _enable(chat: Chat, name: str) -> None:
    if _server(chat, name).is_enabled:
        return chat.say(f"'{name}' is enabled already. To start it afresh: /mcp reconnect {name}", "info")
    return await _reconnect(chat, name)


async def _disable(chat: Chat, name: str) -> None:
    await _servers(chat).disable(name)
    chat.say(f"'{name}' is off for this session. To undo that: /mcp enable {name}", "info")
    chat.notes.append(f"The user disabled the MCP server '{name}', so its tools cannot be used.")


def _known_prompts(chat: Chat) -> dict[str, list[Json]]:
    """By server, as they were last listed. Finding a command never waits for a server."""
    return chat.run.shared("mcp prompts", dict[str, list[Json]])


def _prompt_commands(chat: Chat, server: str) -> Iterator[Command]:
    known = _known_prompts(chat)
    if server not in known and _server(chat, server).state == "connected":
        _learn_prompts_soon(chat, server)
    prompts = known.get(server, [])
    yield Command(
        f"{server}:",
        f"The prompts of the MCP server {server}",
        partial(_run_named, server),
        "[PROMPT [ARGUMENTS]]",
        only_reads=lambda arguments: not arguments,
        complete=lambda chat, typed: [
            (each["name"], _about(chat, each)) for each in prompts if " " not in typed
        ],
        is_custom=True,
    )
    for prompt in prompts:
        parameters = [(f"{e['name']}=", _about(chat, e)) for e in prompt.get("arguments", ())]
        name, _, usage = _form(server, prompt)[1:].partition(" ")
        run, complete = partial(_run_prompt, server, prompt["name"]), partial(_always_these, parameters)
        description = _about(chat, prompt) or f"A prompt of {server}"
        yield Command(name, description, run, usage, complete=complete, is_custom=True, details=parameters)


def _always_these(words: Words, chat: Chat, typed: str) -> Words:
    return words


def _learn_prompts_soon(chat: Chat, server: str) -> None:
    async def learn() -> None:
        with suppress(MewError):
            await _prompts(chat, server)

    # Completion may run on a thread of its own.
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        _known_prompts(chat)[server] = []
        chat.in_background(learn())


async def _prompts(chat: Chat, server: str) -> list[Json]:
    prompts = _known_prompts(chat)[server] = await _server(chat, server).prompts()
    return prompts


async def _run_named(server: str, chat: Chat, arguments: str) -> str | None:
    name, rest = first_word(arguments)
    if name:
        return await _run_prompt(server, name, chat, rest)
    if prompts := await _prompts(chat, server):
        show_table(chat, ("Prompt", "Does"), [(_form(server, each), _about(chat, each)) for each in prompts])
    else:
        chat.say(f"The MCP server '{server}' has no prompts.", "info")
    return None


async def _run_prompt(server: str, name: str, chat: Chat, arguments: str) -> str:
    from mewcode_steps.features.mcp.results import prompt_output

    by_name = {_as_word(each["name"]): each for each in await _prompts(chat, server)}
    if (prompt := by_name.get(_as_word(name))) is None:
        raise UsageError(
            f"The MCP server '{server}' has no prompt '{name}'. {suggest(name, by_name)}".strip()
        )
    result = await _server(chat, server).get_prompt(prompt["name"], _values(server, prompt, arguments))
    output = prompt_output(result, chat.run.scratch)
    if output.images:
        chat.say(f"The prompt's {len(output.images)} image(s) are left out.", "warning")
    return output.text


def _values(server: str, prompt: Json, arguments: str) -> dict[str, str]:
    """By name, as in `who=Ada`, or in order. The last parameter takes the words that are left."""
    parameters = prompt.get("arguments", ())
    names = [each["name"] for each in parameters]
    is_free_text = len(names) == 1 and not arguments.startswith((f"{names[0]}=", '"'))
    values, unnamed = {}, []
    for word in filter(None, [arguments]) if is_free_text else split_words(arguments):
        name, equals, value = word.partition("=")
        if equals and name in names:
            values[name] = value
        else:
            unnamed.append(word)
    left = [name for name in names if name not in values]
    if left and len(unnamed) > len(left):
        unnamed[len(left) - 1 :] = [" ".join(unnamed[len(left) - 1 :])]
    values.update(zip(left, unnamed, strict=False))
    if (unnamed and not left) or any(e.get("required") and e["name"] not in values for e in parameters):
        raise UsageError(f"Write it as: {_form(server, prompt)}")
    return values


def _form(server: str, prompt: Json) -> str:
    names = [e["name"] if e.get("required") else f"[{e['name']}]" for e in prompt.get("arguments", ())]
    return " ".join([f"/{server}:{_as_word(prompt['name'])}", *names])


def _as_word(name: str) -> str:
    return "-".join(name.split())


def _about(chat: Chat, item: Json) -> str:
    return short(chat, item.get("description") or "")
