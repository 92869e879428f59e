"""Sends a request through the vendor's SDK, and hands back the raw events of its stream."""

import asyncio
import json
import ssl
import threading
from collections.abc import AsyncGenerator
from concurrent.futures import Future
from contextlib import aclosing
from typing import Any
from urllib.parse import parse_qsl

from mewcode_steps.agent.model import ModelError
from mewcode_steps.agent.models.endpoint import Endpoint
from mewcode_steps.agent.models.failures import failure, quoted, reported

CONNECT_TIMEOUT = 15
MAX_EVENT_BYTES = 32 * 2**20
# Without a key, an SDK would go looking for credentials of its own.
_PLACEHOLDER_KEY = "no-key-required"
# Two threads that import overlapping packages can see each other's half-built modules.
_importing = threading.Lock()


class Connection:
    """Slow to create, since that imports the SDK."""

    def __init__(self, endpoint: Endpoint) -> None:
        import httpx2

        self._endpoint = endpoint
        self._http = httpx2
        options: dict[str, Any] = {
            "api_key": endpoint.key or _PLACEHOLDER_KEY,
            "base_url": endpoint.url._replace(query="", fragment="").geturl(),
            "default_query": dict(parse_qsl(endpoint.url.query)),
            "max_retries": 0,
            "timeout": httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
        }
        self._client: Any
        self._sdk: Any
        if endpoint.api == "anthropic":
            import anthropic

            self._sdk, self._client = anthropic, anthropic.AsyncAnthropic(**options, open_telemetry=False)
        else:
            import openai

            self._sdk, self._client = openai, openai.AsyncOpenAI(**options)
            self._client.admin_api_key = None
            if not endpoint.is_vendor:
                self._client.organization = self._client.project = None
        # Both SDKs add headers from *_CUSTOM_HEADERS, which hold credentials, and have no switch for it.
        self._client._custom_headers = {}

    async def events(self, path: str, body: bytes) -> AsyncGenerator[str, None]:
        """The data of each event, unparsed: the SDKs' typed events cost more than all the rest."""
        try:
            response = await self._client.post(
                path,
                cast_to=self._http.Response,
                content=body,
                stream=True,
                options={"follow_redirects": False, "headers": {"Content-Type": "application/json"}},
            )
        except self._sdk.APIStatusError as error:
            status, headers = error.status_code, error.response.headers
            raise reported(self._endpoint, status, error.body, headers) from None
        except (self._sdk.APIConnectionError, self._http.RequestError) as error:
            raise self._broken(error) from None
        try:
            if any(kind in response.headers.get("content-type", "") for kind in ("json", "html")):
                raise self._not_a_stream(await response.aread())
            response.headers["content-type"] = "text/event-stream"  # Some servers leave it out.
            source: Any = aiter(self._http.EventSource(response, MAX_EVENT_BYTES))
            async with aclosing(source):
                async for event in source:
                    yield event.data
        except (self._sdk.APIConnectionError, self._http.RequestError, OSError) as error:
            raise self._broken(error) from None
        finally:
            await response.aclose()

    async def close(self) -> None:
        await self._client.close()

    def _not_a_stream(self, content: bytes) -> ModelError:
        try:
            body = json.loads(content)
        except (ValueError, RecursionError):
            body = None
        if isinstance(body, dict) and body.get("error"):
            return reported(self._endpoint, None, body, {})
        cause = f"did not answer with a stream: {quoted(self._endpoint, content.decode(errors='replace'))}"
        remedy = "Check the base_url, and that the server can stream."
        return failure(self._endpoint, "rejected", cause, remedy, billed=body is not None)

    def _broken(self, error: BaseException) -> ModelError:
        chain = [error]
        while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
            chain.append(cause)
        said = next((str(each) for each in reversed(chain) if str(each)), type(error).__name__)
        reason = quoted(self._endpoint, said)
        if any(isinstance(each, ssl.SSLCertVerificationError) for each in chain):
            remedy = "Check the base_url, or name your certificate authority in SSL_CERT_FILE."
            return failure(self._endpoint, "rejected", f"has an untrusted certificate: {reason}", remedy)
        never_sent = (self._http.ConnectError, self._http.ConnectTimeout, self._http.ProxyError)
        if any(isinstance(each, never_sent) for each in chain):
            remedy = "Check the network and the base_url, and that the server is running."
            return failure(self._endpoint, "transient", f"could not be reached: {reason}", remedy)
        return failure(self._endpoint, "transient", f"broke off the connection: {reason}", billed=True)


def start_connecting(endpoint: Endpoint) -> Future[Connection]:
    """Uses a daemon thread, which neither blocks the event loop nor delays an exit on Ctrl-C."""
    future: Future[Connection] = Future()
    future.set_running_or_notify_cancel()  # So that one cancelled waiter cannot cancel it for all.

    def connect() -> None:
        try:
            with _importing:
                future.set_result(Connection(endpoint))
        except Exception as error:
            cause = f"could not be set up: {quoted(endpoint, error)}"
            remedy = "Check the base_url, and any proxy or certificate variables."
            future.set_exception(failure(endpoint, "rejected", cause, remedy))

    threading.Thread(target=connect, name="mewcode-sdk", daemon=True).start()
    return future


async def connected(future: Future[Connection]) -> Connection:
    return future.result() if future.done() else await asyncio.wrap_future(future)
