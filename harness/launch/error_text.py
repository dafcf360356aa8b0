"""Reads the error text of Python, torch and CUDA's libraries, once, where it reaches the judge."""

import re
from dataclasses import replace

from harness.model.obstacle import Obstacle
from harness.model.verdict import WORKER_CAUSES, Failure, FailureDetails, Verdict
from harness.transport.channel import Message

_ERROR_LINE = re.compile(r"[\w.]+Error: ")
_LACKED_MEMORY = re.compile(r"out of memory|alloc_failed", re.IGNORECASE)
_REQUEST_AND_CAPACITY = re.compile(
    r"allocate (\d+\.\d+) GiB\. GPU \d+ has a total capacity of (\d+\.\d+) GiB", re.IGNORECASE
)
_KILLED = re.compile("SIGKILL", re.IGNORECASE)
_UNPACKED = re.compile(r"values to unpack \(expected (\d{1,3})\b")


def read_error_text(text: str) -> FailureDetails:
    """Find what a traceback, an exception's message or the end of a log says of a failure."""
    lines = text.splitlines()
    is_traceback = text.startswith("Traceback")
    error_lines = [line for line in lines if _ERROR_LINE.match(line)]
    sizes = _REQUEST_AND_CAPACITY.search(text)
    unpacked = _UNPACKED.search(text)
    return FailureDetails(
        summary=lines[-1] if is_traceback else None,
        is_traceback=is_traceback,
        error_line=error_lines[-1] if error_lines else "",
        lacked_memory=bool(sizes or _LACKED_MEMORY.search(text)),
        exceeds_card=sizes is not None and float(sizes[1]) >= float(sizes[2]),
        was_killed=bool(_KILLED.search(text)),
        unpacked_count=int(unpacked[1]) if unpacked else None,
    )


def reported_failure(verdict: Verdict, report: Message) -> Failure:
    """Make a Failure of what a worker reports: the error that it caught, or the obstacle that it met."""
    text = str(report.get("reason"))
    cause = next((cause for cause in WORKER_CAUSES[verdict] if cause == report.get("cause")), None)
    details = read_error_text(text)
    if verdict is Verdict.UNSUPPORTED:
        details = replace(details, obstacle=Obstacle.from_json(report.get("stopped_by")))
    return Failure(verdict, text, cause, details)
