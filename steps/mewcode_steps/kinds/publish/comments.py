"""Publishes a comment, a reply or a review, with findings beside the lines that they are about."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from mewcode.workspace.remote import find_destination
from mewcode_steps.kinds.publish.github import GitHub, GitHubRefusal, Item, on_github
from mewcode_steps.kinds.publish.items import Items
from mewcode_steps.kinds.publish.publication import Publication, Published, refusal
from mewcode_steps.kinds.publish.targets import Comment, Review
from mewcode_steps.kinds.review.findings import ReviewFinding, read_findings
from mewcode_steps.kinds.review.formats import format_findings

MAX_INLINE = 30


async def publish_comment(publication: Publication, target: Comment) -> Published:
    summary, findings = _findings_of(target)
    if not target.body.strip() and target.findings is None:
        return Published("skipped", reason="It has no body and no findings.")
    destination = await find_destination(publication.settings, publication.context.workspace.directory)
    destination.require_repository("a comment")

    async def attempt(github: GitHub) -> Published:
        items, kind = Items(publication, github), "pulls" if target.thread else "issues"
        path, rest = f"/{kind}/{target.number}/comments", findings
        if findings and "pull_request" in await github.request("GET", f"/issues/{target.number}"):
            rest = await _comment_inline(items, target.number, findings)
        comment = items.with_key(await items.own(await github.all(path)), publication.key)
        text = _text(target, summary, rest, len(findings) - len(rest))
        content = {"body": items.body(text, publication.key, comment)}
        if comment:
            await items.update(f"/{kind}/comments/{comment['id']}", comment, content)
        else:
            comment = await items.create(
                f"{path}/{target.thread}/replies" if target.thread else path, content
            )
        return Published(items.action(comment), comment["html_url"], number=target.number)

    return await on_github(publication, destination, attempt)


async def publish_review(publication: Publication, target: Review) -> Published:
    """One for each commit. It only comments: approving is for people."""
    summary, findings = _findings_of(target)
    destination = await find_destination(publication.settings, publication.context.workspace.directory)
    destination.require_repository("a review")

    async def attempt(github: GitHub) -> Published:
        items, path = Items(publication, github), f"/pulls/{target.number}"
        commit = target.commit.strip() or (await github.request("GET", path))["head"]["sha"]
        key = review_key(commit) + target.key.strip()

        async def post(inline: list[ReviewFinding]) -> Item:
            text = _text(target, summary, [each for each in findings if each not in inline], len(inline))
            comments = [_beside(items, key, each, None) for each in inline]
            return await _post_review(items, target.number, commit, items.body(text, key, None), comments)

        if not (review := items.with_key(await items.own(await github.all(f"{path}/reviews")), key)):
            inline = await _in_the_diff(github, target.number, findings)
            try:
                review = await post(inline)
            except GitHubRefusal as refused:
                if refused.status != 422 or not inline:
                    raise
                review = await post([])
        return Published(items.action(review), review["html_url"], number=target.number, commit=commit)

    return await on_github(publication, destination, attempt)


def review_key(commit: str) -> str:
    return f"review of {commit}"


def _findings_of(target: Comment | Review) -> tuple[str, list[ReviewFinding]]:
    try:
        return read_findings(target.findings)
    except ValueError as error:
        raise refusal(f"The findings to publish are invalid. {error}", "expression") from None


async def _in_the_diff(github: GitHub, number: int, findings: list[ReviewFinding]) -> list[ReviewFinding]:
    files = await github.all(f"/pulls/{number}/files") if findings else []
    shown = {each["filename"]: set(lines_in(each.get("patch") or "")) for each in files}
    return [each for each in findings if each.line in shown.get(each.file, ())][:MAX_INLINE]


def _beside(items: Items, key: str, finding: ReviewFinding, old: Item | None) -> Item:
    text = format_findings([_row(finding._replace(file=""))], "markdown").partition("\n\n")[2]
    return {"path": finding.file, "line": finding.line, "side": "RIGHT", "body": items.body(text, key, old)}


async def _post_review(items: Items, number: int, commit: str, body: str, comments: list[Item]) -> Item:
    content = {"commit_id": commit, "event": "COMMENT", "body": body, "comments": comments}
    return await items.create(f"/pulls/{number}/reviews", content)


async def _comment_inline(items: Items, number: int, findings: list[ReviewFinding]) -> list[ReviewFinding]:
    """New ones go as one review. Returns the findings that have no place in the diff."""
    github, path = items.github, f"/pulls/{number}"
    head, inline = (
        (await github.request("GET", path))["head"]["sha"],
        await _in_the_diff(github, number, findings),
    )
    # GitHub folds a comment away once its line has changed, so a finding that still holds is made anew.
    current = [each for each in await items.own(await github.all(f"{path}/comments")) if each.get("line")]
    new: list[tuple[ReviewFinding, Item]] = []
    seen: Counter[tuple[str, str]] = Counter()
    for finding in inline:
        seen[finding.file, finding.title] += 1
        # Not by its line, which moves as the pull request grows.
        key = "\n".join(
            [items.publication.key, finding.file, finding.title, str(seen[finding.file, finding.title])]
        )
        content = _beside(items, key, finding, old := items.with_key(current, key))
        if old:
            await items.update(f"/pulls/comments/{old['id']}", old, {"body": content["body"]})
        else:
            new.append((finding, content))
    try:
        if new:
            body = items.body("Findings of a model's review.", "findings", None)
            await _post_review(items, number, head, body, [content for _, content in new])
    except GitHubRefusal as refused:
        if refused.status != 422:
            raise
        inline = [each for each in inline if all(each is not finding for finding, _ in new)]
    return [each for each in findings if each not in inline]


def _text(target: Comment | Review, summary: str, rest: list[ReviewFinding], inline: int) -> str:
    return f"{target.body.strip()}\n\n{'' if target.findings is None else _report(summary, rest, inline)}"


def lines_in(patch: str) -> Iterator[int]:
    """The lines of the new file that a diff shows."""
    for start, count in re.findall(r"(?m)^@@ -\S+ \+(\d+)(?:,(\d+))? @@", patch):
        yield from range(int(start), int(start) + int(count or 1))


def _report(summary: str, rest: list[ReviewFinding], inline: int) -> str:
    text = format_findings({"summary": summary, "findings": [_row(each) for each in rest]}, "markdown")
    if not inline:
        return text
    note = (
        f"{inline} {'more ' if rest else ''}{'findings are' if inline > 1 else 'finding is'} beside the code."
    )
    return f"{text}\n\n{note}" if rest else text.removesuffix(format_findings([], "markdown")) + note


def _row(finding: ReviewFinding) -> dict[str, Any]:
    return {name: value for name, value in finding._asdict().items() if name != "extra"}
