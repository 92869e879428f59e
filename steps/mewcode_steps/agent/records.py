"""An agent's records, besides the steps that `transcript` reads."""

from typing import NotRequired, TypedDict

from mewcode.journal.store import Kind


class ConversationStart(TypedDict):
    name: str | None
    prefix: str
    follows: str


CONVERSATION = Kind[ConversationStart]("conversation")


class Ruling(TypedDict):
    """Why a tool call may or may not run."""

    tool: str
    allowed: bool
    layer: str
    reason: str
    approver: NotRequired[str]


DECISION = Kind[Ruling]("decision")


class CutOff(TypedDict):
    """What a person had seen of an agent's last step when they interrupted it."""

    reply: str
    call: str
    """The key of the tool call that printed `output`."""
    output: str


CUT_OFF = Kind[CutOff]("cut_off")
