"""The stand-in's one repository: issues, pull requests and comments, under GitHub's rules."""

import re
from datetime import datetime, timedelta
from itertools import count

from support.repos import git

NAME = "acme/widgets"
_OUR_OWN = {"on", "edited", "resolved", "log"}
_ONLY_OF_PULLS = {"head", "base", "merged_at"}


def _shown(value, hidden):
    if isinstance(value, dict):
        return {key: _shown(item, hidden) for key, item in value.items() if key not in hidden}
    return [_shown(each, hidden) for each in value] if isinstance(value, list) else value


class Refusal(Exception):
    def __init__(self, status, message, *errors):
        self.status, self.body = status, {"message": message, "errors": list(errors)}


def invalid(message):
    return Refusal(422, "Validation Failed", {"code": "custom", "message": message})


class Repository:
    def __init__(self, bare, url):
        bare.mkdir(parents=True)
        git(bare, "init", "--quiet", "--bare", "--template=", "--initial-branch=main")
        self.bare, self.url = bare, url
        self.login, self.has_drafts = "mew", True
        self.items, self.comments, self.inline = [], [], []
        self.reviews, self.events, self.checks, self.statuses = [], [], [], []
        self.writers = {"mew", "ann"}
        self._ids, self._seconds = count(1000), count()

    def now(self):
        return f"{datetime(2026, 1, 5) + timedelta(seconds=next(self._seconds)):%Y-%m-%dT%H:%M:%SZ}"

    def user(self, login):
        return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}

    def add_event(self, issue, event, by, **more):
        about = {"id": next(self._ids), "on": issue["number"], "event": event, "created_at": self.now()}
        self.events.append(about | {"actor": self.user(by)} | more)

    def label(self, issue, by, name="mewcode"):
        issue["labels"] = [{"name": name}]
        self.add_event(issue, "labeled", by, label={"name": name})

    def edit(self, item, body):
        item.update(body=body, edited=self.now(), updated_at=self.now())

    def close(self, pull, *, merged=False):
        pull.update(state="closed", closed_at=self.now(), merged_at=self.now() if merged else None)

    def add_thread(self, pull, body, by, path="a.txt", line=1, reply_to=None):
        about = {"on": pull["number"], "path": path, "line": line}
        about |= {"in_reply_to_id": reply_to["id"]} if reply_to else {}
        return self._add(self.inline, f"pull/{pull['number']}#discussion", body, by, about)

    def add_review(self, pull, body, by, state="COMMENTED", commit=None):
        about = {"on": pull["number"], "state": state, "commit_id": commit or self.tip(pull["head"]["ref"])}
        review = self._add(self.reviews, f"pull/{pull['number']}#review", body, by, about)
        review["submitted_at"] = review.pop("created_at")
        del review["updated_at"]
        return review

    def add_check(self, pull, name, conclusion, log=""):
        about = {"id": next(self._ids), "name": name, "conclusion": conclusion, "log": log}
        about |= {"head_sha": self.tip(pull["head"]["ref"]), "html_url": f"{self.url}/{NAME}/runs"}
        about["status"] = "completed" if conclusion else "in_progress"
        output = dict.fromkeys(("title", "summary", "text"))
        self.checks.append(about | {"app": {"slug": "github-actions"}, "output": output})

    @property
    def pulls(self):
        return [item for item in self.items if "pull_request" in item]

    @property
    def issues(self):
        return [item for item in self.items if "pull_request" not in item]

    def tip(self, branch):
        return git(self.bare, "for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")

    def add_issue(self, title, body="", by=None):
        number = len(self.items) + 1
        about = {"number": number, "title": title, "state": "open", "labels": []}
        return self._add(self.items, f"issues/{number}", body, by, about)

    def add_pull(self, title, head, body="", by=None, base="main", draft=False, repository_id=1):
        pull = self.add_issue(title, body, by)
        pull.update(pull_request={}, draft=draft, html_url=f"{self.url}/{NAME}/pull/{pull['number']}")
        pull["head"] = {"ref": head, "sha": self.tip(head), "repo": {"id": repository_id}}
        pull["base"] = {"ref": base, "sha": self.tip(base), "repo": {"id": 1}}
        pull.update(closed_at=None, merged_at=None)
        return pull

    def add_comment(self, number, body, by=None):
        return self._add(self.comments, f"issues/{number}#comment", body, by, {"on": number})

    def _add(self, collection, place, body, by, about):
        common = {"id": next(self._ids), "body": body, "user": self.user(by or self.login)}
        common |= dict.fromkeys(("created_at", "updated_at"), self.now())
        collection.append(common | {"html_url": f"{self.url}/{NAME}/{place}"} | about)
        return collection[-1]

    def answer(self, method, path, query, data):
        for pull in (each for each in self.pulls if each["state"] == "open" and "/pulls" in path):
            pull["head"]["sha"] = self.tip(pull["head"]["ref"]) or pull["head"]["sha"]
        hidden = _ONLY_OF_PULLS if "/issues" in path else {"pull_request"}
        return _shown(self._answer(method, path, query, data), hidden | _OUR_OWN)

    def graphql(self, query, variables):
        item = self._find(self.items, "number", variables["number"])
        if "reviewThreads" not in query:
            return {"issue": {"lastEditedAt": item.get("edited")}}
        firsts = [
            each for each in self.inline if each["on"] == item["number"] and "in_reply_to_id" not in each
        ]
        at = int(variables["after"] or 0)
        nodes = [
            {
                "isResolved": each.get("resolved", False),
                "comments": {"nodes": [{"fullDatabaseId": str(each["id"])}]},
            }
            for each in firsts[at : at + 2]
        ]
        page = {"hasNextPage": len(firsts) > at + 2, "endCursor": str(at + 2)}
        return {"pullRequest": {"reviewThreads": {"pageInfo": page, "nodes": nodes}}}

    def _answer(self, method, path, query, data):
        if path == "/user" and self.login.endswith("[bot]"):
            raise Refusal(403, "Resource not accessible by integration")
        if len(data.get("body", "")) > 65536 or len(data.get("title", "")) > 256 or data.get("title") == "":
            raise invalid("title or body has the wrong length")
        steps = [
            int(step) if step.isdecimal() else step
            for step in path.removeprefix(f"/repos/{NAME}").split("/")[1:]
        ]
        match method, *steps:
            case "GET", "user":
                return {"login": self.login}
            case ("GET",):
                return {"default_branch": "main"}
            case "GET", "issues" | "pulls" as kind:
                return [
                    item
                    for item in (self.pulls if kind == "pulls" else self.items)
                    if query.get("state", "open") in (item["state"], "all")
                    and query.get("creator") in (None, item["user"]["login"])
                    and query.get("labels") in (None, *(each["name"] for each in item["labels"]))
                    and ("head" not in query or query["head"] == f"acme:{item['head']['ref']}")
                ][:: 1 if query.get("direction") == "asc" else -1]
            case "GET", "collaborators", login, "permission":
                return {"permission": "write" if login in self.writers else "read"}
            case "GET", "issues" | "pulls", int(number), "events" | "reviews" as kind:
                return [each for each in getattr(self, kind) if each["on"] == number]
            case "GET", "commits", commit, "check-runs":
                return {"check_runs": [each for each in self.checks if each["head_sha"] == commit]}
            case "GET", "commits", commit, "status":
                return {"statuses": [each for each in self.statuses if each["on"] == commit]}
            case "POST", "issues":
                return self.add_issue(**data)
            case "POST", "pulls":
                return self._open_pull(data)
            case "GET", "issues" | "pulls", int(number):
                return self._find(self.items, "number", number)
            case "PATCH", "issues" | "pulls", int(number):
                item = self._find(self.items, "number", number)
                item.update(data | ({"base": item["base"] | {"ref": data["base"]}} if "base" in data else {}))
                return item
            case "POST", "issues", int(number), "labels":
                labels = self._find(self.items, "number", number)["labels"]
                labels += [{"name": name} for name in data["labels"] if {"name": name} not in labels]
                return labels
            case "GET", "issues" | "pulls" as kind, int(number), "comments":
                self._find(self.items, "number", number)
                return [
                    each
                    for each in (self.inline if kind == "pulls" else self.comments)
                    if each["on"] == number
                ]
            case "POST", "issues", int(number), "comments":
                return self.add_comment(number, data["body"])
            case "POST", "pulls", int(number), "reviews":
                pull = self._find(self.pulls, "number", number)
                for comment in data["comments"]:
                    self._check_line(pull, comment)
                for comment in data["comments"]:
                    self.add_thread(pull, comment["body"], None, comment["path"], comment["line"])
                assert data["event"] == "COMMENT" and data["body"]
                return self.add_review(pull, data["body"], None, commit=data["commit_id"])
            case "POST", "pulls", int(number), "comments", int(thread), "replies":
                if "in_reply_to_id" in (first := self._find(self.inline, "id", thread)):
                    raise invalid("Replies to replies are not supported.")
                pull = self._find(self.pulls, "number", number)
                return self.add_thread(pull, data["body"], None, first["path"], first["line"], first)
            case "PATCH", "issues" | "pulls" as kind, "comments", int(number):
                comment = self._find(self.inline if kind == "pulls" else self.comments, "id", number)
                comment["body"] = data["body"]
                return comment
            case "GET", "pulls", int(number), "files":
                return self._files(self._find(self.pulls, "number", number))
        raise Refusal(404, "Not Found")

    def _find(self, collection, field, value):
        for each in collection:
            if each[field] == value:
                return each
        raise Refusal(404, "Not Found")

    def _open_pull(self, data):
        for field in ("head", "base"):
            if not self.tip(data[field]):
                raise Refusal(422, "Validation Failed", {"field": field, "code": "invalid"})
        if data.get("draft") and not self.has_drafts:
            raise invalid("Draft pull requests are not supported in this repository.")
        if not git(self.bare, "rev-list", f"{data['base']}..{data['head']}"):
            raise invalid(f"No commits between {data['base']} and {data['head']}")
        for pull in self.pulls:
            if (pull["state"], pull["head"]["ref"], pull["head"]["repo"]["id"]) == ("open", data["head"], 1):
                raise invalid(f"A pull request already exists for acme:{data['head']}.")
        return self.add_pull(**data)

    def _files(self, pull):
        span = f"{pull['base']['ref']}...{pull['head']['ref']}"
        return [
            {"filename": name, "patch": "@@" + git(self.bare, "diff", span, "--", name).partition("@@")[2]}
            for name in git(self.bare, "diff", "--name-only", span).splitlines()
        ]

    def _check_line(self, pull, data):
        shown, line = set(), 0
        patch = next((each["patch"] for each in self._files(pull) if each["filename"] == data["path"]), "")
        for row in patch.splitlines():
            if hunk := re.match(r"@@ \S+ \+(\d+)", row):
                line = int(hunk[1])
            elif row[:1] in " +":
                shown.add(line)
                line += 1
        if data["line"] not in shown or data["side"] != "RIGHT":
            raise invalid("pull_request_review_thread.line must be part of the diff")
