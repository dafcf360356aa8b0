"""Taking an uploaded entry, by whichever route it came."""

from http import HTTPStatus
from typing import Literal

from fastapi import Request, UploadFile

from harness.model.refusal import Refusal
from harness.server.accounts import Person
from harness.server.guard import TOO_LARGE
from harness.server.site import Site
from harness.server.status import Status
from harness.submission.source import SIZE_LIMIT_BYTES

Mode = Literal["test", "benchmark", "leaderboard"]


def take(
    request: Request, person: Person, file: UploadFile, task: str, mode: Mode, may_be_double_tap: bool = False
) -> Status:
    content = file.file.read()
    if len(content) > SIZE_LIMIT_BYTES:
        raise Refusal(TOO_LARGE, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
    site: Site = request.app.state.site
    return site.submit(
        person, file.filename or "", content, task, mode, request.state.received_at, may_be_double_tap
    )
