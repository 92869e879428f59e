"""A chat in the test's own process, with a frontend that keeps what it is shown."""

import asyncio
from contextlib import asynccontextmanager

from mewcode.base.events import ModelText
from mewcode_cli.chat.frontend import Choice, Listed, Said
from mewcode_cli.chat.inbox import Inbox, Typed
from mewcode_cli.chat.request import ChatRequest
from mewcode_cli.chat.start import carry_out, first_opening, open_chat
from mewcode_steps.agent.shared_conversations import shared_conversation
from mewcode_steps.models.messages import ToolResult


class Talk:
    is_attended = True

    def __init__(self):
        self.events = []
        self.dialogs = []
        self.choices = []
        """The answers to the next dialogs: a value, a `Choice`, or None to dismiss one."""
        self.inbox = Inbox()
        self.chat = self.task = self.outcome = None

    def show(self, event):
        self.events.append(event)

    async def decide(self, dialog):
        self.dialogs.append(dialog)
        choice = self.choices.pop(0)
        return Choice(choice) if isinstance(choice, str) else choice

    def type(self, text, **options):
        self.inbox.put(Typed(text, **options))

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not (condition() or self.task.done()):
                await asyncio.sleep(0.005)

    async def idle(self):
        await self.until(lambda: self.chat.is_idle and not self.inbox.waiting)

    async def say(self, text, *choices):
        """Returns what the model and the commands answered."""
        self.choices += choices
        start = len(self.events)
        self.type(text)
        await self.idle()
        return self.text(start)

    def text(self, start=0):
        lines = []
        for event in self.events[start:]:
            if isinstance(event, ModelText | Said):
                lines.append(event.text)
            elif isinstance(event, Listed):
                lines += [" ".join(row) for row in event.rows]
        return "\n".join(lines)


def type_at_first_words(talk, *lines):
    waiting, show = list(lines), talk.chat.run.host.listener

    def type_them(event):
        show(event)
        while isinstance(event, ModelText) and waiting:
            talk.inbox.put(waiting.pop(0))

    talk.chat.run.emit = type_them


def told(talk):
    messages = shared_conversation(talk.chat.context, "main").messages
    return "\n".join(block.text for each in messages if each.role == "user" for block in each.blocks)


@asynccontextmanager
async def chatting(project, *choices, **flags):
    """`flags` are those of `ChatRequest`, and `choices` answer the dialogs of the start."""
    talk, request = Talk(), ChatRequest(project.path.resolve(), **flags)
    talk.choices += choices
    async with open_chat(request, talk, talk.inbox) as talk.chat:
        talk.task = asyncio.create_task(carry_out(talk.chat, await first_opening(request, talk.chat)))
        try:
            await talk.idle()
            yield talk
        finally:
            if not talk.inbox.waiting:
                # Or a model server would get one more request than the test has answers for.
                talk.chat.leave(learns=False)
            talk.inbox.close()
            talk.chat.cancel()
            talk.outcome = await talk.task


def bash(command, **arguments):
    return {"Bash": {"command": command, **arguments}}


def asked(when, *calls):
    """A script's entry: at a message with `when`, these calls, one a turn."""
    return {"when": when, "turns": [*({"calls": [call]} for call in calls), "Done."]}


def results(talk):
    messages = shared_conversation(talk.chat.context, "main").messages
    return [block.text for each in messages for block in each.blocks if isinstance(block, ToolResult)]
