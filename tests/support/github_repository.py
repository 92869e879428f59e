"""The stand-in's one repository: issues, pull requests and comments, under GitHub's rules."""

import re
from itertools import count

from support.repos import git

NAME = "acme/widgets"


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
        self._ids = count(1000)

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
        pull["base"] = {"ref": base, "repo": {"id": 1}}
        return pull

    def add_comment(self, number, body, by=None):
        return self._add(self.comments, f"issues/{number}#comment", body, by, {"on": number})

    def _add(self, collection, place, body, by, about):
        common = {"id": next(self._ids), "body": body, "user": {"login": by or self.login}}
        collection.append(common | {"html_url": f"{self.url}/{NAME}/{place}"} | about)
        return collection[-1]

    def answer(self, method, path, query, data):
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
                    for item in reversed(self.pulls if kind == "pulls" else self.items)
                    if item["state"] == query.get("state", "open")
                    and query.get("creator") in (None, item["user"]["login"])
                ]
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
            case "POST", "pulls", int(number), "comments":
                return self._add_inline(self._find(self.pulls, "number", number), data)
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

    def _add_inline(self, pull, data):
        shown, line = set(), 0
        patch = next((each["patch"] for each in self._files(pull) if each["filename"] == data["path"]), "")
        for row in patch.splitlines():
            if hunk := re.match(r"@@ \S+ \+(\d+)", row):
                line = int(hunk[1])
            elif row[:1] in " +":
                shown.add(line)
                line += 1
        if data["line"] not in shown or data["side"] != "RIGHT" or data["commit_id"] != pull["head"]["sha"]:
            raise invalid("pull_request_review_thread.line must be part of the diff")
        about = {"on": pull["number"], "path": data["path"], "line": data["line"]}
        return self._add(self.inline, f"pull/{pull['number']}#discussion", data["body"], None, about)
