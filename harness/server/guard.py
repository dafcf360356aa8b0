"""What every request passes first: limits on its size and time, and a check that no other site sent it."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from harness.model.refusal import Refusal
from harness.server import connection
from harness.submission.source import SIZE_LIMIT_BYTES

TOO_LARGE = "the upload is over the limit of 1 MB"
_LARGEST_BODY_BYTES = SIZE_LIMIT_BYTES + (16 << 10)  # a file, and the rest of its form
_LARGEST_CALL_BYTES = 3 * SIZE_LIMIT_BYTES  # an entry and a problem, with JSON's escapes
# How long a client that has been refused may go on sending.
_DISCARDING_S = 5
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """ASGI middleware. `url` is the server's public address, which a proxy may not pass on as the host.

    It reads a request whole before anything else can delay it, and notes `received_at` in its state.
    """

    def __init__(self, app: ASGIApp, url: str, answer: Callable[[Request, Exception], Response]) -> None:
        self._app = app
        self._answer = answer
        self._public_host = urlsplit(url).netloc

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        unread: list[Message] = []

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        # popcorn-cli doubles the slash if its address ends in one.
        scope["path"] = re.sub("^/+", "/", scope["path"])
        state = scope["state"]
        state["connection"].request_began()
        body = _Body(receive)
        try:
            self._require_acceptable(scope)
            unread.append(await body.read_in_time(_limit_bytes(scope)))
        except Refusal as refusal:
            response = await run_in_threadpool(self._answer, Request(scope), refusal)
            if refusal.status == HTTPStatus.REQUEST_TIMEOUT:
                response.headers["Connection"] = "close"
            await _refuse(response, body, send_with_headers)
            return
        state["received_at"] = state["connection"].received_at
        await self._app(scope, receive_again, send_with_headers)

    def _require_acceptable(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        if int(headers.get("content-length", 0)) > _limit_bytes(scope):
            raise Refusal(TOO_LARGE, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        if scope["method"] not in ("GET", "HEAD") and self._is_from_another_site(headers):
            raise Refusal("another site sent this request", HTTPStatus.FORBIDDEN)

    def _is_from_another_site(self, headers: Headers) -> bool:
        if "sec-fetch-site" in headers:
            return headers["sec-fetch-site"] not in ("same-origin", "none")
        ours = headers.get("host"), self._public_host
        return "origin" in headers and headers["origin"].partition("://")[2] not in ours


def _limit_bytes(scope: Scope) -> int:
    return _LARGEST_CALL_BYTES if scope["path"] == "/api/calls" else _LARGEST_BODY_BYTES


class _Body:
    """A request's body, as it arrives."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._is_coming = True

    async def read_in_time(self, limit_bytes: int) -> Message:
        """All of it, as one message."""
        limit_s = connection.LONGEST_REQUEST_S
        try:
            return await asyncio.wait_for(self._read(limit_bytes), limit_s)
        except asyncio.TimeoutError:
            self._is_coming = False
            problem = f"the upload did not arrive within {limit_s:g} s, and nothing was saved; send it again"
            raise Refusal(problem, HTTPStatus.REQUEST_TIMEOUT) from None

    async def discard(self) -> None:
        while self._is_coming:
            await self._next_message()

    async def _read(self, limit_bytes: int) -> Message:
        body = bytearray()
        while self._is_coming:
            message = await self._next_message()
            if message["type"] != "http.request":
                raise Refusal("the request was broken off, and nothing was saved")
            body += message.get("body", b"")
            if len(body) > limit_bytes:
                raise Refusal(TOO_LARGE, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        return {"type": "http.request", "body": bytes(body)}

    async def _next_message(self) -> Message:
        message = await self._receive()
        self._is_coming = message.get("more_body", False)
        return message


async def _refuse(response: Response, body: _Body, send: Send) -> None:
    """Answer at once, but end the answer only when the request has ended.

    A connection that is closed with bytes unread is reset, and its client may then never see the answer.
    """
    await send(
        {"type": "http.response.start", "status": response.status_code, "headers": response.raw_headers}
    )
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    with suppress(asyncio.TimeoutError):
        await asyncio.wait_for(body.discard(), _DISCARDING_S)
    await send({"type": "http.response.body"})
