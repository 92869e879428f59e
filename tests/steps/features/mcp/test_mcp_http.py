"""Streamable HTTP, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.cli import configure

KEY = "key-0123456789abcdef"
ECHO = ("mcp__web__echo", {"text": "hello"})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        site = self.server
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        name = request.get("params", {}).get("name")
        if self.headers["authorization"] != f"Bearer {KEY}":
            return self.reply(401)
        if self.headers["mcp-session-id"] not in (None, str(site.session)):
            return self.reply(site.forgotten_status)
        answer = site.small.answer(request)
        if name == "drop":
            return None
        body = f"event: message\ndata: {json.dumps(answer)}\n\n" if answer else ""
        self.session = site.session if request["method"] == "initialize" else None
        site.session += name == "forget"
        return self.reply(200 if answer else 202, body.encode())

    def do_GET(self):
        self.reply(405)

    def do_DELETE(self):
        self.server.ended += 1
        self.reply(200)

    def reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", str(len(body)))
        if getattr(self, "session", None):
            self.send_header("mcp-session-id", str(self.session))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(small, monkeypatch):
    monkeypatch.setenv("WEB_KEY", f"{KEY}\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.small = small.module["SmallServer"](small.folder, ["drop", "forget"])
        site.session, site.ended, site.forgotten_status = 1, 0, 404
        url = f"http://127.0.0.1:{site.server_port}/mcp"
        site.settings = {"name": "web", "url": url, "headers": {"Authorization": "Bearer ${WEB_KEY}"}}
        configure(mcp_servers=[site.settings])
        threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        yield site
        site.shutdown()


async def test_calls_carry_the_headers_and_the_session_is_ended(agent, site):
    echoed, replied = await agent((ECHO[0], {"text": KEY}), (ECHO[0], {"text": "x", "times": 1_500_000}))
    assert echoed == "[REDACTED:WEB_KEY]" and "All 1,500,000 bytes" in replied
    assert site.ended == 1


async def test_a_call_turned_away_by_a_forgotten_session_is_sent_in_a_new_one(agent, site, small):
    _, echoed = await agent(("mcp__web__forget",), ECHO)
    assert echoed.startswith("hello") and small.noted("calls") == ["forget", "echo"]


async def test_a_session_that_is_refused_with_400_is_replaced(agent, site):
    site.forgotten_status = 400
    _, refused, echoed = await agent(("mcp__web__forget",), ECHO, ECHO)
    assert "HTTP 400" in refused and echoed.startswith("hello")


async def test_a_call_whose_answer_is_lost_is_not_repeated(agent, site, small):
    lost, echoed = await agent(("mcp__web__drop",), ECHO)
    assert "not repeated" in lost and echoed == "hello"
    assert small.noted("calls") == ["drop", "echo"]


async def test_a_wrong_key_is_explained(agent, site, monkeypatch):
    monkeypatch.setenv("WEB_KEY", "wrong")
    assert "(HTTP 401). Check its `headers`." in (await agent(ECHO))[0]
    monkeypatch.setenv("WEB_KEY", "two\nlines")
    assert "header Authorization holds a line break" in (await agent(ECHO))[0]
