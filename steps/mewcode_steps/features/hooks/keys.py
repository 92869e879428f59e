"""Where hooks keep their records."""

from typing import TypedDict

from mewcode.journal.store import Kind

ROOT = "@hooks"


class FirstFiring(TypedDict):
    run: str


ONCE = Kind[FirstFiring]("once")


class HookStretch(TypedDict):
    """The run has gone on after the `end` of this number."""

    after: int


HOOK_STRETCH = Kind[HookStretch]("stretch")
