"""Reads pull requests, and what on them still wants an answer: comments, failed checks and conflicts."""

import json
import re

from mewcode.process.git import Git, GitError
from mewcode.process.terminal import as_shown
from mewcode_steps.kinds.github.reader import GitHubReader, text_of
from mewcode_steps.kinds.publish.branches import SEAL, UNRESOLVED, commit_tree
from mewcode_steps.kinds.publish.comments import review_key
from mewcode_steps.kinds.publish.github import GitHubRefusal, Item
from mewcode_steps.kinds.publish.text import printable

LOG_CHARACTERS = 6000
MAX_LOGS = 5
_THREADS = """pullRequest(number: $number) { reviewThreads(first: 100, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { isResolved comments(first: 1) { nodes { fullDatabaseId } } } } }"""


async def read_pulls(reader: GitHubReader, number: int | None) -> Item:
    """Without a number, those of MewCode's open ones that want an answer."""
    own = await reader.own_pulls()
    pulls = own if number is None else [await reader.items.github.request("GET", f"/pulls/{number}")]
    numbers, found = {each["number"] for each in own}, []
    reader.is_guest = number is not None and number not in numbers
    bases = {each["base"]["ref"] for each in pulls}
    tips = (await reader.destination.tips(*bases))[1] if pulls else {}
    for pull in pulls:
        # The API's own `base.sha` stays behind when the base moves.
        reading = _Pull(reader, pull, tips.get(pull["base"]["ref"]) or pull["base"]["sha"])
        if item := await reading.read(is_own=pull["number"] in numbers, even_if_idle=number is not None):
            found.append(item)
    return {"items": found}


class _Pull:
    def __init__(self, reader: GitHubReader, pull: Item, base: str) -> None:
        self._reader, self._github, self._pull = reader, reader.items.github, pull
        self._number, self._head, self._base = pull["number"], pull["head"]["sha"], base
        self._git = Git(reader.destination.require_root(), filterless=True)

    async def read(self, *, is_own: bool, even_if_idle: bool) -> Item | None:
        reader, pull = self._reader, self._pull
        comments = await self._github.all(f"/issues/{self._number}/comments")
        reviews = [
            each
            for each in await self._github.all(f"/pulls/{self._number}/reviews")
            if each["state"] != "PENDING"
        ]
        inline = await self._github.all(f"/pulls/{self._number}/comments")
        await reader.destination.fetch(self._head, self._base)
        threads = await self._threads(inline, even_if_idle)
        checks, are_running = await self._failed_checks()
        tree, conflicts = await self._merged() if is_own else ("", [])

        requests = [each["request"] for each in threads if each["request"]]
        # Praise that comes with an approval asks for nothing.
        asking = [each for each in reviews if each["state"] in ("CHANGES_REQUESTED", "COMMENTED")]
        for kind, each in [*(("comment", each) for each in comments), *(("review", each) for each in asking)]:
            if text_of(each) and await reader.is_steering(each):
                requests.append(_request(f"{kind} {each['id']}", kind, each))
        # One round for all that fails at a commit, however its jobs finish or are run again.
        if checks and not are_running:
            names = ", ".join(sorted({each["name"] for each in checks}))
            requests.append(_request(f"checks {self._head}", "checks", f"These checks failed: {names}"))
        if conflicts:
            text = f"The branch conflicts with {pull['base']['ref']} in: {', '.join(conflicts)}"
            requests.append(_request(f"conflict {self._head}", "conflict", text))
        requests = [
            each for each in requests if is_own and not await reader.is_answered(each["key"], comments)
        ]
        if not (requests or even_if_idle):
            return None

        # A conflict that has had its reply must not hold up other requests, unless one asks for it again.
        if not any("conflict" in each["text"].lower() for each in requests):
            conflicts = []
        start = self._head
        if conflicts:
            start = await commit_tree(
                self._git.directory, tree, [start, self._base], UNRESOLVED + json.dumps(conflicts)
            )
        for check in checks[:MAX_LOGS]:
            if check["job"]:
                check["log"] = _end_of(await self._github.end_of_log(check["job"])) or check["log"]
        sealed = await self._git.text(
            "rev-list", "--count", f"--grep=^{SEAL.strip()} ", f"{self._base}..{self._head}"
        )
        return {
            "number": self._number,
            "url": pull["html_url"],
            "title": printable(pull["title"]),
            "body": text_of(pull),
            "branch": pull["head"]["ref"],
            "base": pull["base"]["ref"],
            "head": self._head,
            "start": start,
            "fork": (fork := await self._fork()),
            "since": await self._since(reviews, fork),
            "rounds": max(0, int(sealed) - 1),
            "comments": await reader.conversation(comments),
            "reviews": await reader.conversation([each for each in reviews if each["body"]]),
            "threads": [{key: value for key, value in each.items() if key != "request"} for each in threads],
            "checks": checks,
            "conflicts": conflicts,
            "requests": [{"id": number, **each} for number, each in enumerate(requests, 1)],
        }

    async def _threads(self, inline: list[Item], always: bool) -> list[Item]:
        """The open ones. Only GraphQL knows which are resolved, so it is asked only if that matters."""
        threads = []
        for first in (each for each in inline if not each.get("in_reply_to_id")):
            said = [each for each in inline if first["id"] in (each["id"], each.get("in_reply_to_id"))]
            steering = [each for each in said if await self._reader.is_steering(each)]
            last = steering[-1] if steering else None
            request = last and _request(f"thread {last['id']}", "thread", last) | {"thread": first["id"]}
            threads.append(
                {
                    "id": first["id"],
                    "path": first["path"],
                    "line": first.get("line") or first.get("original_line"),
                    "comments": await self._reader.conversation(said),
                    "request": None
                    if not request or await self._reader.is_answered(request["key"], said)
                    else request,
                }
            )
        matters = any(always or each["request"] for each in threads)
        resolved = await self._resolved() if matters else set()
        return [each for each in threads if each["id"] not in resolved] if matters else []

    async def _resolved(self) -> set[int]:
        found, page = set[int](), {"hasNextPage": True, "endCursor": None}
        while page["hasNextPage"]:
            answer = await self._github.query(_THREADS, number=self._number, after=page["endCursor"])
            threads = answer["pullRequest"]["reviewThreads"]
            firsts = (
                first
                for each in threads["nodes"]
                if each["isResolved"]
                for first in each["comments"]["nodes"]
            )
            found, page = found | {int(first["fullDatabaseId"]) for first in firsts}, threads["pageInfo"]
        return found

    async def _failed_checks(self) -> tuple[list[Item], bool]:
        """Also whether some have yet to finish. Not commit statuses, which may be pending for ever."""
        path = f"/commits/{self._head}"
        try:
            runs = await self._github.all(f"{path}/check-runs", "check_runs")
            statuses = await self._github.all(f"{path}/status", "statuses")
        except GitHubRefusal as refused:
            if refused.status not in (403, 404):
                raise
            self._reader.items.publication.tell(
                "The token may not read checks, so none were read.", "warning"
            )
            return [], False
        failed = [
            {
                "name": printable(each["name"]),
                "url": each["html_url"],
                # In GitHub Actions, a check run and its job have one id.
                "job": each["id"] if (each.get("app") or {}).get("slug") == "github-actions" else None,
                "log": _end_of(
                    "\n".join(each["output"][part] or "" for part in ("title", "summary", "text"))
                ),
            }
            for each in runs
            if each["conclusion"] in ("failure", "timed_out")
        ] + [
            {
                "name": printable(each["context"]),
                "url": each["target_url"],
                "job": None,
                "log": each["description"] or "",
            }
            for each in statuses
            if each["state"] in ("failure", "error")
        ]
        return failed, any(each["status"] in ("queued", "in_progress") for each in runs)

    async def _merged(self) -> tuple[str, list[str]]:
        """The tree of a merge with the base, and the files in which it has conflicts."""
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        try:
            await self._git.run("merge-tree", *options, self._head, self._base)
        except GitError as error:
            if error.exit_code == 1 and error.output:
                tree, *names = filter(None, error.output.decode(errors="surrogateescape").split("\0"))
                return tree, names or ["."]
            message = f"#{self._number} was not checked for conflicts, which needs git 2.38 and its history."
            self._reader.items.publication.tell(message, "warning")
        return "", []

    async def _fork(self) -> str:
        fork = await self._git.ask("merge-base", self._base, self._head)
        if fork == self._head:  # It has been merged.
            fork = await self._git.ask("merge-base", self._pull["base"]["sha"], self._head)
        return fork or self._base  # A review then says that the clone is too shallow.

    async def _since(self, reviews: list[Item], fork: str) -> str:
        """Where a review starts: at the last one's commit, unless a rebase or a merge has come since."""
        for review in reversed(await self._reader.items.own(reviews)):
            last = review["commit_id"]
            if (
                last
                and await self._reader.is_answered(review_key(last), [review])
                and await self._git.commit_of(last)
            ):
                is_behind = await self._git.ask("merge-base", last, self._head) == last
                return (
                    str(last)
                    if is_behind and await self._git.ask("merge-base", self._base, last) == fork
                    else fork
                )
        return fork


def _request(key: str, kind: str, source: Item | str) -> Item:
    """`key` marks the reply, by which later polls know that it is dealt with."""
    if isinstance(source, str):
        return {"key": key, "kind": kind, "thread": None, "url": None, "text": source}
    return {"key": key, "kind": kind, "thread": None, "url": source["html_url"], "text": text_of(source)}


def _end_of(log: str) -> str:
    """Up to the last error, after which a job only tidies up."""
    text = re.sub(r"(?m)^\ufeff?\d{4}-[\d-]+T[\d:.]+Z ", "", as_shown(log))
    end = text.find("\n", text.rfind("##[error]")) if "##[error]" in text else -1
    return printable(text[: end if end > 0 else None])[-LOG_CHARACTERS:]
