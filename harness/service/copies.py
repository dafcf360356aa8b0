"""Finding uploads of different authors that are alike. That is a hint, and changes no mark."""

import threading
import time
from collections import defaultdict
from typing import NamedTuple

from harness.formats.starters import starters
from harness.service.service import Service
from harness.store.queue import Job
from harness.submission.likeness import Likeness, likeness_of

# A page that asks is answered after this long, and asks again for the rest.
_LONGEST_S = 1.5


class Found(NamedTuple):
    """The groups of alike uploads so far, each with every author's first, from the earliest."""

    groups: list[list[Job]]
    unread: int


class Copies:
    """Reads each source once, when the organiser first looks."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._lock = threading.Lock()
        self._by_hash: dict[str, Likeness] = {}
        self._of_starters: dict[str, set[str]] = {}

    def find(self) -> Found:
        queue = self._service.queue
        organisers = self._service.store.rules.organisers
        uploads = queue.where("person != '' AND method = '' AND state != 'cancelled' ORDER BY id")
        deadline = time.monotonic() + _LONGEST_S
        groups = defaultdict[tuple[str, str], dict[str, Job]](dict)
        unread = 0
        with self._lock:
            for job in uploads:
                if job.author in organisers or job.task not in self._service.competition.tasks:
                    continue
                if job.sha256 not in self._by_hash:
                    if time.monotonic() > deadline:
                        unread += 1
                        continue
                    self._by_hash[job.sha256] = likeness_of(queue.source(job.sha256) or "")
                likeness = self._by_hash[job.sha256]
                if not (likeness.is_short or likeness.without_numbers in self._starters(job.task)):
                    groups[job.task, likeness.code].setdefault(job.author, job)
        return Found([[*group.values()] for group in groups.values() if len(group) > 1], unread)

    def _starters(self, task: str) -> set[str]:
        if task not in self._of_starters:
            texts = starters(self._service.competition.tasks[task]).values()
            self._of_starters[task] = {likeness_of(text).without_numbers for text in texts}
        return self._of_starters[task]
