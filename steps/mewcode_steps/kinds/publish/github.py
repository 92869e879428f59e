"""GitHub's REST API, with paging, conditional requests and its limits on pace."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from mewcode.base import disk, paths
from mewcode.base.errors import PhaseFailure
from mewcode.engine.run import Run
from mewcode.workspace.remote import Destination
from mewcode_steps.kinds.publish.publication import Publication, digest, refusal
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

T = TypeVar("T")
Item = dict[str, Any]
ACTIONS_LOGIN = "github-actions[bot]"
MAX_PAGES = 100
COMMENT_SECONDS = 1
LOG_BYTES = 200_000
KEPT_SECONDS = 7 * 86400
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
    def __init__(self, client: "httpx2.AsyncClient", destination: Destination, run: Run) -> None:
        self._client = client
        self._api = destination.api
        self._repository = f"{destination.api}/repos/{destination.repository}"
        self.owner, _, self._name = str(destination.repository).partition("/")
        self._login = destination.settings.login
        self._answers = run.shared(_Answers, lambda: _Answers(run.host.home / "cache" / "github"))
        self._pace = run.shared(_Pace, _Pace)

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

    async def query(self, fields: str, **variables: Any) -> Item:
        """Fields of the repository by GraphQL, for what REST does not tell. It has `$number` and `$after`."""
        declared = "$owner: String!, $name: String!, $number: Int!" + (
            ", $after: String" if "$after" in fields else ""
        )
        text = f"query({declared}) {{ repository(owner: $owner, name: $name) {{ {fields} }} }}"
        body = {"query": text, "variables": {"owner": self.owner, "name": self._name, **variables}}
        answer = _json(await self._send("POST", f"{self._api.removesuffix('/v3')}/graphql", body), dict)
        if errors := answer.get("errors"):
            if errors[0].get("type") == "RATE_LIMITED":
                raise PublishSetback("GitHub's rate limit is reached.", 600)
            raise GitHubRefusal(403, printable(str(errors[0].get("message")))[:500], "a query")
        return dict(answer["data"]["repository"])

    async def end_of_log(self, job: int) -> str:
        """It lies on another host, which must not get the token. Empty if it has expired."""
        import httpx2

        from mewcode.base.http import http_client

        tail = b""
        with suppress(httpx2.HTTPError, httpx2.InvalidURL, TimeoutError):
            async with asyncio.timeout(REQUEST_SECONDS), http_client() as plain:
                found = await self._client.get(f"{self._repository}/actions/jobs/{job}/logs")
                if found.has_redirect_location:
                    async with plain.stream("GET", found.headers["location"]) as log:
                        async for chunk in log.raise_for_status().aiter_bytes():
                            tail = (tail + chunk)[-LOG_BYTES:]
        return tail.decode(errors="replace")

    async def all(self, path: str, under: str = "", **query: str) -> list[Item]:
        return [each async for each in self.items(path, under, **query)]

    async def items(self, path: str, under: str = "", **query: str) -> AsyncIterator[Item]:
        """`under` is the key of the list, where a page is an object."""
        import httpx2

        url = httpx2.URL(self._repository + path, params=query | {"per_page": "100"})
        for _ in range(MAX_PAGES):
            response = await self._send("GET", str(url))
            for item in _json(response, dict)[under] if under else _json(response, list):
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
                response = await self._exchange(method, address, body)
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

    async def _exchange(self, method: str, url: "httpx2.URL", body: Item | None) -> "httpx2.Response":
        import httpx2

        name = digest(str(url), self._client.headers["authorization"])
        known = self._answers.get(name) if method == "GET" else None
        is_comment = method != "GET" and re.search(
            r"/(comments|reviews)\b", url.path.rpartition(self._name)[2]
        )
        async with self._pace.turn() if is_comment else nullcontext(), asyncio.timeout(REQUEST_SECONDS):
            condition = {"If-None-Match": known["headers"]["etag"]} if known else {}
            response = await self._client.request(method, url, json=body, headers=condition)
        if known and response.status_code == 304:
            return httpx2.Response(
                200, headers=known["headers"], text=known["text"], request=response.request
            )
        if method == "GET" and response.status_code == 200 and "etag" in response.headers:
            headers = {key: response.headers[key] for key in ("etag", "link") if key in response.headers}
            self._answers.put(name, {"headers": headers, "text": response.text})
        return response


class _Pace:
    """GitHub asks for a second between comments."""

    def __init__(self) -> None:
        self._lock, self._free_at = asyncio.Lock(), 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._lock:
            await asyncio.sleep(self._free_at - time.monotonic())
            try:
                yield
            finally:
                self._free_at = time.monotonic() + COMMENT_SECONDS


class _Answers:
    """Earlier answers. Asking whether one still holds does not count against the rate limit."""

    def __init__(self, folder: Path) -> None:
        self._folder = paths.private_folder(folder)
        for file in folder.iterdir():
            with suppress(OSError):
                if file.stat().st_mtime < time.time() - KEPT_SECONDS:
                    file.unlink()

    def get(self, name: str) -> Item | None:
        with suppress(OSError, ValueError):
            return dict(json.loads((self._folder / name).read_bytes()))
        return None

    def put(self, name: str, answer: Item) -> None:
        with suppress(OSError):
            disk.replace_file(self._folder / name, json.dumps(answer).encode(), private=True, durable=False)


async def on_github(
    publication: Publication, destination: Destination, attempt: Callable[[GitHub], Awaitable[T]]
) -> T:
    from mewcode.base.http import http_client

    run = publication.context.run
    run.secrets.add("GITHUB_TOKEN", destination.token())
    headers = {
        "Accept": "application/vnd.github+json",
        "Authorization": f"Bearer {destination.token()}",
        "User-Agent": "MewCode",
        "X-GitHub-Api-Version": "2022-11-28",
    }
    async with http_client(headers=headers, timeout=None, follow_redirects=False) as client:
        github = GitHub(client, destination, run)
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
