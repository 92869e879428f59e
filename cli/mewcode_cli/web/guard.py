"""What every request passes first, and the headers that every response gets."""

import hmac
import re
from collections.abc import Sequence

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mewcode_cli.web.responses import to_json

MAX_BODY_BYTES = 2**20
# Any port, since a tunnel may have another. It is the name that DNS rebinding cannot forge.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_CODES = {
    400: "invalid",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    503: "unavailable",
}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


def refusal(status: int, message: str) -> Response:
    error = {"code": _CODES.get(status, "internal"), "message": message}
    headers = {"www-authenticate": "Bearer"} if status == 401 else None
    return Response(to_json({"error": error}), status, headers, "application/json")


class Guard:
    def __init__(self, app: ASGIApp, tokens: Sequence[str]) -> None:
        self._app = app
        self._tokens = [each.encode() for each in tokens]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                added = [(name.encode(), value.encode()) for name, value in _HEADERS.items()]
                message = {**message, "headers": [*message.get("headers", ()), *added]}
            await send(message)

        if refused := self._refuse(scope):
            await refused(scope, receive, send_with_headers)
            return
        body, is_coming = bytearray(), True
        while is_coming:
            if (message := await receive())["type"] == "http.disconnect":
                return
            body += message.get("body", b"")
            is_coming = message.get("more_body", False)
            if len(body) > MAX_BODY_BYTES:
                await _too_large()(scope, receive, send_with_headers)
                return
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, receive_again, send_with_headers)

    def _refuse(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = ",".join(headers.getlist("host")).lower()
        if not _LOOPBACK.fullmatch(host):
            return refusal(403, "This server answers only to 127.0.0.1 and localhost.")
        if any(origin.lower() != f"http://{host}" for origin in headers.getlist("origin")):
            return refusal(403, "Pages from other origins may not use this server.")
        is_page = scope["method"] in ("GET", "HEAD") and re.match(r"/\Z|/static/", scope["path"])
        scheme, _, token = headers.get("authorization", "").partition(" ")
        is_known = any(hmac.compare_digest(token.strip().encode(), each) for each in self._tokens)
        has_token = is_known and scheme.lower() == "bearer"
        if not (is_page or has_token):
            return refusal(401, "Open the link that `mewcode serve` printed, or send its token as a Bearer.")
        return _too_large() if int(headers.get("content-length", 0)) > MAX_BODY_BYTES else None


def _too_large() -> Response:
    return refusal(413, "A request's body is at most 1 MiB. Pass a large input as a file's path.")
