"""Carries out what the command line asked of a chat."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from mewcode.base import paths, plugins
from mewcode.base.errors import UsageError, suggest
from mewcode.base.events import Event
from mewcode.config.loader import load_config
from mewcode.engine.launch import Launch, checked_id
from mewcode.engine.outcome import Outcome
from mewcode.engine.resume import Resume
from mewcode.engine.run import Can, Host
from mewcode.journal.sqlite import SqliteStore
from mewcode.spec.loader import load_named
from mewcode_cli.chat.catalogue import MOST_TO_PICK, discard_abandoned, find_session, sessions_of
from mewcode_cli.chat.chat import Chat, Opening
from mewcode_cli.chat.dispatch import Dispatcher
from mewcode_cli.chat.features.installed import chat_features
from mewcode_cli.chat.frontend import Dialog, Frontend
from mewcode_cli.chat.inbox import Inbox
from mewcode_cli.chat.interruptions import Interruptions
from mewcode_cli.chat.providers import choose_provider
from mewcode_cli.chat.request import ChatRequest
from mewcode_cli.chat.sessions import continuing, forking, returning, starting
from mewcode_cli.chat.turns import ChatObserver, ChatPerson
from mewcode_cli.chat.upkeep import Upkeep
from mewcode_cli.common.options import check_sandbox_choice, parse_caps, run_options, thinking_options


@asynccontextmanager
async def open_chat(request: ChatRequest, frontend: Frontend, inbox: Inbox) -> AsyncIterator[Chat]:
    store = SqliteStore(paths.home())
    try:
        chat = Chat(frontend, inbox, store, request.directory, is_passing=request.no_session)
        inbox.intercept = Dispatcher(chat).run_during_turn
        yield chat
    finally:
        await store.close()


async def first_opening(request: ChatRequest, chat: Chat) -> Opening | None:
    """For `carry_out`. None if the person dismissed a picker. Raises `UsageError`."""
    store, directory, named = chat.store, request.directory, request.session_id
    how = Resume(
        parse_caps(request.budget),
        inputs=_inputs(request),
        options=run_options(request.model, request.permission_mode, request.sandbox)
        | thinking_options(request.thinking),
        allowance=chat.allowance,
    )
    if request.sandbox:
        check_sandbox_choice(request.sandbox, load_config(directory).settings)
    await discard_abandoned(store, directory)
    exists = named is not None and await store.entry(checked_id(named)) is not None
    if request.fork is not None:
        if exists:
            raise UsageError(f"The id {named} is taken. Give the fork another --session-id.")
        return forking(chat, await find_session(store, directory, request.fork), how, named)
    if wanted := named if exists else request.resume:
        earlier: str | None = await find_session(store, directory, wanted)
    elif request.continue_latest or request.resume is not None:
        earlier = await _latest_or_picked(request, chat)
    else:
        return await _new_session(request, chat, how)
    return returning(chat, earlier, how, has_prompt=request.has_prompt) if earlier else None


async def _latest_or_picked(request: ChatRequest, chat: Chat) -> str | None:
    sessions = await sessions_of(
        chat.store, request.directory, 1 if request.continue_latest else MOST_TO_PICK
    )
    if not sessions:
        raise UsageError("This project has no chat to go on with. Start one with: mewcode")
    if request.continue_latest:
        return sessions[0].id
    choice = await chat.decide(Dialog("pick", "Go on with which chat?", [each.option for each in sessions]))
    return choice.value if choice else None


async def _new_session(request: ChatRequest, chat: Chat, how: Resume) -> Opening | None:
    directory = request.directory
    definition = load_named(request.workflow, directory, has_budget=how.budget is not None)
    for warning in definition.warnings:
        chat.say_when_open(str(warning), "warning")
    launch = Launch(
        definition, directory, how.inputs, how.budget, how.options, request.session_id, how.allowance
    )
    if request.may_pick_provider and chat.frontend.is_attended and not request.model:
        settings = load_config(directory).settings
        if len(settings.providers) > 1:
            if (provider := await choose_provider(chat, settings)) is None:
                return None
            launch = replace(launch, options={**how.options, "default_model": provider})
    return starting(launch)


def _inputs(request: ChatRequest) -> dict[str, Any]:
    if request.tools is None:
        return dict(request.inputs)
    names, known = request.tools.replace(",", " ").split(), plugins.names("mewcode.tools")
    if unknown := [name for name in names if name not in known and not name.startswith("mcp__")]:
        raise UsageError(f"There is no tool '{unknown[0]}'. {suggest(unknown[0], known)}")
    return {**request.inputs, "tools": names}


async def carry_out(chat: Chat, opening: Opening) -> Outcome:
    """Returns how the last of its sessions ended. Raises `MewError` if the first cannot start."""
    upkeep, interruptions = Upkeep(chat), Interruptions()

    def show(event: Event) -> None:
        interruptions.hear(event)
        chat.frontend.show(event)

    host = Host(
        paths.home(),
        chat.store,
        show,
        ChatPerson(chat, upkeep),
        observers=(ChatObserver(chat), upkeep, interruptions),
        features=chat_features(),
        can=Can.ATTENDED if chat.frontend.is_attended else Can.UNATTENDED,
    )
    try:
        outcome = await opening(host, chat.interrupt)
        while chat.following and not chat.interrupt.is_set():
            opening, chat.following = chat.following, None
            try:
                outcome = await opening(host, chat.interrupt)
            except UsageError as error:
                chat.on_opening.clear()
                chat.say_when_open(str(error), "error")
                outcome = await continuing(outcome.run_id)(host, chat.interrupt)
    finally:
        gone = await upkeep.discard()
    chat.is_kept = outcome.run_id not in gone
    return outcome
