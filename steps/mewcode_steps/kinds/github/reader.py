"""What reading issues and pull requests share: who may steer the work, and what has been answered."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from mewcode.workspace.remote import Destination
from mewcode_steps.kinds.publish.github import GitHubRefusal, Item
from mewcode_steps.kinds.publish.items import Items
from mewcode_steps.kinds.publish.pull_requests import is_from_here
from mewcode_steps.kinds.publish.text import marker_of, printable, shortened

MAX_TEXT = 20_000
_HIDDEN = re.compile(r"(?ms)(^```.*?^```|`[^`\n]+`)|<!--.*?(?:-->|\Z)")


@dataclass
class GitHubReader:
    items: Items
    destination: Destination
    is_guest: bool = False
    """Nobody steers this work, so the token need not be one that may ask who has write access."""
    _writers: dict[str, bool] = field(default_factory=dict)

    async def may_steer(self, user: Item | None) -> bool:
        """Being a member of the organisation, as `author_association` says, is not write access."""
        if not user or user.get("type") == "Bot" or (login := user["login"]).endswith("[bot]"):
            return False
        if login not in self._writers:
            try:
                found = await self.items.github.request("GET", f"/collaborators/{quote(login)}/permission")
                self._writers[login] = found["permission"] in ("admin", "write")
            except GitHubRefusal as refused:
                if refused.status != 404 and not (refused.status == 403 and self.is_guest):
                    raise
                self._writers[login] = False
        return self._writers[login]

    async def is_steering(self, comment: Item) -> bool:
        """By its marker, not its author: with a person's own token, MewCode writes under their name."""
        return not marker_of(comment.get("body")) and await self.may_steer(comment.get("user"))

    async def conversation(self, comments: Sequence[Item], vouched: str = "") -> list[Item]:
        """Others' text is kept only if it stood so when a writer last spoke, or at the time `vouched`."""
        steering = [each for each in comments if await self.is_steering(each)]
        own, seen = await self.items.own(comments), max([vouched, *map(time_of, steering)])
        return [
            {
                "id": each["id"],
                "author": (each.get("user") or {}).get("login"),
                "role": "mewcode" if each in own else "maintainer" if each in steering else "other",
                "body": text_of(each),
            }
            for each in comments
            if each in own or each in steering or (each.get("updated_at") or time_of(each)) < seen
        ]

    async def is_answered(self, key: str, comments: Iterable[Item]) -> bool:
        return self.items.with_key(await self.items.own(list(comments)), key) is not None

    async def own_pulls(self) -> list[Item]:
        everyones = await self.items.github.all("/pulls", state="open")
        return await self.items.own([each for each in everyones if is_from_here(each)])


def time_of(comment: Item) -> str:
    """In UTC and ISO's form, so that times compare as text."""
    return str(comment.get("created_at") or comment.get("submitted_at") or "")


def text_of(item: Item) -> str:
    """Without HTML comments, which whoever read it on GitHub did not see."""
    return shortened(printable(_HIDDEN.sub(lambda found: found[1] or "", item.get("body") or "")), MAX_TEXT)
