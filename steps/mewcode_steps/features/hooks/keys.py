"""Where hooks keep their records."""

from typing import TYPE_CHECKING, TypedDict

from mewcode.journal.store import Kind

if TYPE_CHECKING:
    pass


ROOT = "@hooks"


class FirstFiring(TypedDict):
    run: str


ONCE = Kind[FirstFiring]("once")


class HookStretch(TypedDict):
    """The run has gone on after the `end` of this number."""

    after: int


HOOK_STRETCH = Kind[HookStretch]("stretch")
