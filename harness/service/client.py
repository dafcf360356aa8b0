"""Talking to a kernelrank server."""

import json
import os
import re
import ssl
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import httpx

from harness.common.errors import MachineError, UsageError
from harness.common.text import printable
from harness.model.refusal import Refusal

_TIMEOUT_S = 60


class Unreachable(MachineError):
    """The server did not answer, or could not do its part. Asking again may work."""


class Busy(UsageError):
    """The server cannot take a request yet, and has said when to send it again."""

    def __init__(self, message: str, retry_after_s: int) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class Client:
    """Calls a server's JSON API. A refusal is raised in the server's words."""

    def __init__(self, server: str, token: str) -> None:
        """The server and the token may each be given as a whole sign-in link."""
        self.server = server.partition("/sign-in")[0].rstrip("/")
        token = token.rpartition("#")[2]
        if not re.fullmatch(r"https?://[!-~]+", self.server):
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
        return self._send("GET", quote(path), params={name: printable(str(it)) for name, it in query.items()})

    def post(self, path: str, body: object) -> Any:
        content = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        return self._send("POST", path, content=content, headers={"Content-Type": "application/json"})

    def delete(self, path: str) -> Any:
        return self._send("DELETE", path)

    def close(self) -> None:
        self._http.close()

    def _send(self, method: str, path: str, **parts: Any) -> Any:
        not_ours = UsageError(f"{self.server} is not the address of a kernelrank server")
        try:
            response = self._http.request(method, f"{self.server}/api/{path}", **parts)
        except httpx.InvalidURL:
            raise not_ours from None
        except httpx.HTTPError as error:
            raise Unreachable(f"cannot reach {self.server}: {error}") from None
        if response.has_redirect_location:
            raise UsageError(f"{self.server} redirects to {response.headers['location']}; use that address")
        if path == "competition" and response.status_code == HTTPStatus.NOT_FOUND:
            raise not_ours
        try:
            if response.is_success:
                return response.json()
            is_json = response.headers.get("content-type", "").startswith("application/json")
            status = f"{self.server} answers {response.status_code} {response.reason_phrase}"
            detail = response.json()["detail"] if is_json else status
        except (ValueError, LookupError, TypeError):
            raise not_ours from None
        retry_after_s = response.headers.get("retry-after", "")
        if is_json and retry_after_s.isdecimal():
            raise Busy(detail, int(retry_after_s))
        raise Unreachable(detail) if response.is_server_error else Refusal(detail, response.status_code)


def token_for(server: str, token: str | None) -> str:
    """The token that was given, or else that of a whole sign-in link, or else the environment's."""
    found = token or server.partition("#")[2] or os.environ.get("KERNELRANK_TOKEN", "")
    if not found.strip():
        raise UsageError("give --token, or set KERNELRANK_TOKEN; your sign-in link is SERVER/sign-in#TOKEN")
    return found.strip()
