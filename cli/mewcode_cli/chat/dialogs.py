"""Turns a run's questions into dialogs."""

from typing import TYPE_CHECKING

from mewcode.engine.context import Context
from mewcode.engine.waiting import Answer, Question
from mewcode_cli.chat.frontend import Dialog, Option

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat


async def put_question(chat: "Chat", context: Context, question: Question) -> Answer | None:
    options = [Option(each, each) for each in question.choices]
    kind = "approval" if question.purpose == "approval" else "question"
    choice = await chat.decide(Dialog(kind, question.text, options, path=context.key))
    return choice and Answer(choice.value, choice.note)
