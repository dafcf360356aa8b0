"""What every request passes first: a limit on its size, and a check that no other site sent it."""

import re
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from harness.submission.source import SIZE_LIMIT_BYTES

TOO_LARGE = "the upload is over the limit of 1 MB"
_LARGEST_BODY_BYTES = SIZE_LIMIT_BYTES + (16 << 10)  # a file, and the rest of its form
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """ASGI middleware. `url` is the server's public address, which a proxy may not pass on as the host."""

    def __init__(self, app: ASGIApp, url: str) -> None:
        self._app, self._public_host = app, urlsplit(url).netloc

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            received += len((message := await receive()).get("body", b""))
            if received > _LARGEST_BODY_BYTES:
                raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http":
            # popcorn-cli doubles the slash if its address ends in one.
            scope["path"], headers = re.sub("^/+", "/", scope["path"]), Headers(scope=scope)
            if int(headers.get("content-length", 0)) > _LARGEST_BODY_BYTES:
                app = JSONResponse({"detail": TOO_LARGE}, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
            elif scope["method"] not in ("GET", "HEAD") and self._is_from_another_site(headers):
                app = JSONResponse({"detail": "another site sent this request"}, HTTPStatus.FORBIDDEN)
        await app(scope, receive_within_limit, send_with_headers)

    def _is_from_another_site(self, headers: Headers) -> bool:
        if "sec-fetch-site" in headers:
            return headers["sec-fetch-site"] not in ("same-origin", "none")
        ours = headers.get("host"), self._public_host
        return "origin" in headers and headers["origin"].partition("://")[2] not in ours
