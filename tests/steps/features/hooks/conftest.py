import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(f"You sent {self.headers.get('Authorization')}".encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def told(engine):
    """The tool results and hook notes that the agent at a path was sent, in order."""

    async def read(path):
        steps = [record.data["value"] for record in (await engine.history()).under(path, "result")]
        blocks = [block for step in steps for block in step.get("blocks", ())]
        return [
            b["text"] for b in blocks if b["type"] == "tool_result" or b.get("text", "").startswith("[Hook")
        ]

    return read
