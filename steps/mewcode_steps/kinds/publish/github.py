"""GitHub's REST API, as far as publishing needs it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mewcode.base.errors import PhaseFailure
from mewcode.workspace.remote import Destination
from mewcode_steps.kinds.publish.publication import Publication, Published, refusal
from mewcode_steps.kinds.publish.retry import (
    REQUEST_SECONDS,
    PublishSetback,
    patiently,
    reaching,
    retry_after,
)
from mewcode_steps.kinds.publish.text import printable

if TYPE_CHECKING:
    import httpx2

Item = dict[str, Any]
ACTIONS_LOGIN = "github-actions[bot]"
MAX_PAGES = 100
# The long waits park an unattended run, so that it outlasts an outage.
_WAITS = (1, 2, 4, 8, 16, 600, 1800, 3600)
_REMEDIES = {
    401: "The token is wrong or has expired.",
    403: "The token needs to write contents, pull requests and issues there.",
    404: "Check github.repository and the number, and that the token can see the repository.",
}


class GitHubRefusal(PhaseFailure):
    """GitHub understood the request, and did nothing."""

    def __init__(self, status: int, reason: str, request: str) -> None:
        message = f"GitHub refused {request} with {status}: {reason}. {_REMEDIES.get(status, '')}"
        super().__init__("github", message.strip(), keep_progress=True)
        self.status = status
        self.reason = reason.lower()


class GitHub:
    def __init__(self, client: "httpx2.AsyncClient", destination: Destination) -> None:
        self._client = client
        self._api = destination.api
        self._repository = f"{destination.api}/repos/{destination.repository}"
        self._login = destination.settings.login

    async def login(self) -> str:
        """Whose token it is. An app's token may not ask, and is taken for that of GitHub Actions."""
        if not self._login:
            try:
                self._login = str(_json(await self._send("GET", f"{self._api}/user"), dict)["login"])
            except GitHubRefusal as refused:
                if refused.status != 403:
                    raise
                self._login = ACTIONS_LOGIN
        return self._login

    async def request(self, method: str, path: str, body: Item | None = None) -> Any:
        """`path` starts at the repository."""
        return _json(await self._send(method, self._repository + path, body), object)

    async def items(self, path: str, **query: str) -> AsyncIterator[Item]:
        import httpx2

        url = httpx2.URL(self._repository + path, params=query | {"per_page": "100"})
        for _ in range(MAX_PAGES):
            response = await self._send("GET", str(url))
            for item in _json(response, list):
                yield item
            if not (following := response.links.get("next")):
                return
            url = response.url.join(following["url"])
        raise refusal(f"GitHub lists over {MAX_PAGES} pages at {path}, too many to rule out a duplicate.")

    async def _send(self, method: str, url: str, body: Item | None = None) -> "httpx2.Response":
        import httpx2

        address, home = httpx2.URL(url), httpx2.URL(self._api)
        for _ in range(4):  # a renamed repository redirects
            if (address.scheme, address.netloc) != (home.scheme, home.netloc):
                raise refusal(f"GitHub pointed to {address.netloc.decode()}, which is not github.base_url.")
            with reaching("GitHub"):
                async with asyncio.timeout(REQUEST_SECONDS):
                    response = await self._client.request(method, address, json=body)
            if not response.has_redirect_location:
                break
            address = address.join(response.headers["location"])
        if response.is_success:
            return response
        status, reason = response.status_code, _reason(response)
        if wait := _rate_limit(response, reason):
            raise PublishSetback("GitHub's rate limit is reached.", wait)
        if status >= 500:
            raise PublishSetback(f"GitHub answered {status}.", retry_after(response.headers))
        raise GitHubRefusal(status, reason, f"{method} {address.path}")


async def on_github(
    publication: Publication, destination: Destination, attempt: Callable[[GitHub], Awaitable[Published]]
) -> Published:

    from mewcode.base.http import http_client

    headers = {
        "Accept": "application/vnd.github+json",
        "Authorization": f"Bearer {destination.token()}",
        "User-Agent": "MewCode",
        "X-GitHub-Api-Version": "2022-11-28",
    }
    async with http_client(headers=headers, timeout=None, follow_redirects=False) as client:
        github = GitHub(client, destination)
        return await patiently(publication, lambda: attempt(github), _WAITS)


def _json(response: "httpx2.Response", expected: type) -> Any:
    with suppress(ValueError):
        if isinstance(data := response.json(), expected):
            return data
    raise refusal("The answer is not that of GitHub's API. Check github.base_url.", "github")


def _reason(response: "httpx2.Response") -> str:
    try:
        data = response.json()
        details = [
            each.get("message") or f"{each.get('field')} is {each.get('code')}"
            if isinstance(each, dict)
            else each
            for each in data.get("errors") or ()
        ]
        return printable(": ".join([data["message"], *details]))[:500].rstrip(".")
    except (ValueError, AttributeError, KeyError, TypeError):
        return response.reason_phrase


def _rate_limit(response: "httpx2.Response", reason: str) -> float | None:
    """How long GitHub wants to be left alone, if that is why it refused."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if (seconds := retry_after(headers)) is not None:
        return max(seconds, 1)
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(int(headers["x-ratelimit-reset"]) - int(time.time()), 0) + 1
    return 60 if response.status_code == 429 or "rate limit" in reason.lower() else None
