"""A model server on loopback that does as little as it can, and holds the clock."""

import socketserver
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from wire import MODELS

# So large that no run is compacted or stopped, while every call is still priced and reserved.
BUDGET = {"usd": 1_000_000, "tokens": "100000M"}
WINDOW = "100M"


class Exchange(NamedTuple):
    arrived: float
    """When the whole request was in."""
    left: float
    """When the reply was handed to the kernel."""


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, form, answer):
        """`answer` takes a request's body and returns the response."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.form, self.answer = form, answer
        self.url = f"http://127.0.0.1:{self.server_address[1]}" + ("/v1" if form == "responses" else "")
        self.exchanges = []
        self.last_request = b""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    @property
    def provider(self):
        protocol = {"protocol": "anthropic"}
        if self.form == "responses":
            protocol = {"protocol": "openai", "api": "responses"}
        place = {"name": "bench", "base_url": self.url, "api_key": "unused-key"}
        return place | protocol | {"model": MODELS[self.form], "context_window": WINDOW}


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            while self.rfile.readline():
                length = 0
                while line := self.rfile.readline().strip():
                    if line.lower().startswith(b"content-length:"):
                        length = int(line.partition(b":")[2])
                body = self.rfile.read(length)
                arrived, server = time.monotonic(), self.server
                server.last_request = body
                response = server.answer(body)
                server.exchanges.append(Exchange(arrived, time.monotonic()))
                self.wfile.write(response)
