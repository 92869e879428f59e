"""Reads issues, and works out which of them a person with write access wants worked on."""

from itertools import count

from mewcode_steps.kinds.github.reader import GitHubReader, text_of, time_of
from mewcode_steps.kinds.publish.branches import branch_for
from mewcode_steps.kinds.publish.github import Item
from mewcode_steps.kinds.publish.publication import refusal
from mewcode_steps.kinds.publish.text import printable


async def read_issues(reader: GitHubReader, label: str, number: int | None, *, require_label: bool) -> Item:
    github, pulls = reader.items.github, await reader.own_pulls()
    if number is None:
        listed = await github.all("/issues", labels=label, state="open", direction="asc")
    elif "pull_request" in (listed := [await github.request("GET", f"/issues/{number}")])[0]:
        raise refusal(f"#{number} is a pull request. Give the number of an issue.", "github")
    issues = [
        await _read(reader, each, label, pulls, require_label)
        for each in listed
        if "pull_request" not in each
    ]
    start = None
    if any(each["state"] == "ready" for each in issues):
        default, tips = await reader.destination.tips()
        start = tips.get(default or "")
    room = max(0, reader.destination.settings.max_open_pull_requests - len(pulls))
    return {"items": issues, "start": start, "room": room}


async def _read(
    reader: GitHubReader, issue: Item, label: str, pulls: list[Item], require_label: bool
) -> Item:
    """Only an issue that is ready has its text, so that idle polls add little to the journal."""
    number, github = issue["number"], reader.items.github
    about = {"number": number, "url": issue["html_url"], "key": f"issue-{number}", "request": None}
    if issue["state"] != "open":
        return about | {"state": "closed"}
    if reader.items.with_key(pulls, about["key"]):
        return about | {"state": "proposed"}
    comments = await github.all(f"/issues/{number}/comments")
    if label.lower() not in (each["name"].lower() for each in issue["labels"]):
        if require_label:
            return about | {"state": "unlabelled"}
        # Whoever names it by its number has asked for it as it stands.
        ready = {"state": "ready", "request": f"run {reader.items.publication.id}"}
        return (
            about | ready | await _text(reader, issue, comments, "", bool(await reader.items.own(comments)))
        )

    events = await github.all(f"/issues/{number}/events")
    given = [
        each
        for each in events
        if each["event"] == "labeled" and each["label"]["name"].lower() == label.lower()
    ]
    if not (given and await reader.may_steer(given[-1].get("actor"))):
        return about | {"state": "unauthorised"}
    labelled, asked = time_of(given[-1]), f"label {given[-1]['id']}"
    if closed := await _closed_since(reader, about["key"], labelled):
        return about | {"state": "merged" if closed["merged_at"] else "declined"}
    if await reader.is_answered(f"edit after {asked}", comments):
        return about | {"state": "stale"}
    request = await _latest_request(reader, comments, asked)
    if await reader.is_answered(request, comments):
        return about | {"state": "waiting"}
    # Asked after the text was read, so that no edit can come in between.
    edited = (await github.query("issue(number: $number) { lastEditedAt }", number=number))["issue"][
        "lastEditedAt"
    ]
    if max([edited or "", *(time_of(each) for each in events if each["event"] == "renamed")]) >= labelled:
        return about | {"state": "edited", "request": f"edit after {asked}"}
    return (
        about
        | {"state": "ready", "request": request}
        | await _text(reader, issue, comments, labelled, request != asked)
    )


async def _latest_request(reader: GitHubReader, comments: list[Item], asked: str) -> str:
    """The label, or else the last thing that a writer has said since MewCode replied to that."""
    if first := reader.items.with_key(await reader.items.own(comments), asked):
        for comment in reversed(comments[comments.index(first) :]):
            if await reader.is_steering(comment):
                return f"comment {comment['id']}"
    return asked


async def _closed_since(reader: GitHubReader, key: str, moment: str) -> Item | None:
    """A branch with people's commits is succeeded by `.2`, and so on."""
    for number in count(1):
        if not (
            pulls := await reader.items.pulls_from(branch_for(key) + (f".{number}" if number > 1 else ""))
        ):
            break
        # One that is still open has had its marker edited away.
        if (pulls[0]["closed_at"] or moment) >= moment:
            return pulls[0]
    return None


async def _text(
    reader: GitHubReader, issue: Item, comments: list[Item], vouched: str, was_asked: bool
) -> Item:
    return {
        "title": printable(issue["title"]),
        "body": text_of(issue),
        "comments": await reader.conversation(comments, vouched),
        "was_asked": was_asked,
    }
