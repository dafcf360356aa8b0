"""Taking an uploaded entry, by whichever route it came."""

from http import HTTPStatus
from typing import Literal

from fastapi import UploadFile

from harness.hosting.people import Person
from harness.hosting.queue import Entry
from harness.hosting.refusal import Refusal
from harness.server.guard import TOO_LARGE
from harness.service.hosted.host import Host
from harness.submission.source import SIZE_LIMIT_BYTES

Mode = Literal["test", "benchmark", "leaderboard"]


def take(host: Host, person: Person, file: UploadFile, task: str, mode: Mode) -> Entry:
    if len(content := file.file.read()) > SIZE_LIMIT_BYTES:
        raise Refusal(TOO_LARGE, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
    return host.submit(person, file.filename or "", content, task, mode)
