"""A model behind an HTTP server, in any wire format."""

import asyncio
import json
import re
import ssl
import threading
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import Future
from contextlib import aclosing, contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from typing import Any
from urllib.parse import parse_qsl

from mewcode.base.on_demand import load_on_demand
from mewcode.base.units import format_duration
from mewcode.config.settings import ProviderSettings
from mewcode_steps.models.messages import Image, ToolResult
from mewcode_steps.models.protocol import ModelError, OnDelta, Reply, Request, ServedModel
from mewcode_steps.models.providers.anthropic_messages import AnthropicMessages
from mewcode_steps.models.providers.endpoint import Endpoint, resolve
from mewcode_steps.models.providers.facts import describe
from mewcode_steps.models.providers.failures import failure, quoted, reported
from mewcode_steps.models.providers.history import withhold_images, withhold_reasoning
from mewcode_steps.models.providers.json_encoder import well_formed
from mewcode_steps.models.providers.key_command import KeyCommand
from mewcode_steps.models.providers.openai_chat import OpenAIChat
from mewcode_steps.models.providers.openai_responses import OpenAIResponses
from mewcode_steps.models.providers.wire import Reader, StreamFailure, Wire

_WIRES: dict[str, type[Wire]] = {
    "anthropic": AnthropicMessages,
    "responses": OpenAIResponses,
    "chat": OpenAIChat,
}
CONNECT_TIMEOUT = 15
MAX_EVENT_BYTES = 32 * 2**20
# Without a key, an SDK would go looking for credentials of its own.
_PLACEHOLDER_KEY = "no-key-required"
_SDK_PARTS = r"(anthropic|openai)(\.types(\.(beta|shared|chat|responses))?|\.lib\._tracing|\._error_classes)?"
# Two threads that import overlapping packages can see each other's half-built modules.
_importing = threading.Lock()
# After a reply, how long to wait for its usage, and then for the end that frees the connection.
USAGE_WAIT = 10.0
CLOSE_WAIT = 0.25
# More than text and code really take, so that only a request which cannot fit is refused.
_GENEROUS_BYTES_PER_TOKEN = 5
_STALE_REASONING = re.compile(
    r"bound to a different conversation|invalid .?signature.? in .?thinking|encrypted content", re.IGNORECASE
)
_BAD_IMAGES = re.compile(
    r"image.dimensions|many-image|could not process image|media.processing.failed", re.IGNORECASE
)
_MOST_OUTPUT = re.compile(r"max_\w*tokens\b.{0,80}?(?:at most|\[1,| >|or equal to) ?`?(\d{3,})")
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


class SdkConnection:
    """Slow to create, since that imports the SDK.

    Each call in flight has a client to itself: a shared one goes through all its sockets twice a call.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        import httpx2

        from mewcode.base import http

        self.endpoint = endpoint
        self._http = httpx2
        load_on_demand(_SDK_PARTS, ("finish_api_call_span", "make_status_error"))
        self._sdk: Any = import_module("anthropic" if endpoint.api == "anthropic" else "openai")
        self._certificates = http.certificates()
        self._new_http = http.http_client
        self._clients: list[Any] = []
        self._idle = [self._new_client()]

    def _new_client(self) -> Any:
        endpoint = self.endpoint
        options: dict[str, Any] = {
            "api_key": endpoint.key or _PLACEHOLDER_KEY,
            "base_url": endpoint.url._replace(query="", fragment="").geturl(),
            "default_query": dict(parse_qsl(endpoint.url.query)),
            "max_retries": 0,
            "timeout": self._http.Timeout(None, connect=CONNECT_TIMEOUT),
            "http_client": self._new_http(verify=self._certificates),
        }
        if endpoint.api == "anthropic":
            client = self._sdk.AsyncAnthropic(**options, open_telemetry=False)
        else:
            client = self._sdk.AsyncOpenAI(**options)
            client.admin_api_key = None
            if not endpoint.is_vendor:
                client.organization = client.project = None
        # Both SDKs add headers from *_CUSTOM_HEADERS, which hold credentials, and have no switch for it.
        client._custom_headers = dict(endpoint.headers)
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
            raise reported(self.endpoint, status, error.body, headers) from None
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
            return reported(self.endpoint, None, body, {})
        cause = f"did not answer with a stream: {quoted(self.endpoint, content.decode(errors='replace'))}"
        remedy = "Check the base_url, and that the server can stream."
        return failure(self.endpoint, "rejected", cause, remedy, billed=body is not None)

    def _broken(self, error: BaseException) -> ModelError:
        chain = [error]
        while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
            chain.append(cause)
        said = next((str(each) for each in reversed(chain) if str(each)), type(error).__name__)
        reason = quoted(self.endpoint, said)
        if any(isinstance(each, ssl.SSLCertVerificationError) for each in chain):
            remedy = "Check the base_url, or name your certificate authority in SSL_CERT_FILE."
            return failure(self.endpoint, "rejected", f"has an untrusted certificate: {reason}", remedy)
        never_sent = (self._http.ConnectError, self._http.ConnectTimeout, self._http.ProxyError)
        if any(isinstance(each, never_sent) for each in chain):
            remedy = "Check the network and the base_url, and that the server is running."
            return failure(self.endpoint, "transient", f"could not be reached: {reason}", remedy)
        return failure(self.endpoint, "transient", f"broke off the connection: {reason}", billed=True)


def start_connecting(endpoint: Endpoint) -> Future[SdkConnection]:
    """Uses a daemon thread, which neither blocks the event loop nor delays an exit on Ctrl-C."""
    future: Future[SdkConnection] = Future()
    future.set_running_or_notify_cancel()  # So that one cancelled waiter cannot cancel it for all.

    def connect() -> None:
        try:
            with _importing:
                future.set_result(SdkConnection(endpoint))
        except Exception as error:
            cause = f"could not be set up: {quoted(endpoint, error)}"
            remedy = "Check the base_url, and any proxy or certificate variables."
            future.set_exception(failure(endpoint, "rejected", cause, remedy))

    threading.Thread(target=connect, name="mewcode-sdk", daemon=True).start()
    return future


async def connected(future: Future[SdkConnection]) -> SdkConnection:
    return future.result() if future.done() else await asyncio.wrap_future(future)


async def _ollama_window(endpoint: Endpoint) -> int:
    """0 if it does not say. The call that follows reports what is wrong with the server."""
    import httpx2

    from mewcode.base.http import http_client

    api = endpoint.url._replace(path=endpoint.url.path.removesuffix("/v1") + "/api", query="").geturl()
    headers = ({"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}) | dict(endpoint.headers)
    timeout = httpx2.Timeout(endpoint.idle_timeout, connect=CONNECT_TIMEOUT)
    names = (endpoint.model.lower(), f"{endpoint.model.lower()}:latest")
    with suppress(httpx2.HTTPError, *_MALFORMED):
        async with http_client(headers=headers, timeout=timeout) as client:
            await client.post(f"{api}/generate", json={"model": endpoint.model})
            loaded = (await client.get(f"{api}/ps")).json()["models"]
        return next((int(each["context_length"]) for each in loaded if each["name"].lower() in names), 0)
    return 0


class RemoteModel(ServedModel):
    def __init__(self, provider: ProviderSettings) -> None:
        self._set_up(provider)
        self.key = KeyCommand(self.endpoint) if self.endpoint.key_command else None
        self._connection: Future[SdkConnection] | None = None
        self._may_switch = self.endpoint.api == "chat" and not provider.api
        self._is_measured = not self.endpoint.is_ollama

    def _set_up(self, provider: ProviderSettings) -> None:
        self._provider, self.endpoint = provider, resolve(provider)
        self.info = describe(self.endpoint, provider)
        self._wire = _WIRES[self.endpoint.api](self.endpoint)

    async def measure(self) -> None:
        """Ollama picks a window by the machine's memory, and tells it only for a model that is loaded."""
        if not self._is_measured and (window := await _ollama_window(self.endpoint)):
            self.info, self._is_measured = describe(self.endpoint, self._provider, window), True

    def warm(self) -> Future[SdkConnection]:
        """Starts to load the SDK, so that the first call waits less. Nothing is sent."""
        self._connection = self._connection or start_connecting(self.endpoint)
        return self._connection

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        connection = await connected(self.warm())
        if self.key and (key := await self.key.current()) != self.endpoint.key:
            # Messages hide the endpoint's key.
            self.endpoint = connection.endpoint = replace(self.endpoint, key=key)
        body = self._wire.body(request)
        if self.endpoint.is_ollama:
            self._refuse_truncation(request, body)
        reader = self._wire.reader()
        try:
            with connection.client() as client:
                client.api_key = self.endpoint.key or _PLACEHOLDER_KEY
                await self._read(connection.events(client, self._wire.path, body), reader, on_delta)
        except ModelError as error:
            if reader.stop is None:
                error.usage = reader.usage
                error.billed |= reader.usage is not None
                self._learn_from(error, request)
                raise
        if self.key:
            self.key.has_failed = False
        if reader.stop is None:
            raise failure(self.endpoint, "transient", "closed its stream before the reply ended", billed=True)
        try:
            return reader.reply(reader.stop, request.max_output_tokens)
        except _MALFORMED as error:
            raise self._unreadable(repr(error)) from None

    async def close(self) -> None:
        future, self._connection = self._connection, None
        # One that is still being created has opened nothing.
        if future and future.done() and not future.exception():
            await future.result().close()

    async def _read(self, events: AsyncGenerator[str, None], reader: Reader, on_delta: OnDelta) -> None:
        clock, idle = asyncio.get_running_loop().time, self.endpoint.idle_timeout
        deadline = asyncio.timeout(idle)
        started = False
        try:
            async with deadline, aclosing(events):
                async for data in events:
                    if reader.exhausted or not data or not self._feed(reader, data, started):
                        continue
                    started = True
                    wait = CLOSE_WAIT if reader.exhausted else USAGE_WAIT if reader.stop else idle
                    deadline.reschedule(clock() + min(wait, idle))
                    reader.has_output |= bool(reader.deltas)
                    for kind, text in reader.deltas:
                        on_delta(kind, well_formed(text))
                    reader.deltas.clear()
        except TimeoutError:
            if not deadline.expired():
                raise
            cause = f"made no progress for {format_duration(idle)}"
            remedy = "If the model is only slow, raise the provider's idle_timeout."
            raise failure(self.endpoint, "transient", cause, remedy, billed=True) from None

    def _feed(self, reader: Reader, data: str, started: bool) -> bool:
        try:
            if data.startswith("[DONE]"):
                reader.done()
                return True
            return reader.feed(json.loads(data))
        except StreamFailure as stopped:
            reader.stop = None
            error = reported(self.endpoint, None, stopped.error, {})
            # OpenAI opens a stream before it checks the input's size or the account's credit.
            error.billed = started and (reader.has_output or error.kind not in ("overflow", "quota", "auth"))
            raise error from None
        except _MALFORMED:
            reader.stop = None
            raise self._unreadable(data) from None

    def _unreadable(self, text: str) -> ModelError:
        cause = f"sent an event that could not be read: {quoted(self.endpoint, text)}"
        return failure(self.endpoint, "transient", cause, "Check the provider's protocol.", billed=True)

    def _learn_from(self, error: ModelError, request: Request) -> None:
        """Where the next request can avoid a rejection, asks for that retry at once."""
        if self._mends(error, request):
            error.kind, error.retry_after, error.mended = "transient", 0.0, True

    def _mends(self, error: ModelError, request: Request) -> bool:
        if error.kind == "auth":
            return bool(self.key and self.key.expire())
        if error.kind != "rejected":
            return False
        if _STALE_REASONING.search(str(error)):
            return withhold_reasoning(request.messages, self.info.identity)
        if _BAD_IMAGES.search(f"{error.codes} {error}"):
            return withhold_images(request.messages, self.info.identity)
        if (found := _MOST_OUTPUT.search(str(error))) and (most := int(found[1])) < request.max_output_tokens:
            usual = min(most, self.info.max_output_tokens)
            self.info = replace(
                self.info, max_output_tokens=usual, output_ceiling=min(most, self.info.output_ceiling)
            )
            return True
        if "/v1/responses" in str(error) and self._may_switch:
            self._set_up(self._provider.model_copy(update={"api": "responses"}))
            return True
        return self._wire.adapt(str(error))

    def _refuse_truncation(self, request: Request, body: bytes) -> None:
        """Ollama drops the start of a prompt that is too long, and says nothing."""
        blocks = [block for message in request.messages for block in message.blocks]
        blocks += [image for block in blocks if isinstance(block, ToolResult) for image in block.images]
        images = sum(len(block.data) for block in blocks if isinstance(block, Image))
        size = len(body) - (images if self.endpoint.takes_images else 0)
        tokens, window = size // _GENEROUS_BYTES_PER_TOKEN, self.info.context_window
        if tokens > window:
            cause = f"would silently cut this request of {tokens} tokens or more to its window of {window}"
            remedy = "Restart the Ollama server with a larger OLLAMA_CONTEXT_LENGTH, such as 32768."
            raise failure(self.endpoint, "overflow", cause, remedy)
