"""Talking to a kernelrank server. It needs nothing but the standard library."""

import http.client
import json
import re
import secrets
import urllib.error
import urllib.request
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from harness.common.errors import MachineError, UsageError

_TIMEOUT_S = 60


class Unreachable(MachineError):
    """The server did not answer, or could not do its part. Asking again may work."""


class Client:
    """Calls a server's JSON API. A refusal is raised as a UsageError, in the server's words."""

    def __init__(self, server: str, token: str) -> None:
        """Either may be given as a whole sign-in link."""
        self._server = server.partition("/sign-in")[0].rstrip("/")
        self._token = token.rpartition("#")[2]
        if not re.fullmatch(r"https?://[!-~]+", self._server):
            raise UsageError("the server's address must begin with http:// or https://, and have no spaces")
        if not re.fullmatch(r"\w+", self._token, re.ASCII):
            raise UsageError("that is no token: one begins with kr_, and follows the # of a sign-in link")

    def get(self, path: str, **query: object) -> Any:
        return self._send(f"{quote(path)}?{urlencode(query)}")

    def submit(self, name: str, content: bytes, **fields: str) -> Any:
        boundary, name = secrets.token_hex(16), re.sub(r'["\\\r\n]', "_", name)
        parts = {f'name="{key}"': value.encode(errors="replace") for key, value in fields.items()}
        parts[f'name="file"; filename="{name}"'] = content
        body = b"".join(
            f"--{boundary}\r\nContent-Disposition: form-data; {heading}\r\n\r\n".encode(errors="replace")
            + value
            + b"\r\n"
            for heading, value in parts.items()
        )
        kind = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        return self._send("entries", body + f"--{boundary}--\r\n".encode(), kind)

    def _send(self, path: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> Any:
        try:
            request = urllib.request.Request(f"{self._server}/api/{path}", body, headers or {})
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
            try:
                with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as response:
                    if response.url != request.full_url:
                        raise UsageError(f"{self._server} redirects to {response.url}; use that address")
                    return json.load(response)
            except urllib.error.HTTPError as refusal:
                with refusal:
                    kind = Unreachable if refusal.code >= HTTPStatus.INTERNAL_SERVER_ERROR else UsageError
                    if path.startswith("tasks") and refusal.code == HTTPStatus.NOT_FOUND:
                        raise LookupError from None
                    is_ours = refusal.headers.get_content_type() == "application/json"
                    detail = json.load(refusal)["detail"] if is_ours else f"{self._server} answers {refusal}"
                raise kind(detail) from None
        except (OSError, http.client.HTTPException) as error:
            raise Unreachable(f"cannot reach {self._server}: {getattr(error, 'reason', error)}") from None
        except (ValueError, LookupError, TypeError):
            raise UsageError(f"{self._server} is not the address of a kernelrank server") from None
