"""Sends a request through the vendor's SDK, and hands back the raw events of its stream."""

import asyncio
import json
import ssl
import threading
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import Future
from contextlib import aclosing, contextmanager
from importlib import import_module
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
    """Slow to create, since that imports the SDK.

    Each call in flight has a client to itself: a shared one goes through all its sockets twice a call.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        import httpx2

        self._endpoint = endpoint
        self._http = httpx2
        self._sdk: Any = import_module("anthropic" if endpoint.api == "anthropic" else "openai")
        self._certificates = httpx2.create_ssl_context()
        self._clients: list[Any] = []
        self._idle = [self._new_client()]

    def _new_client(self) -> Any:
        endpoint = self._endpoint
        options: dict[str, Any] = {
            "api_key": endpoint.key or _PLACEHOLDER_KEY,
            "base_url": endpoint.url._replace(query="", fragment="").geturl(),
            "default_query": dict(parse_qsl(endpoint.url.query)),
            "max_retries": 0,
            "timeout": self._http.Timeout(None, connect=CONNECT_TIMEOUT),
            "http_client": self._sdk.DefaultAsyncHttpxClient(verify=self._certificates),
        }
        if endpoint.api == "anthropic":
            client = self._sdk.AsyncAnthropic(**options, open_telemetry=False)
        else:
            client = self._sdk.AsyncOpenAI(**options)
            client.admin_api_key = None
            if not endpoint.is_vendor:
                client.organization = client.project = None
        # Both SDKs add headers from *_CUSTOM_HEADERS, which hold credentials, and have no switch for it.
        client._custom_headers = {}
        self._clients.append(client)
        return client

    @contextmanager
    def client(self) -> Iterator[Any]:
        """The one that was used last, whose socket is the likeliest to be open."""
        client = self._idle.pop() if self._idle else self._new_client()
        try:
            yield client
        finally:
            self._idle.append(client)

    async def events(self, client: Any, path: str, body: bytes) -> AsyncGenerator[str, None]:
        """The data of each event, unparsed: the SDKs' typed events cost more than all the rest."""
        try:
            response = await client.post(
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
        for client in self._clients:
            await client.close()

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
