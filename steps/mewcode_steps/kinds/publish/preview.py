"""What is known of a publication before the run: whether it can work, and what it would do."""

import asyncio
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from mewcode.base.errors import MewError, UsageError
from mewcode.engine.preflight import Preflight
from mewcode.expressions.fields import written_fields
from mewcode.expressions.templates import is_template
from mewcode.process.git import GitError
from mewcode.workspace.remote import Destination, find_destination
from mewcode_steps.kinds.publish.branches import branch_for
from mewcode_steps.kinds.publish.targets import (
    Branch,
    Comment,
    File,
    Issue,
    PullRequest,
    Review,
    SecretAddress,
    Target,
    Webhook,
)
from mewcode_steps.kinds.publish.webhooks import address_of

T = TypeVar("T")
REMOTE_SECONDS = 30
_ITEMS: dict[type, str] = {Comment: "a comment", Issue: "an issue", Review: "a review"}


def check_target(target: Target, preflight: Preflight, *, is_certain: bool) -> None:
    if isinstance(target, Webhook):
        address_of(preflight.render(target.url))
    elif isinstance(target, Branch | PullRequest):
        destination = destination_of(preflight)
        destination.require_root()
        if destination.remote:
            if isinstance(target, PullRequest) and destination.repository:
                require_token(destination, preflight)
            _check_remote(
                destination, preflight.shown(target.base) if isinstance(target, PullRequest) else ""
            )
    elif not isinstance(target, File):
        destination = destination_of(preflight)
        # A workflow's own `if` may be there to do without GitHub.
        if is_certain or destination.repository:
            destination.require_repository(_ITEMS[type(target)])
            require_token(destination, preflight)


def require_token(destination: Destination, preflight: Preflight) -> None:
    preflight.config.found_secrets["GITHUB_TOKEN"] = destination.token()


def _check_remote(destination: Destination, base: str) -> None:
    bases = [base.strip()] if base.strip() and not is_template(base) else []
    try:
        _, tips = _wait_for(destination.heads(*bases, patience=REMOTE_SECONDS))
    except GitError as error:
        raise UsageError(
            f"The remote '{destination.remote}' cannot be reached, so nothing could be published. "
            f"Make `git ls-remote {destination.remote}` work without a prompt.\n{error}"
        ) from None
    if bases and bases[0] not in tips:
        raise UsageError(
            f"The remote '{destination.remote}' has no branch '{bases[0]}'. Push it, or change `base`."
        )


def describe(target: Target, preflight: Preflight) -> Iterator[str]:
    fields = {name: preflight.shown(value) for name, value in written_fields(target).items()}
    try:
        yield f"would {_deed(target, fields, preflight)}"
    except MewError as error:
        yield f"cannot publish: {error}"
    for name, value in fields.items():
        if value not in ("", [], None) and name != "url":
            yield f"{name}: {preflight.config.secrets().redact_text(str(value))}"


def _deed(target: Target, fields: dict[str, Any], preflight: Preflight) -> str:
    if isinstance(target, File):
        return "write a file"
    if isinstance(target, Webhook):
        url = fields["url"]
        return f"post to {url.reference if isinstance(url, SecretAddress) else url}"
    destination = destination_of(preflight)
    if not isinstance(target, Branch | PullRequest):
        what = _ITEMS[type(target)]
        return f"create or update {what} in {destination.require_repository(what)}"
    key = fields.get("key") or preflight.options.get("schedule")
    branch = fields.get("name") or (branch_for(key) if key and not is_template(key) else "mewcode/KEY")
    if not destination.remote:
        return f"commit the run's changes to the local branch {branch}, as there is no remote"
    pushing = f"push the run's changes to {branch} on {destination.remote}"
    if isinstance(target, Branch):
        return pushing
    if not destination.repository:
        return f"{pushing}, with no pull request, as that is not GitHub"
    draft = "draft " if fields.get("draft", True) is True else ""
    return f"{pushing}, and open or update a {draft}pull request in {destination.repository}"


def destination_of(preflight: Preflight) -> Destination:
    if Destination not in preflight.cache:
        try:
            found = _wait_for(find_destination(preflight.config.settings.github, preflight.directory))
        except GitError as error:
            raise UsageError(str(error)) from None
        preflight.cache[Destination] = found
    destination: Destination = preflight.cache[Destination]
    return destination


def _wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Preflight is not asynchronous, and may be called while a loop is running."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()
