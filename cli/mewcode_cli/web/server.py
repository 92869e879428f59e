"""Puts the routes, the page and the guard together, and serves them on loopback."""

import os
import socket
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from mewcode.base import paths
from mewcode.base.errors import JournalError, MewError, UsageError
from mewcode.journal.stores import open_store
from mewcode_cli.web.actions import Actions
from mewcode_cli.web.guard import Guard, refusal
from mewcode_cli.web.reader import Runs
from mewcode_cli.web.responses import Conflict, NotFound
from mewcode_cli.web.routes import Services, router

ADDRESS = "127.0.0.1"
STATIC = Path(__file__).parent / "static"
GRACE_SECONDS = 5
# Not the machine's own table, which may be wrong: with nosniff, a script of the wrong type does not run.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}
_STATUSES = ((NotFound, 404), (Conflict, 409), (UsageError, 400), (JournalError, 503), (MewError, 500))


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((ADDRESS, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise UsageError(f"Port {port} cannot be used: {reason}. Choose another with --port.") from None


async def serve(listener: socket.socket, directory: Path, tokens: list[str]) -> None:
    """Until SIGINT or SIGTERM."""
    home = paths.home()
    runs = Runs(open_store(home, directory))
    app = _application(
        Services(home, directory, runs, Actions(runs, home, directory), lambda: server.should_exit)
    )
    config = uvicorn.Config(
        Guard(app, tokens),
        http="h11",
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server: uvicorn.Server = uvicorn.Server(config)
    try:
        await server.serve([listener])
    finally:
        await runs.store.close()


def _application(services: Services) -> FastAPI:
    app = FastAPI(
        # With this go FastAPI's documentation pages, which load their scripts from a CDN.
        openapi_url=None,
        redirect_slashes=False,
        # OTEL_ variables here are meant for the runs. Requests are not to be exported.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.services = services
    app.include_router(router)
    for route in ("/", "/static/{name:path}"):
        app.add_route(route, _page_file)
    for kind in (MewError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _explain)
    return app


async def _page_file(request: Request) -> Response:
    """Chosen from a listing, so that no name can lead out of the folder."""
    files = {file.relative_to(STATIC).as_posix(): file for file in STATIC.rglob("*.*")}
    file = files.get(request.path_params.get("name", "index.html"))
    if file is None or file.suffix not in _MEDIA_TYPES:
        raise NotFound("The page has no such file.")
    return Response(file.read_bytes(), media_type=_MEDIA_TYPES[file.suffix])


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        faults = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors()[:10]]
        if request.method == "POST" and "json" not in request.headers.get("content-type", ""):
            faults.append("Send a JSON object, with Content-Type: application/json.")
        return refusal(400, " ".join(faults))
    if isinstance(error, HTTPException):
        response = refusal(error.status_code, f"{error.detail}. The routes are in docs/http-api.md.")
        response.headers.update(error.headers or {})
        return response
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            return refusal(status, str(error))
    return refusal(500, f"The server failed with {type(error).__name__}. Its terminal has the details.")
