"""Talking to a kernelrank server."""

import re
import ssl
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import httpx

from harness.common.errors import MachineError, UsageError

_TIMEOUT_S = 60


class Unreachable(MachineError):
    """The server did not answer, or could not do its part. Asking again may work."""


class Client:
    """Calls a server's JSON API. A refusal is raised as a UsageError, in the server's words."""

    def __init__(self, server: str, token: str) -> None:
        """The server and the token may each be given as a whole sign-in link."""
        self._server = server.partition("/sign-in")[0].rstrip("/")
        token = token.rpartition("#")[2]
        if not re.fullmatch(r"https?://[!-~]+", self._server):
            raise UsageError("the server's address must begin with http:// or https://, and have no spaces")
        if not re.fullmatch(r"\w+", token, re.ASCII):
            raise UsageError("that is no token: one begins with kr_, and follows the # of a sign-in link")
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {token}"},
            timeout=_TIMEOUT_S,
            verify=ssl.create_default_context(),  # the system's certificates, which may have a school's own
            # A server may close an idle connection just as it is used again.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def get(self, path: str, **query: Any) -> Any:
        return self._send("GET", quote(path), params=query)

    def submit(self, name: str, content: bytes, **fields: str) -> Any:
        data = {key: _encodable(value) for key, value in fields.items()}
        return self._send("POST", "entries", data=data, files={"file": (_encodable(name), content)})

    def _send(self, method: str, path: str, **parts: Any) -> Any:
        not_ours = UsageError(f"{self._server} is not the address of a kernelrank server")
        try:
            response = self._http.request(method, f"{self._server}/api/{path}", **parts)
        except httpx.InvalidURL:
            raise not_ours from None
        except httpx.HTTPError as error:
            raise Unreachable(f"cannot reach {self._server}: {error}") from None
        if response.has_redirect_location:
            raise UsageError(f"{self._server} redirects to {response.headers['location']}; use that address")
        if path == "tasks" and response.status_code == HTTPStatus.NOT_FOUND:
            raise not_ours
        try:
            if response.is_success:
                return response.json()
            is_json = response.headers.get("content-type", "").startswith("application/json")
            status = f"{self._server} answers {response.status_code} {response.reason_phrase}"
            detail = response.json()["detail"] if is_json else status
        except (ValueError, LookupError, TypeError):
            raise not_ours from None
        raise Unreachable(detail) if response.is_server_error else UsageError(detail)


def _encodable(text: str) -> str:
    """Text without the surrogates that stand for a file name's bytes where they are not UTF-8."""
    return text.encode(errors="replace").decode()
