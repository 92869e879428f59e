"""OAuth and the older SSE transport, against servers on this machine."""

import base64
import hashlib
import json
import socket
import sys
import threading
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse

from mewcode.base import paths
from support.cli import configure


class Guarded:
    """An MCP server behind an authorization server of its own, which approves at once."""

    def __init__(self, app, base):
        self.app, self.base = app, base
        self.token, self.grants, self.asked = None, [], {}

    async def __call__(self, scope, receive, send):
        response = scope["type"] == "http" and await self.respond(Request(scope, receive))
        await (response or self.app)(scope, receive, send)

    async def respond(self, request):
        path, base = request.url.path, self.base
        if "protected-resource" in path:
            return JSONResponse({"resource": f"{base}/mcp", "authorization_servers": [base]})
        if "well-known" in path:
            places = {"authorization": "authorize", "token": "token", "registration": "register"}
            return JSONResponse(
                {f"{name}_endpoint": f"{base}/{place}" for name, place in places.items()}
                | {
                    "issuer": base,
                    "response_types_supported": ["code"],
                    "code_challenge_methods_supported": ["S256"],
                }
            )
        if path == "/register":
            return JSONResponse(await request.json() | {"client_id": "made"}, 201)
        if path == "/authorize":
            self.asked = dict(request.query_params)
            answer = urlencode({"code": "code", "state": self.asked["state"]})
            return RedirectResponse(f"{self.asked['redirect_uri']}?{answer}", 302)
        if path == "/token":
            form = await request.form()
            if form["grant_type"] == "authorization_code":
                digest = hashlib.sha256(form["code_verifier"].encode()).digest()
                assert base64.urlsafe_b64encode(digest).decode().rstrip("=") == self.asked["code_challenge"]
            self.grants.append((form["grant_type"], form["client_id"]))
            self.token = f"access-{len(self.grants)}"
            return JSONResponse(
                {"access_token": self.token, "token_type": "Bearer", "refresh_token": "again"}
            )
        if request.headers.get("authorization") != f"Bearer {self.token}":
            return JSONResponse({}, 401, {"WWW-Authenticate": "Bearer"})
        return None


@contextmanager
def serving(build):
    tools = MCPServer("hosted")
    tools.add_tool(lambda: "green", name="colour")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        base = f"http://127.0.0.1:{listener.getsockname()[1]}"
        app = build(tools, base)
        server = uvicorn.Server(
            uvicorn.Config(app, log_level="error", ws="none", timeout_graceful_shutdown=1)
        )
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield app, base
        finally:
            server.should_exit = True
            thread.join()


@pytest.mark.exhaustive
@pytest.mark.parametrize("client", ["made", "registered"])
def test_a_login_is_asked_for_kept_renewed_and_forgotten(project, engine, monkeypatch, client):
    browser = project.write(
        "../browser", f"#!{sys.executable}\nimport sys, urllib.request as r\nr.urlopen(sys.argv[1])\n"
    )
    browser.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(browser))

    def state():
        [report] = project.run("mcp", "list", "--json").json
        return report["error"] or report["status"]

    with serving(lambda tools, base: Guarded(tools.streamable_http_app(), base)) as (server, base):
        oauth = {"oauth": {"client_id": client}} if client == "registered" else {}
        configure(mcp_servers=[{"name": "hosted", "type": "http", "url": f"{base}/mcp", **oauth}])
        assert "mewcode mcp login hosted" in state() and not server.asked
        project.run("mcp", "login", "hosted")
        server.token = "expired"
        model = engine.script([{"calls": [{"mcp__hosted__colour": {}}]}, "Done."])
        events = project.run(
            "-p", "go", "--model", model, "--permission-mode", "bypass", "--output-format=stream-json"
        )
        assert "green" in events.stdout and "access-" not in events.stdout
        assert server.grants == [("authorization_code", client), ("refresh_token", client)]
        assert all(each.stat().st_mode & 0o077 == 0 for each in paths.home().glob("mcp-logins"))
        project.run("mcp", "logout", "hosted")
        assert "mewcode mcp login hosted" in state()


def test_the_older_transport(project):
    with serving(lambda tools, base: tools.sse_app()) as (_, base):
        configure(mcp_servers=[{"name": "old", "type": "sse", "url": f"{base}/sse"}])
        assert "mcp__old__colour" in json.dumps(project.run("mcp", "list", "--json").json)
