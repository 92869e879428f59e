"""The HTTP side: checks a request, asks the test for an answer, bills it and sends it."""

import contextlib
import json
import math
import socket
import threading
import time
from dataclasses import astuple, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .chat_format import ChatFormat
from .common import Cache, produce, require
from .messages_format import MessagesFormat
from .responses_format import ResponsesFormat
from .script import Cut, HttpError, Pings, Raw, Say, Stall, StreamError, Unfinished, Usage

_FORMATS = {"anthropic": MessagesFormat, "responses": ResponsesFormat, "chat": ChatFormat}
PROTOCOLS = tuple(_FORMATS)


class ModelServer:
    """`respond(request)` runs on the connection's thread. If it raises, so does leaving the block.

    `api_key=None` takes any key. `flavor` picks the server that `chat` imitates.
    """

    def __init__(
        self,
        protocol,
        respond,
        *,
        context_window=200_000,
        reasoning=True,
        api_key="sk-mock-0123456789abcdef",
        cache_minimum=1024,
        flavor=None,
    ):
        self.protocol = protocol
        self.respond = respond
        self.context_window = context_window
        self.reasoning = reasoning
        self.api_key = api_key
        self.cache_minimum = cache_minimum
        self.format = _FORMATS[protocol](flavor) if flavor else _FORMATS[protocol]()
        self.requests = []
        """Those that passed the checks."""
        self.rejections = []
        self.loaded = set()
        self.usage = Usage()
        self.connections = []
        self.busy_seconds = 0.0
        """Processor time spent on requests, for a benchmark to subtract."""
        self._cache = Cache()
        self._crashes = []
        self._lock = threading.Lock()
        self._closing = threading.Event()

    def __enter__(self):
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self.base_url = self.url if self.protocol == "anthropic" else f"{self.url}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._crashes:
            raise self._crashes[0]

    def provider(self, **overrides):
        """An entry for `providers:`. An override of None removes the key."""
        entry = {
            "name": "mock",
            "protocol": "anthropic" if self.protocol == "anthropic" else "openai",
            "api": None if self.protocol == "anthropic" else self.protocol,
            "base_url": self.base_url,
            "model": self.format.default_model,
            "api_key": self.api_key,
            "context_window": self.context_window,
            "price": {"input": 2, "output": 10, "cache_read": 0.1, "cache_write": 2.5},
        }
        return {key: value for key, value in (entry | overrides).items() if value is not None}

    def _check(self, path, headers, content):
        if path.partition("?")[0] != self.format.path:
            raise HttpError(404, f"Not found: {path}")
        key = headers.get("authorization", "").removeprefix("Bearer ")
        if self.protocol == "anthropic":
            key = key or headers.get("x-api-key")
        if self.api_key and key != self.api_key:
            raise HttpError(401, f"Incorrect API key provided: {key}")
        require("application/json" in headers.get("content-type", ""), "The content type must be JSON.")
        try:
            body = json.loads(
                content.decode(), parse_constant=lambda name: require(False, f"Not JSON: {name}")
            )
            prompt = self.format.read(body, headers)
        except UnicodeError:
            raise HttpError(400, "The request body is not valid JSON: a lone surrogate.") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise HttpError(400, f"The request is malformed: {error!r}") from None
        if prompt.tokens > self.context_window:
            code = None if self.protocol == "anthropic" else "context_length_exceeded"
            require(False, self.format.overflow(prompt.tokens, self.context_window), code)
        return prompt, prompt.request(body, headers)

    def _bill(self, prompt, output_tokens):
        with self._lock:
            read, written = self.format.use_cache(prompt, self._cache, self.cache_minimum)
            usage = Usage(prompt.tokens, output_tokens, read, written, prompt.long_writes)
            self.usage = Usage(*map(sum, zip(astuple(self.usage), astuple(usage), strict=True)))
        return usage


class _Listener(ThreadingHTTPServer):
    request_queue_size = 512

    def server_bind(self):
        # The inherited method looks up the host's name, which can take seconds.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 65536

    def log_message(self, *_):
        pass

    def handle(self):
        self.owner = self.server.owner
        self.owner.connections.append(self.connection)
        with contextlib.suppress(ConnectionError):
            super().handle()

    def finish(self):
        with contextlib.suppress(OSError):
            super().finish()

    def do_POST(self):
        started = time.thread_time()
        length = int(self.headers.get("content-length", 0))
        content = self.rfile.read(length)
        if len(content) < length:  # The client was killed; that is no fault of its request.
            self.close_connection = True
            return
        try:
            self._serve(content)
        finally:
            with self.owner._lock:
                self.owner.busy_seconds += time.thread_time() - started

    def do_GET(self):
        loaded = [
            {"name": f"{name}:latest", "context_length": self.owner.context_window}
            for name in self.owner.loaded
        ]
        self._send_json(200, {"models": loaded} if self.path == "/api/ps" else {}, {})

    def _serve(self, content):
        owner = self.owner
        if self.path == "/api/generate":  # Ollama's way to load a model
            owner.loaded.add(json.loads(content)["model"])
            return self._send_json(200, {"done": True, "done_reason": "load"}, {})
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            prompt, request = owner._check(self.path, headers, content)
        except HttpError as error:
            owner.rejections.append(error.message)
            return self._refuse(error)
        owner.requests.append(request)
        try:
            answer = owner.respond(request)
            assert isinstance(answer, Say | Unfinished | HttpError | Raw), f"respond returned {answer!r}"
        except BaseException as error:
            owner._crashes.append(error)
            answer = HttpError(400, f"The test's respond function failed: {error!r}")
        if isinstance(answer, HttpError):
            return self._refuse(answer)
        if isinstance(answer, Raw):
            self._start(answer.content_type, answer.status)
            for event in answer.events:
                self._send([event])
                owner._closing.wait(answer.gap)
            return self._end()
        return self._say(prompt, request, answer)

    def _say(self, prompt, request, answer):
        owner = self.owner
        say = answer if isinstance(answer, Say) else answer.say
        if say.delay:
            owner._closing.wait(say.delay)
        output = produce(say, prompt.output_limit, owner.reasoning)
        usage = owner._bill(prompt, output.tokens)
        asked = owner.protocol != "chat" or not request.body.get("stream")
        asked = asked or request.body.get("stream_options", {}).get("include_usage")
        events, whole = owner.format.answer(prompt, output, usage if say.usage and asked else None)
        if isinstance(answer, Unfinished):
            last_delta = max(n for n, event in enumerate(events) if owner.format.is_delta(event))
            self._break_off(events[:last_delta], answer, (prompt.output_limit or math.inf) - output.tokens)
        elif request.body.get("stream"):
            self._start()
            self._send(events, flush=False)
            self._end()
        else:
            self._send_json(200, whole, {})

    def _break_off(self, events, fault, room):
        owner = self.owner
        if not (isinstance(fault, Stall) and fault.before_headers):
            self._start()
            self._send(events)
        if isinstance(fault, StreamError):
            self._send([owner.format.stream_error(fault)])
        elif isinstance(fault, Stall):
            began = time.monotonic()
            self.rfile.read(1)  # Returns when either side closes.
            if hidden := min(int((time.monotonic() - began) * fault.reasons_per_second), room):
                owner.usage = replace(owner.usage, output_tokens=owner.usage.output_tokens + hidden)
        elif isinstance(fault, Pings):
            while not owner._closing.wait(fault.every):
                self._send(owner.format.ping)
        if isinstance(fault, StreamError) or (isinstance(fault, Cut) and fault.clean):
            self._end()
        else:
            self.close_connection = True

    def _refuse(self, error):
        self._send_json(error.status, self.owner.format.error(error), error.headers)

    def _send_json(self, status, value, headers):
        content = json.dumps(value).encode()
        self.send_response(status)
        for name, text in {
            "content-type": "application/json",
            "content-length": len(content),
            **headers,
        }.items():
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(content)

    def _start(self, content_type="text/event-stream", status=200):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()

    def _send(self, events, flush=True):
        if content := b"".join(map(self._frame, events)):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(content), content))
        if flush:
            self.wfile.flush()

    def _frame(self, event):
        if isinstance(event, bytes):
            return event
        name = f"event: {event['type']}\n" if self.owner.format.named_events and "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()

    def _end(self):
        self.wfile.write(b"0\r\n\r\n")
