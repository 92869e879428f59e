"""The `github` key: where `publish` sends its work, and how far it may go."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from mewcode.files.model import FileModel, ListOf

REPOSITORY = re.compile(r"[A-Za-z0-9_][\w-]*/(?!\.+$)[\w.-]+", re.ASCII)


def _repository(name: str) -> str:
    if not (REPOSITORY.fullmatch(name) or "${" in name):
        raise ValueError("a repository is written as OWNER/NAME. For example: octocat/hello-world")
    return name


class GitHubSettings(FileModel):
    base_url: str | None = None
    token: str | None = None
    login: str | None = None
    remote: str | None = None
    repository: Annotated[str, AfterValidator(_repository)] | None = None
    max_open_pull_requests: int = Field(default=5, ge=0)
    max_open_issues: int = Field(default=10, ge=0)
    protected_paths: ListOf[str] = Field(
        default_factory=lambda: [
            "/.github/workflows/",
            "/.github/actions/",
            "/.gitlab-ci.yml",
            "/.circleci/",
            ".mewcode/",
        ]
    )
