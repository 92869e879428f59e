"""Finds MewCode's own pull requests, issues and comments by their markers, and keeps them up to date."""

from collections.abc import Sequence
from dataclasses import dataclass

from mewcode.workspace.remote import find_destination
from mewcode_steps.kinds.publish.github import GitHub, GitHubRefusal, Item, on_github
from mewcode_steps.kinds.publish.publication import Action, Publication, Published, digest, refusal
from mewcode_steps.kinds.publish.targets import Issue
from mewcode_steps.kinds.publish.text import as_body, as_title, marked, marker_of


@dataclass(frozen=True)
class Items:
    publication: Publication
    github: GitHub

    async def is_by_us(self, item: Item) -> bool:
        return _author(item).lower() == (await self.github.login()).lower()

    async def own(self, items: Sequence[Item]) -> list[Item]:
        """Anyone can copy a marker, so the author counts too. The oldest comes first."""
        found = [item for item in items if marker_of(item.get("body")) and await self.is_by_us(item)]
        return sorted(found, key=lambda item: item["id"])

    def with_key(self, own: Sequence[Item], key: str) -> Item | None:
        return next((item for item in own if (marker_of(item["body"]) or "?")[0] == digest(key)), None)

    async def pulls_from(self, branch: str) -> list[Item]:
        """Open or not, and the latest first."""
        found = await self.github.all("/pulls", state="all", head=f"{self.github.owner}:{branch}")
        return sorted(found, key=lambda pull: -pull["number"])

    def is_new(self, item: Item) -> bool:
        """Whether this very publication created it."""
        return (marker_of(item.get("body")) or ("", ""))[1] == self.publication.id

    def body(self, text: str, key: str, item: Item | None) -> str:
        marker = item and marker_of(item.get("body"))
        origin = marker[1] if marker else "0" if item else self.publication.id
        return marked(as_body(self.publication.redacted(text)), key, origin)

    def content(self, target: Issue, item: Item | None) -> Item:
        key = self.publication.key
        title = as_title(self.publication.redacted(target.title)) or as_title(key)
        return {"title": title, "body": self.body(target.body, key, item)}

    async def closed_since(self, path: str) -> Item | None:
        """What this publication created before a crash, if someone has closed it meanwhile."""
        if not self.publication.begun("create"):
            return None
        query = "?state=closed&sort=updated&direction=desc&per_page=100"
        closed = await self.own(await self.github.request("GET", path + query))
        return next(filter(self.is_new, closed), None)

    def check_cap(self, own: Sequence[Item], setting: str) -> None:
        if len(own) >= (cap := getattr(self.publication.settings, setting)):
            what = setting.removeprefix("max_").replace("_", " ")
            raise refusal(
                f"MewCode has {len(own)} {what} there, and github.{setting} is {cap}. "
                "Close one or raise the cap, then resume the run.",
                "blocked",
            )

    async def create(self, path: str, content: Item) -> Item:
        await self.publication.intend("create", "created")
        item: Item = await self.github.request("POST", path, content)
        if not await self.is_by_us(item):
            message = f"Set github.login to {_author(item)}, or later runs will not know this as their own."
            self.publication.tell(message, "warning")
        return item

    async def update(self, path: str, item: Item, content: Item) -> None:
        present = item | {"base": item.get("base", {}).get("ref")}
        if changes := {
            name: text
            for name, text in content.items()
            if (present[name] or "").replace("\r\n", "\n") != text
        }:
            await self.publication.intend("update", "updated")
            await self.github.request("PATCH", path, changes)

    async def label(self, item: Item, labels: Sequence[str]) -> None:
        """Adds to the labels that people gave it."""
        present = {label["name"].lower() for label in item.get("labels", ())}
        wanted = (self.publication.redacted(label).strip() for label in labels)
        if missing := [label for label in wanted if label and label.lower() not in present]:
            await self.publication.intend("update", "updated")
            try:
                await self.github.request("POST", f"/issues/{item['number']}/labels", {"labels": missing})
            except GitHubRefusal as refused:
                self.publication.tell(f"The labels were not added. {refused}", "warning")

    def action(self, item: Item) -> Action:
        if self.is_new(item):
            return "created"
        return "updated" if any(map(self.publication.begun, ("push", "create", "update"))) else "unchanged"


def _author(item: Item) -> str:
    return str((item.get("user") or {}).get("login"))


async def publish_issue(publication: Publication, target: Issue) -> Published:
    destination = await find_destination(publication.settings, publication.context.workspace.directory)
    destination.require_repository("an issue")

    async def attempt(github: GitHub) -> Published:
        items, login = Items(publication, github), await github.login()
        # The filter only shortens the list, and apps go by another name in it.
        query = {"state": "open"} | ({} if login.endswith("[bot]") else {"creator": login})
        own = await items.own(
            [each for each in await github.all("/issues", "", **query) if "pull_request" not in each]
        )
        if issue := items.with_key(own, publication.key):
            await items.update(f"/issues/{issue['number']}", issue, items.content(target, issue))
        elif not (issue := await items.closed_since("/issues")):
            items.check_cap(own, "max_open_issues")
            issue = await items.create("/issues", items.content(target, None))
        await items.label(issue, target.labels)
        return Published(items.action(issue), issue["html_url"], number=issue["number"])

    return await on_github(publication, destination, attempt)
