"""The ways in which a chat's session begins."""

import asyncio
from dataclasses import replace
from pathlib import Path

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.config.loader import load_config
from mewcode.engine.adoption import keeps_places_of
from mewcode.engine.fork import copy_run
from mewcode.engine.launch import Launch
from mewcode.engine.outcome import Outcome
from mewcode.engine.resume import Resume, resume_run
from mewcode.engine.run import Host
from mewcode.engine.start import start_run
from mewcode.journal.history import History, last_session
from mewcode.journal.records import DEFINITION, END, SESSION
from mewcode.spec.loader import Definition, load_named, restore_definition
from mewcode_cli.chat.catalogue import require_free
from mewcode_cli.chat.chat import Chat, Opening
from mewcode_cli.chat.messages import messages_in
from mewcode_cli.chat.modes import warn_of_bypass, warn_of_no_sandbox
from mewcode_cli.common.options import CHAT


def starting(launch: Launch) -> Opening:
    return lambda host, interrupt: start_run(launch, host, interrupt)


def continuing(run_id: str, how: Resume | None = None) -> Opening:
    """With the workflow that the session has."""
    return lambda host, interrupt: resume_run(run_id, host, interrupt, how or Resume(past_stop=True))


def returning(chat: Chat, run_id: str, how: Resume | None = None, *, has_prompt: bool = False) -> Opening:
    """To a session of another day. `has_prompt` says that its next message is given already."""

    async def open_it(host: Host, interrupt: asyncio.Event) -> Outcome:
        await require_free(host.store, run_id)
        history = await History.load(host.store, run_id)
        end = last_session(history, END)
        # Whoever stopped a turn and now says something else does not want it finished first.
        is_overruled = has_prompt and end is not None and end.data["status"] == "interrupted"
        resume = replace(_up_to_date(chat, history, how or Resume()), drops_unfinished=is_overruled)
        return await resume_run(run_id, host, interrupt, resume)

    return open_it


def forking(chat: Chat, source: str, how: Resume | None = None, run_id: str | None = None) -> Opening:
    async def open_it(host: Host, interrupt: asyncio.Event) -> Outcome:
        history = await History.load(host.store, source)
        # A turn under way is the original's to finish, or its work would be done twice.
        resume = replace(_up_to_date(chat, history, how or Resume()), drops_unfinished=True)
        return await copy_run(source, resume, host, interrupt, run_id)

    return open_it


def todays_workflow(old: Definition, directory: Path, *, has_budget: bool) -> Definition:
    """A file that was given by its path is never read again unasked: no trust covers its changes."""
    folder = old.path.parent
    by_name = (
        paths.builtin("workflows"),
        paths.home() / "workflows",
        paths.project_root(directory) / paths.PROJECT_FOLDER / "workflows",
    )
    of_another_install = folder.parts[-2:] == ("builtin", "workflows")
    if old.path.stem == CHAT and (folder in by_name or of_another_install):
        return load_named(CHAT, directory, has_budget=has_budget)
    return old


def _up_to_date(chat: Chat, history: History, how: Resume) -> Resume:
    if "permission_mode" not in how.options:
        chat.when_open(lambda: warn_of_bypass(chat))
    if "sandbox" not in how.options:
        chat.when_open(lambda: warn_of_no_sandbox(chat))
    # What fails after a message, such as the user's tests, would otherwise bar the way to the prompt.
    how = replace(how, past_stop=True, past_failure=bool(messages_in(history)))
    stored, directory = history.need(DEFINITION).data, Path(history.header["directory"])
    old = restore_definition(stored)
    has_budget = bool(how.budget or history.need(SESSION).data["given"])
    try:
        new = todays_workflow(old, directory, has_budget=has_budget)
    except UsageError as error:
        chat.say_when_open(f"{error}\nThis chat goes on with the workflow that it had.", "warning")
        return how
    if new is old or load_config(directory).secrets().redact(new.stored()) == stored:
        return how
    if keeps_places_of(old, new):
        return replace(how, from_now_on=new)
    message = f"{new.path} has changed too much for this chat, which keeps its own version. /new uses it."
    chat.say_when_open(message, "warning")
    return how
