"""A strict loopback stand-in for GitHub: its REST API, and a real bare repository over git's HTTP."""

import base64
import hashlib
import json
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from support.github_repository import NAME, Refusal, Repository

TOKEN = "stand-in-token-0123456789"
PAGE = 3


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes

    @property
    def line(self):
        return f"{self.method} {self.path.removeprefix(f'/api/v3/repos/{NAME}')}".strip()


class GitHubStandIn(ThreadingHTTPServer):
    """`before` and `after` see each request. An answer from either replaces the real one, and
    "drop" closes the connection instead. Anything posted under /hook is accepted.
    """

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.api, self.remote = f"{self.url}/api/v3", f"{self.url}/{NAME}.git"
        self.folder = Path(folder)
        self.repository = Repository(self.folder / f"{NAME}.git", self.url)
        self.requests, self.exchanges = [], []
        self.counted = []
        """The requests that count against the rate limit."""
        self.before = self.after = lambda request: None
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that was killed resets its connection."""

    def once(self, when, line, answer):
        """Answers the first request whose line starts so, `before` or `after` it takes effect."""
        pending = [answer]
        setattr(self, when, lambda r: pending.pop() if pending and r.line.startswith(line) else None)

    def answer(self, request):
        if request.path.startswith("/hook"):
            return 200, {}, b"ok"
        if request.path.startswith(f"/{NAME}.git/"):
            return self._git(request)
        if job := re.fullmatch(r"/logs/(\d+)", request.path):
            log = next(each["log"] for each in self.repository.checks if each["id"] == int(job[1]))
            return (400, {}, b"") if "authorization" in request.headers else (200, {}, log.encode())
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        if not request.headers.get("user-agent"):
            return 403, {}, {"message": "A User-Agent is required"}
        status, headers, body = self._api(request)
        self.exchanges.append((request, status, json.loads(json.dumps(body))))
        if request.method == "GET" and status == 200:
            headers["ETag"] = f'W/"{hashlib.sha256(json.dumps([body, headers]).encode()).hexdigest()}"'
            if request.headers.get("if-none-match") == headers["ETag"]:
                return 304, {"ETag": headers["ETag"]}, b""
        self.counted.append(request.line)
        return status, headers, body

    def _api(self, request):
        if job := re.search(r"/actions/jobs/(\d+)/logs$", request.path):
            return 302, {"Location": f"{self.url}/logs/{job[1]}"}, None
        try:
            if request.path == "/api/graphql":
                return 200, {}, {"data": {"repository": self.repository.graphql(**json.loads(request.body))}}
            path, data = request.path.removeprefix("/api/v3"), json.loads(request.body or "{}")
            found = self.repository.answer(request.method, path, request.query, data)
        except Refusal as refusal:
            return refusal.status, {}, refusal.body
        if request.method == "GET" and isinstance(found, list):
            page = int(request.query.get("page", 1))
            following = f"{self.url}{request.path}?{urlencode(request.query | {'page': page + 1})}"
            link = {"Link": f'<{following}>; rel="next"'} if len(found) > page * PAGE else {}
            return 200, link, found[(page - 1) * PAGE : page * PAGE]
        is_new = request.method == "POST" and not path.endswith(("/reviews", "/labels"))
        return 201 if is_new else 200, {}, found

    def _git(self, request):
        login = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
        if request.headers.get("authorization") != f"Basic {login}":
            return 401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b""
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
            "REMOTE_USER": "mew",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        output = subprocess.run(
            ["git", "http-backend"], input=request.body, env=env, capture_output=True
        ).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200").split()[0]), headers, body


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        # Repeated headers are joined, so that two logins are refused as GitHub refuses them.
        headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
        with server.lock:
            server.requests.append(request)
            if not (answer := server.before(request)):
                real = server.answer(request)
                answer = server.after(request) or real
            if answer == "drop":
                return
            status, headers, body = answer
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PATCH = do_GET

    def log_message(self, *arguments):
        pass
