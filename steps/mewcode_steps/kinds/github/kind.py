"""`github`: reads issues or pull requests, once, into the journal."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from mewcode.engine.context import Context
from mewcode.engine.preflight import Preflight
from mewcode.expressions.fields import Templated, Text
from mewcode.expressions.shapes import ANYTHING, Shape, scalars
from mewcode.spec.checker import Checker
from mewcode.spec.phase import Phase
from mewcode.workspace.remote import find_destination
from mewcode_steps.kinds.github.issues import read_issues
from mewcode_steps.kinds.github.pulls import read_pulls
from mewcode_steps.kinds.github.reader import GitHubReader
from mewcode_steps.kinds.publish.github import GitHub, Item, on_github
from mewcode_steps.kinds.publish.items import Items
from mewcode_steps.kinds.publish.preview import destination_of, require_token
from mewcode_steps.kinds.publish.publication import Publication

_PURPOSE = "issues and pull requests"


class GitHubPhase(Phase):
    kind = "github"

    github: Literal["issues", "pull_requests"]
    number: Templated[Annotated[int, Field(gt=0)] | None] = None
    label: Text = "mewcode"
    require_label: Templated[bool] = False

    async def perform(self, context: Context) -> Mapping[str, Any]:
        publication = Publication(context, "")

        async def read() -> Item:
            destination = await find_destination(publication.settings, context.workspace.checkout)
            destination.require_repository(_PURPOSE)

            async def attempt(github: GitHub) -> Item:
                reader = GitHubReader(Items(publication, github), destination)
                if self.github == "issues":
                    label = self.label.strip() or "mewcode"
                    return await read_issues(reader, label, self.number, require_label=self.require_label)
                return await read_pulls(reader, self.number)

            return await on_github(publication, destination, attempt)

        return dict(await context.journal.effect(context.path("read"), read))

    def result_fields(self) -> Mapping[str, Shape]:
        return {"items": [ANYTHING], **(scalars("start", "room") if self.github == "issues" else {})}

    def check(self, checker: Checker) -> None:
        for option in sorted({"label", "require_label"} & self.model_fields_set):
            if self.github != "issues":
                checker.error((option,), "only issues are read by label", "Remove it, or give a `number`.")

    def preflight(self, preflight: Preflight) -> None:
        destination = destination_of(preflight)
        destination.require_repository(_PURPOSE)
        destination.require_root()
        require_token(destination, preflight)

    def facts(self, preflight: Preflight) -> list[str]:
        return [f"would read {self.github.replace('_', ' ')} from GitHub"]
