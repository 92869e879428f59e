"""The `publish` kind."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from mewcode.engine.context import Context
from mewcode.engine.preflight import Preflight
from mewcode.expressions.shapes import Shape, scalars
from mewcode.spec.phase import Phase
from mewcode_steps.kinds.publish.comments import publish_comment, publish_review
from mewcode_steps.kinds.publish.files import publish_file
from mewcode_steps.kinds.publish.items import publish_issue
from mewcode_steps.kinds.publish.preview import check_target, describe
from mewcode_steps.kinds.publish.publication import Publication, Published
from mewcode_steps.kinds.publish.pull_requests import publish_branch, publish_pull_request
from mewcode_steps.kinds.publish.targets import (
    Branch,
    Comment,
    File,
    Issue,
    PullRequest,
    Review,
    Targets,
    Webhook,
)
from mewcode_steps.kinds.publish.webhooks import publish_webhook


class PublishPhase(Phase):
    kind = "publish"
    publish: Targets

    async def perform(self, context: Context, *, rehearsal: bool = False) -> Mapping[str, Any]:
        """In a `rehearsal`, nothing leaves the project: changes go to a local branch."""
        default = context.run.options.get("schedule") or context.definition.name
        key = getattr(self.publish.target, "key", "").strip() or default
        publication = Publication(context, key, rehearsal)

        async def publish() -> dict[str, Any]:
            published = await self._send(publication)
            publication.tell(_account(self.publish.kind.replace("_", " "), published))
            return asdict(published)

        return {"output": await context.journal.effect(context.path("published"), publish)}

    async def _send(self, publication: Publication) -> Published:
        match target := self.publish.target:
            case _ if "fork" in publication.context.run.header:
                return Published("skipped", reason="A fork publishes nothing.")
            case Branch():
                return await publish_branch(publication, target)
            case PullRequest():
                return await publish_pull_request(publication, target)
            case File():
                return await publish_file(publication, target)
            case _ if publication.rehearsal:
                return Published("skipped", reason="A test sends nothing.")
            case Issue():
                return await publish_issue(publication, target)
            case Comment():
                return await publish_comment(publication, target)
            case Review():
                return await publish_review(publication, target)
            case Webhook():
                return await publish_webhook(publication, target)

    def result_fields(self) -> Mapping[str, Shape]:
        return {"output": scalars(*(each.name for each in fields(Published)))}

    def preflight(self, preflight: Preflight) -> None:
        """Also under an `if` that depends on the run, since the money is spent by then."""
        condition = self.condition
        is_known = condition and all(reference[0] == "inputs" for reference in condition.references)
        if not (condition and is_known) or condition.evaluate({"inputs": preflight.inputs}):
            check_target(self.publish.target, preflight, is_certain=not condition or bool(is_known))

    def facts(self, preflight: Preflight) -> list[str]:
        return list(describe(self.publish.target, preflight))


def _account(what: str, published: Published) -> str:
    if published.action == "skipped":
        return f"No {what} was published. {published.reason}"
    if published.branch and not published.url:
        what = "branch"
    place = published.url or published.branch or published.path
    done = {"created": f"Published the {what}", "updated": f"Updated the {what}"}
    return done.get(published.action, f"The {what} is up to date") + (f": {place}" if place else ".")
