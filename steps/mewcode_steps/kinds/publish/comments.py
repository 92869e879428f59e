"""Publishes a comment, with a review's findings beside the lines that they are about."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from mewcode.workspace.remote import find_destination
from mewcode_steps.kinds.publish.github import GitHub, GitHubRefusal, on_github
from mewcode_steps.kinds.publish.items import Items
from mewcode_steps.kinds.publish.publication import Publication, Published, refusal
from mewcode_steps.kinds.publish.targets import Comment
from mewcode_steps.kinds.review.findings import ReviewFinding, read_findings
from mewcode_steps.kinds.review.formats import format_findings

MAX_INLINE = 30


async def publish_comment(publication: Publication, target: Comment) -> Published:
    try:
        summary, findings = read_findings(target.findings)
    except ValueError as error:
        raise refusal(f"The comment's findings are invalid. {error}", "expression") from None
    if not target.body.strip() and target.findings is None:
        return Published("skipped", reason="It has no body and no findings.")
    destination = await find_destination(publication.settings, publication.context.workspace.directory)
    destination.require_repository("a comment")

    async def attempt(github: GitHub) -> Published:
        items, path = Items(publication, github), f"/issues/{target.number}"
        rest = findings
        if findings and "pull_request" in await github.request("GET", path):
            rest = await _comment_inline(items, target.number, findings)
        report = "" if target.findings is None else _report(summary, rest, len(findings) - len(rest))
        own = await items.own([each async for each in github.items(f"{path}/comments")])
        comment = items.with_key(own, publication.key)
        content = {"body": items.body(f"{target.body.strip()}\n\n{report}", publication.key, comment)}
        if comment:
            await items.update(f"/issues/comments/{comment['id']}", comment, content)
        else:
            comment = await items.create(f"{path}/comments", content)
        return Published(items.action(comment), comment["html_url"], number=target.number)

    return await on_github(publication, destination, attempt)


async def _comment_inline(items: Items, number: int, findings: list[ReviewFinding]) -> list[ReviewFinding]:
    """Returns the findings that have no place in the diff."""
    github, path = items.github, f"/pulls/{number}"
    head = (await github.request("GET", path))["head"]["sha"]
    shown = {
        each["filename"]: set(lines_in(each.get("patch") or ""))
        async for each in github.items(f"{path}/files")
    }
    own = await items.own([each async for each in github.items(f"{path}/comments")])
    # GitHub folds a comment away once its line has changed, so a finding that still holds is made anew.
    current = [each for each in own if each.get("line")]
    rest: list[ReviewFinding] = []
    seen: Counter[tuple[str, str]] = Counter()
    for finding in findings:
        if finding.line not in shown.get(finding.file, ()) or seen.total() >= MAX_INLINE:
            rest.append(finding)
            continue
        seen[finding.file, finding.title] += 1
        # Not by its line, which moves as the pull request grows.
        key = "\n".join(
            [items.publication.key, finding.file, finding.title, str(seen[finding.file, finding.title])]
        )
        comment = items.with_key(current, key)
        text = format_findings([_row(finding._replace(file=""))], "markdown").partition("\n\n")[2]
        content = {"body": items.body(text, key, comment)}
        place = {"commit_id": head, "path": finding.file, "line": finding.line, "side": "RIGHT"}
        try:
            if comment:
                await items.update(f"/pulls/comments/{comment['id']}", comment, content)
            else:
                await items.create(f"{path}/comments", content | place)
        except GitHubRefusal as refused:
            if refused.status != 422:
                raise
            rest.append(finding)
    return rest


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
